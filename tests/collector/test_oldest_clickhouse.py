"""The store's and the panels' tests, on the oldest ClickHouse that is supported.

`make test-slow` installs an older chdb, which holds that engine, and names its folder in
GOLDSPAN_OLDEST_CHDB. A process can load only one engine, so the tests run in another.
"""

import os
import subprocess
import sys

import pytest

from support import ROOT
from support.demo import demo_folder

OLDEST = "25.8"
# Left out: a bound on the rows that a query reads, of which the older engine reads more, and the
# tests of erasure, which wait for the embedded engine's old files to go. A server removes its own.
SELECTION = ("-m", "not slow", "-k", "not reads_no_history")
TESTS = (
    "tests/dashboards/test_panels.py",
    "tests/collector/test_evaluations.py",
    "tests/collector/test_pipeline.py",
    "tests/collector/test_labels_versions_usage_api.py",
    "tests/collector/test_alerts_api.py",
    "tests/collector/test_retention.py",
    "tests/collector/test_guides.py",
)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.live("GOLDSPAN_OLDEST_CHDB")
def test_the_store_and_the_panels_work_on_the_oldest_supported_engine():
    def python(*arguments):
        paths = os.pathsep.join([os.environ["GOLDSPAN_OLDEST_CHDB"], *sys.path])
        environment = os.environ | {"PYTHONPATH": paths}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    demo_folder()  # The panels' data, which is made once in a session, on the current engine.
    version = python("-c", "import chdb; print(chdb.query('SELECT version()'))").stdout
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", *SELECTION, *TESTS)

    assert version.startswith(f'"{OLDEST}.')
    assert done.returncode == 0, done.stdout[-8000:]
