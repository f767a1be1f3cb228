"""Nothing joins or leaves the public surface unnoticed."""

import re
from pathlib import Path

import pytest

from support import surface
from support.collector import running


def test_the_manual_lists_the_public_surface_as_it_is():
    with running() as collector:
        current = surface.current_page(collector.get("/openapi.json"))

    assert surface.PAGE.read_text() == current, (
        "Removing or renaming any of this breaks users' programs. "
        "After an addition, run `python -m support.surface` in tests/."
    )


def test_the_listed_python_names_exist_as_they_are_listed():
    assert list(surface.broken_python(surface.PAGE.read_text())) == []


@pytest.mark.parametrize(
    "line",
    [
        *("goldspan.gone", "goldspan.flush(seconds=)", "goldspan.session(id=)"),
        *("goldspan.session(id, user=)", "goldspan_traces.Run\n  .gone", "options(gone)"),
    ],
)
def test_a_listed_name_that_the_code_lacks_is_found(line):
    assert len(list(surface.broken_python(f"\n## Python\n```text\n{line}\n```"))) == 1


def test_the_reference_of_run_describes_every_listed_field():
    page = surface.PAGE.read_text()
    reference = (surface.PAGE.parent / "run.md").read_text()
    described = set(re.findall(r"(?:`|# )(\w+)", reference)) | {"parts"}
    listed = {each for each in surface.promises(page) if each.startswith("goldspan_traces.")}

    assert {re.split("[. ]", each)[-1].rstrip("=") for each in listed} - described == {"InputError"}


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*/surface.txt")), ids=lambda p: p.parent.name
)
def test_all_that_a_release_listed_is_still_there(release):
    promised = set(
        release.read_text().replace("/{trace_id}", "/{id}").splitlines()
    )  # The same URLs.

    assert not promised - surface.promises(surface.PAGE.read_text())
