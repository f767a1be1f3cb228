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
# Few tests that reach many queries, by file and by a part of their names.
TESTS = {
    "dashboards/test_panels": ["every_query_finds"],
    "cli/test_backtest": ["sample_is_of_whole"],
    "collector/test_agent_metrics": ["figures_equal_the_summary"],
    "collector/test_copies": ["other_calls"],
    "collector/test_dimensions": ["a_breakdown_has", "for_each_group"],
    "collector/test_erasure": ["gone_from_every_file", "others_in_the_trace"],
    "collector/test_evaluations": ["canary_fires_once"],
    "collector/test_feedback": ["thumbs_are", "only_a_response_id"],
    "collector/test_guides": ["labels_alone", "overrules"],
    "collector/test_labels_versions_usage_api": ["two_newest_versions"],
    "collector/test_migrations": ["scores_labels_and_queue[server]"],
    "collector/test_monitors": ["bad_release", "webhook_hears", "accepted_breach"],
    "collector/test_pipeline": ["counts_once[run_rows]", "finished_receipts"],
    "collector/test_retention": ["content_expires"],
    "collector/test_rollups": ["figures_are_the_same", "stored_again"],
    "collector/test_score_export": ["sent_once"],
    "collector/test_web_debugging": [
        "HAUPTSTRASSE-0",
        "short_id_opens",
        "step_reads_the_same",
    ],
    "collector/test_web_pages": ["paging_gives", "conversation_has", "coverage_groups"],
    "failures/test_failure_alerts": ["new_mode_alerts"],
    "failures/test_failure_pages": ["titles_as_text"],
    "failures/test_failures_api": ["share_and_its_history", "has_a_trend", "is_a_recovery"],
}
# A signal cannot interrupt a call into the engine, so a thread ends the process instead.
OPTIONS = ("-v", "-p", "no:cacheprovider", "--timeout=120", "--timeout-method=thread")
DEADLINE_SECONDS = 1500  # It shares two cores with the other slow tests.


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.live("GOLDSPAN_OLDEST_CHDB")
def test_the_store_and_the_panels_work_on_the_oldest_supported_engine(tmp_path):
    def python(*arguments):
        """The output goes to a file: a pipe would stay open for as long as any child lives."""
        paths = os.pathsep.join([os.environ["GOLDSPAN_OLDEST_CHDB"], *sys.path])
        with (tmp_path / "output.txt").open("w") as output:
            done = subprocess.run(
                [sys.executable, *arguments],
                cwd=ROOT,
                env=os.environ | {"PYTHONPATH": paths},
                stdout=output,
                stderr=output,
                timeout=DEADLINE_SECONDS,
            )
        said = (tmp_path / "output.txt").read_text()
        assert done.returncode == 0, said[-8000:]
        return said

    assert python("-c", "import chdb; print(chdb.engine_version)").startswith(f"{OLDEST}.")
    demo_folder()  # The panels' data, which is made once in a session, on the current engine.
    files = [f"tests/{file}.py" for file in TESTS]
    names = [name for each in TESTS.values() for name in each]
    said = python("-m", "pytest", *OPTIONS, "-k", " or ".join(names), *files)

    assert [name for name in names if name not in said] == []  # A renamed test would drop out.
