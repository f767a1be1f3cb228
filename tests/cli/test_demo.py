import re

import pytest

from support.collector import running
from support.demo import demo_folder, demo_store

pytestmark = pytest.mark.slow  # These tests need the whole demo to have run.


def test_without_a_terminal_the_demo_ends_with_a_labelled_summary_and_the_bad_release():
    output = " ".join((demo_folder() / "output.txt").read_text().split())

    assert "scripted stand-in" in output
    assert "answer key plays the judge" in output
    assert re.search(r"firing: .* Likeliest culprit: version 1\.5\.0", output)
    assert "http://127.0.0.1:" in output
    assert "Traceback" not in output


def test_the_demo_leaves_hours_of_scored_runs_and_one_alert():
    with demo_store() as store, running(store) as collector:
        summary = collector.settle()
        early = collector.get("/api/summary", until="3h")
        bad = collector.get("/api/summary", version="1.5.0")["rates"]["hallucination"]
        (alert,) = collector.get("/api/alerts")
        (fallback,) = store.query("SELECT avg(llm_fallback) AS share FROM runs")

    assert summary["runs"] > early["runs"] > 500
    assert summary["unpriced_calls"] == 0 < summary["cost_usd"]
    assert early["rates"]["hallucination"]["high"] < bad["low"]
    assert alert["culprits"][0] == {"dimension": "version", "value": "1.5.0"}
    assert 0.02 < fallback["share"] < 0.5
