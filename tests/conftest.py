"""Keeps tests away from the developer's own services, and leaves out what cannot run here."""

import atexit
import gc
import os
import shutil
import tempfile
from collections import Counter

import pytest
from hypothesis import settings

from support import CHROMIUM, SHARED

gc.set_threshold(50_000)  # As in the command itself.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_OUTSIDE = ("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "AWS_", "CLOUD_ML_", "OTEL_")
for variable in [name for name in os.environ if name.startswith(_OUTSIDE)]:
    del os.environ[variable]
for variable in (
    "API_KEY",
    "INGEST_KEY",
    "FIGURES_KEY",
    "URL",
    "CLICKHOUSE",
    "LOG_FORMAT",
    "JUDGE",
):
    os.environ.pop(f"GOLDSPAN_{variable}", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command compiles the project anew.
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test processes already fill the cores.

if "GOLDSPAN_TEST_SESSION" not in os.environ:  # A folder that parallel test processes share.
    os.environ["GOLDSPAN_TEST_SESSION"] = tempfile.mkdtemp(prefix="goldspan-tests-")
    atexit.register(shutil.rmtree, os.environ["GOLDSPAN_TEST_SESSION"], ignore_errors=True)

MISSING = {}
if not SHARED.is_dir():
    MISSING["shared"] = f"real captures and data sets: no folder {SHARED} (set GOLDSPAN_SHARED)"
if not shutil.which("llama-server"):
    MISSING["llama"] = "a real model: no llama-server on PATH (.ci/run shows how to install it)"
if not shutil.which("prometheus"):
    MISSING["prometheus"] = "a real Prometheus: none on PATH (.ci/run installs Debian's)"
if not CHROMIUM:
    MISSING["browser"] = "pages in a browser: no chromium on PATH"


def can_run(item):
    live = item.get_closest_marker("live")
    if live and not os.environ.get(live.args[0]):
        return False
    return not any(item.get_closest_marker(marker) for marker in MISSING)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


def pytest_collection_finish():
    gc.freeze()  # Or each full pass would visit every module.


_cpu_seconds = 0.0


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Notes the CPU time of each phase, with finished child processes. Load does not change it."""
    global _cpu_seconds
    report = yield
    before, _cpu_seconds = _cpu_seconds, sum(os.times()[:4])
    report.cpu_seconds = _cpu_seconds - (before or _cpu_seconds)
    return report


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("durations") is not None:
        tests, files = Counter(), Counter()
        for report in (each for reports in terminalreporter.stats.values() for each in reports):
            if seconds := getattr(report, "cpu_seconds", 0):
                tests[report.nodeid.partition("[")[0]] += seconds
                files[report.nodeid.partition("::")[0]] += seconds
        terminalreporter.section(f"CPU time: {files.total():.0f} s")
        shown = config.getoption("durations") or None
        for name, seconds in files.most_common(shown) + tests.most_common(shown):
            terminalreporter.write_line(f"{seconds:6.1f}s {name}")
    for what in MISSING.values():
        terminalreporter.write_line(f"Left out the tests of {what}", yellow=True)


@pytest.fixture
def store():
    """An empty store."""
    from support.collector import new_store

    with new_store() as store:
        yield store


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, since Playwright occupies this thread's event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Routing requests would block them too, but turns the cache off.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A Chromium tab. The test fails on a console error or a request that leaves this machine."""
    faults = []
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")

    def guard(request):
        if not request.url.startswith(local):
            faults.append(f"outside request: {request.url}")

    tab = browser.new_page(viewport={"width": 1280, "height": 900})
    tab.on("request", guard)
    tab.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    yield tab
    tab.close()
    assert not faults
