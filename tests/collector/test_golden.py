"""Production runs, held to the golden case that they resemble."""

import json
import secrets

import pytest

from goldspan_scorers.catalog import ONLINE_DEFAULTS
from goldspan_scorers.intent import IntentRouter
from support.collector import eventually, running
from support.otlp import agent, tool
from support.servers.anthropic_server import AnthropicServer, prompt_of

REFUND = {
    "id": "refund",
    "input": "I want a refund for order 1001",
    "golden_output": "Refunds $25.00 after looking the order up.",
    "expected_intent": "refund",
    "expected_tools": [{"name": "find_order", "arguments": {"id": 1001}}, "refund"],
    "forbidden_tools": ["delete_account"],
    "expected_keywords": ["$25.00"],
}


@pytest.fixture
def cases(tmp_path):
    path = tmp_path / "golden.jsonl"
    path.write_text(json.dumps(REFUND))
    return path


def turn(question, *tools, intent="refund", session=None, start=0):
    attributes = {"goldspan.intent": intent} | (
        {"gen_ai.conversation.id": session} if session else {}
    )
    root = agent(
        question, "Done.", trace_id=secrets.token_hex(16), attributes=attributes, start=start
    )
    return [
        root,
        *(tool(name, {"id": 7}, parent=root, start=start + n) for n, name in enumerate(tools)),
    ]


def verdicts(collector, spans):
    run = collector.run(spans[0].trace_id.hex())
    scores = [s for s in run["scores"] if s["status"] == "ok" and s["name"] not in ONLINE_DEFAULTS]
    return run["case_id"], {s["name"]: s["passed"] for s in scores}


def test_a_run_is_held_to_what_transfers_from_its_case(cases):
    good = turn("Hi, I want a refund for order 7 please", "find_order", "refund")
    bad = turn("I want a refund for order 8", "delete_account", intent="account")
    other = turn("Which colours does the kettle come in?")
    with running(cases={"path": cases}) as collector:
        collector.send(*good, *bad, *other)
        rates = collector.settle()["rates"]

        checks = ["expected_intent", "expected_tools", "forbidden_tools"]
        assert verdicts(collector, good) == ("refund", dict.fromkeys(checks, True))
        assert verdicts(collector, bad) == ("refund", dict.fromkeys(checks, False))
        assert verdicts(collector, other) == (None, {})
        assert (rates["expected_tools"]["estimate"], rates["expected_tools"]["n"]) == (0.5, 2)


def test_required_tools_count_over_the_whole_conversation(cases, monkeypatch):
    first = turn("I want a refund for order 7", "find_order", session="chat-81")
    last = turn("Yes, please", "refund", intent="confirm", session="chat-81", start=30)
    tables = {"runs": {"conversation_quiet_seconds": 2}, "sampling": {"rate": 1}}
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        with running(cases={"path": cases}, **tables) as collector:
            collector.send(*first)
            collector.send(*last)
            collector.drain()

            early = {"expected_intent": True, "forbidden_tools": True}
            final = {"expected_tools": True, "forbidden_tools": True, "golden_output": True}
            assert verdicts(collector, first) == ("refund", early)
            assert verdicts(collector, last) == ("refund", final)
    assert sum("Refunds $25.00" in prompt_of(request) for request in judge.requests) == 1


def test_a_changed_file_is_picked_up_and_a_broken_one_leaves_the_last_set(cases):
    with running(cases={"path": cases}) as collector:
        cases.write_text(json.dumps(REFUND) + '\n{"id": "hours", "input": "When do you open?"}')
        eventually(lambda: collector.get("/api/summary")["cases"]["count"] == 2)

        cases.write_text('{"input": "cut')
        fault = eventually(lambda: collector.get("/api/summary")["cases"]["fault"])
        asked = turn("When do you open?")
        collector.send(*asked)
        collector.drain()

        assert "golden.jsonl" in fault
        assert verdicts(collector, asked)[0] == "hours"


def test_the_router_labels_runs_that_report_no_intent_and_checks_the_others(tmp_path):
    things = ["kettle", "lamp", "chair", "desk", "rug", "shelf", "mirror", "clock"]
    asks = {"refund": "refund my broken {}", "track": "where is my {} parcel"}
    rows = [(ask.format(thing), intent) for intent, ask in asks.items() for thing in things]
    IntentRouter.train(*zip(*rows, strict=True)).save(tmp_path / "router")
    unlabelled = agent("where is my lamp parcel", "On its way.")
    wrong = turn("where is my desk parcel", intent="refund")

    with running(intent={"model": tmp_path / "router"}) as collector:
        collector.send(unlabelled, *wrong)
        collector.drain()

        assert (collector.run()["intent"], collector.run()["intent_predicted"]) == ("track", True)
        assert collector.score("intent")["status"] == "skipped"
        assert verdicts(collector, wrong)[1] == {"intent": False}
