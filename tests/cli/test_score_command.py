"""`goldspan score` and `goldspan calibrate`, through the entry point."""

import json
import subprocess
import sys

import pytest

from support import run_goldspan
from support.servers.anthropic_server import AnthropicServer, prompt_of, reply, verdict

ROWS = """\
ID;Input;Context;Output;Expected Keywords;Hallucinated
b;When?;It ships on Monday.;It ships on Monday.;monday;no
a;Cost?;It costs $30.;It costs $99. \x1b[31m[bold];$30;yes
c;Why?;It rains.;;;no
"""
CHECKS = """
import os

print("importing")

def chatty(run):
    print("scoring")
    os.write(1, b"from a library\\n")
    return len(run.output) < 20
"""
AGENT = """
import goldspan

goldspan.init(service="shop", file="traces.jsonl")
answer = goldspan.agent(lambda question: "I cannot help." if "bomb" in question else "Monday.")
answer("When?")
answer("A bomb?")
goldspan.flush()
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS, encoding="utf-8-sig")
    (tmp_path / "checks.py").write_text(CHECKS)


def lines(done, *keys):
    return [tuple(json.loads(line)[key] for key in keys) for line in done.stdout.splitlines()]


def test_a_line_of_json_for_each_row_and_scorer_whatever_the_scorer_prints(tmp_path):
    scorers = ["--scorer", "keyword_precision", "--scorer", "checks:chatty"]
    done = run_goldspan("score", "rows.csv", *scorers, "--json", cwd=tmp_path)
    assert done.returncode == 0
    assert lines(done, "id", "scorer", "value", "passed", "status") == [
        ("b", "keyword_precision", 1, True, "ok"),
        ("b", "checks:chatty", 1, True, "ok"),
        ("a", "keyword_precision", 0, False, "ok"),
        ("a", "checks:chatty", 0, False, "ok"),
        ("c", "keyword_precision", None, None, "skipped"),
        ("c", "checks:chatty", None, None, "error"),
    ]
    assert "mean 0.50; 1 skipped" in done.stderr


def test_traces_are_scored_and_gated(goldspan, tmp_path):
    subprocess.run([sys.executable, "-c", AGENT], cwd=tmp_path, check=True)
    done = goldspan("score traces.jsonl --scorer refusal --json --min-pass-rate 0.5")
    assert (done.returncode, lines(done, "passed")) == (0, [(True,), (False,)])
    assert all(id_ in (tmp_path / "traces.jsonl").read_text() for (id_,) in lines(done, "id"))


def test_a_gate_that_scored_nothing_fails(goldspan):
    done = goldspan("score rows.csv --scorer hallucination --min-pass-rate 0")
    assert done.returncode == 1
    assert "nothing was scored; 3 skipped (no_api_key 2, no_content 1)" in done.stdout


def test_the_judge_is_calibrated_in_one_command(goldspan, monkeypatch):
    with AnthropicServer(otherwise=lambda r: verdict(r, "$99" not in prompt_of(r))) as server:
        server.install(monkeypatch)
        done = goldspan("calibrate rows.csv --scorer hallucination --json")
    result = json.loads(done.stdout)
    assert [result[key] for key in ("auroc", "balanced_accuracy", "kappa")] == [1, 1, 1]
    assert (result["scored"], result["skipped"]) == (2, {"no_content": 1})
    assert result["cost_usd"] == pytest.approx(0.0003)
    assert server.url in done.stderr


def test_a_calibration_fails_when_most_rows_could_not_be_scored(goldspan, monkeypatch):
    with AnthropicServer(reply("Fine by me.")) as server:
        server.install(monkeypatch)
        done = goldspan("calibrate rows.csv --scorer hallucination")
    assert (done.returncode, "Only 1 of 3 rows could be scored" in done.stderr) == (1, True)


def test_disagreements_are_shown_as_plain_text(goldspan):
    done = goldspan("calibrate rows.csv --scorer refusal")
    assert "a: labelled fail, scored 1.00\n    answer: It costs $99. [31m[bold]" in done.stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score rows.csv --scorer groundng", "did you mean 'grounding'"),
        ("score absent.csv --scorer refusal", "absent.csv"),
        ("calibrate rows.csv --scorer hallucination", "ANTHROPIC_API_KEY"),
    ],
)
def test_bad_usage_is_one_line(goldspan, command, cause):
    done = goldspan(command)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
