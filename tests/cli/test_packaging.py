"""What the wheel holds, and how its parts behave where only OpenTelemetry is installed."""

import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from email import message_from_bytes

import pytest
from hatchling.builders.wheel import WheelBuilder

from support import ROOT

# Makes every package of the extras unimportable.
BASE_INSTALL = """
import sys
from goldspan_cli.main import _EXTRAS

class Missing:
    def find_spec(self, name, path, target=None):
        if name in " ".join(_EXTRAS.values()).split():
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Missing())
"""
MAIN = "from goldspan_cli.main import main; main()"


def in_base_install(code, *arguments):
    command = [sys.executable, "-c", BASE_INSTALL + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_wheel_has_every_file_of_the_packages_and_needs_only_opentelemetry(tmp_path):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(built) as wheel:
        names = set(wheel.namelist())
        metadata = message_from_bytes(wheel.read(next(n for n in names if n.endswith("METADATA"))))
    packages = [marker.parent for marker in ROOT.glob("*/goldspan*/py.typed")]
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    base = [need for need in metadata.get_all("Requires-Dist") if "extra" not in need]

    assert len(packages) == 11
    assert sources <= names
    assert {need.partition("-")[0] for need in base} == {"opentelemetry"}


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("demo", "all"),
        ("eval", "eval"),
        ("store backup", "all"),
        ("serve --clickhouse=dsn", "collector"),
        ("dashboards push", "collector"),
    ],
)
def test_a_command_that_lacks_its_extra_names_it(command, extra):
    result = in_base_install(MAIN, *command.split())

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"goldspan[{extra}]" in result.stderr


def test_no_class_name_is_defined_twice():
    """So that a search for a name finds one thing."""
    places = defaultdict(list)
    for path in ROOT.glob("[a-z]*/goldspan*/**/*.py"):
        for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text(encoding="utf-8")):
            places[name].append(str(path.relative_to(ROOT)))

    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_the_sdk_the_pytest_plugin_and_the_version_work_without_any_extra():
    result = in_base_install(f"import goldspan, goldspan_replay.pytest_plugin; {MAIN}", "--version")

    assert (result.returncode, result.stderr) == (0, "")
