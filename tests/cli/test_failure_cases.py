"""Modes that no scorer can find again in a new run still give cases that fail until a fix."""

import json

import pytest

from goldspan_replay import evaluate
from goldspan_traces.otlp.files import read_records
from support import run_goldspan
from support.collector import running
from support.recorded import record

AGENT = """
import goldspan

OUTAGE = False


@goldspan.tool
def find_order(order):
    return {"paid": 45}


@goldspan.tool
def cancel_order(order):
    return "done"


@goldspan.llm(model="m")
def write(facts):
    if OUTAGE:
        raise TimeoutError("The model did not answer in 30s")
    return f"Your refund is ${facts}, and it goes back to the card that you paid with."


@goldspan.agent(name="support")
def buggy(question):
    cancel_order("7")
    return write(find_order("7")["paid"] - 5)


@goldspan.agent(name="support")
def fixed(question):
    paid = find_order("7")["paid"]
    try:
        return write(paid)
    except TimeoutError:
        return write(paid)
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["feedback", "expectation", "model_error"])
def test_the_case_fails_and_the_replay_is_not_cured_until_the_fix(kind, goldspan, tmp_path):
    agent, question = {}, "How much is my refund?"
    (tmp_path / "shop.py").write_text(AGENT)
    exec(AGENT, agent)
    agent["OUTAGE"] = kind == "model_error"
    file = record(tmp_path / "t.jsonl", lambda: agent["buggy"](question))
    golden = {"id": "a/1", "input": question, "forbidden_tools": ["cancel_order"]}
    (tmp_path / "online.jsonl").write_text(json.dumps(golden))
    settings = {"cases": {"path": tmp_path / "online.jsonl"}} if kind == "expectation" else {}
    with running(scorers={"grounding": {"enabled": False}}, **settings) as collector:
        for line in file.read_text().splitlines():
            headers = {"content-type": "application/json"}
            collector.http.post("/v1/traces", content=line, headers=headers).raise_for_status()
        collector.drain()
        if kind == "feedback":
            said = {"name": "thumbs", "value": 0, "comment": "Wrong amount"}
            trace_id = next(iter(read_records(file))).trace_id
            collector.http.post(f"/api/runs/{trace_id}/feedback", json=said).raise_for_status()
            collector.drain()
        (mode,) = (each for each in collector.get("/api/failures") if each["kind"] == kind)
        chosen = f"--failure {mode['id']} --collector {collector.url}"
        (case,) = json.loads(goldspan(f"promote {chosen} --json").stdout)["cases"]
        assert case["fails_recorded_run"], case
        agent["OUTAGE"] = False
        for name, cured in (("buggy", 0), ("fixed", 1)):
            assert evaluate(tmp_path / "golden.jsonl", agent[name]).ok == bool(cured)
            words = f"replay {chosen} --live llm --agent shop:{name}".split()
            done = run_goldspan(*words, cwd=tmp_path)
            said = " ".join((done.stdout + done.stderr).split())
            assert (done.returncode, f"{cured} of 1 runs" in said) == (1 - cured, True), said
