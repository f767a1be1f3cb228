"""`goldspan failures`, on files and on a collector."""

import json
from collections import Counter

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from goldspan.calls.capture import capture
from support import airline, failing, otlp, run_goldspan
from support.collector import running

AIRLINE = {
    "book_reservation: payment amount does not add up, total price is <n>, but paid <n>": 24,
    "update_reservation_flights: flight <id> not available on date <date>": 15,
    "update_reservation_flights: gift card balance is not enough": 11,
    "update_reservation_flights: not enough seats on flight <id>": 8,
    "update_reservation_flights: certificate cannot be used to update reservation": 4,
    "update_reservation_flights: payment method not found": 4,
    "book_reservation: payment method <id> not found": 3,
    "book_reservation: not enough balance in payment method <id>": 2,
    "book_reservation: not enough seats on flight <id>": 1,
    "update_reservation_baggages: gift card balance is not enough": 1,
}


def test_a_file_and_a_collector_give_the_same_modes(goldspan, tmp_path):
    errors = {1: "card 4411 was declined", 2: "card 90 was declined", 5: "no seats \x1b[2J left"}
    spans = [span for n in range(10) for span in failing.turn(n, error=errors.get(n))]
    (tmp_path / "t.pb").write_bytes(otlp.request(*spans).SerializeToString())
    of_file = json.loads(goldspan("failures t.pb --json").stdout)
    with running() as collector:
        collector.send(*spans)
        collector.drain()
        stored = json.loads(goldspan("failures --json --collector", collector.url).stdout)
        for one, other in zip(of_file, stored, strict=True):
            assert one.pop("share") == pytest.approx(other.pop("share"))
            assert one == other | {"checks": one["checks"]}
        done = goldspan(f"failures --collector {collector.url} --rename", stored[0]["id"], "Cards")
        assert done.stdout.startswith(f"{stored[0]['id']}  open  Cards\n")
    text = goldspan("failures t.pb").stdout
    assert "20.0% (" in text
    assert "book: card <n> was declined" in text
    assert "\x1b" not in text
    assert goldspan("failures t.pb --service other").stdout.startswith("No failure")
    assert "Leave out FILE" in goldspan("failures t.pb --resolve abc").stderr


def test_runs_without_the_users_words_are_passed_over_for_examples(goldspan, tmp_path):
    spans = failing.turn(0, error="no seats")
    for number in range(1, 4):
        root = otlp.agent(trace_id=failing.trace_id(number), start=number)
        spans += [root, otlp.tool("book", {}, "Error: no seats", parent=root, start=number)]
    (tmp_path / "t.pb").write_bytes(otlp.request(*spans).SerializeToString())
    mode = json.loads(goldspan("failures t.pb --json").stdout)[0]
    done = json.loads(goldspan(f"promote --from t.pb --failure {mode['id']} --json").stdout)
    assert (mode["runs"], [each["fails_recorded_run"] for each in done["cases"]]) == (4, [True])


@pytest.mark.shared
def test_the_airline_errors_fall_into_one_mode_for_each_tool_and_cause(goldspan, tmp_path):
    spans, number = [], 0
    for conversation in airline.conversations():
        calls = {}
        for message in conversation["messages"]:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            if message["role"] == "tool" and (message["content"] or "").startswith("Error"):
                call, root = calls[message["tool_call_id"]], failing.turn(number := number + 1)[0]
                arguments = json.loads(call["arguments"])
                spans += [root, otlp.tool(call["name"], arguments, message["content"], parent=root)]
    (tmp_path / "t.pb").write_bytes(otlp.request(*spans).SerializeToString())
    modes = json.loads(goldspan("failures t.pb --json").stdout)
    found = Counter({m["title"]: m["runs"] for m in modes if m["kind"] == "tool_error"})
    assert (number, found) == (73, AIRLINE)


PARTLY_FIXED = """
from goldspan_cli.demo import shop
from goldspan_cli.demo.agent import answer

shop.SLOW_ORDERS = {"10057"}
"""


@pytest.mark.slow
def test_a_tools_error_in_a_file_becomes_failing_cases_and_a_cure_rate(goldspan, tmp_path):
    from goldspan_cli.demo.agent import answer

    spans = []
    for order in (10007, 10032, 10057, 10001):
        with capture() as run:
            answer(f"Where is my order {order}?")
        spans += run.spans
    (tmp_path / "t.pb").write_bytes(encode_spans(spans).SerializeToString())
    (tmp_path / "fixed.py").write_text(PARTLY_FIXED)
    modes = json.loads(goldspan("failures t.pb --json").stdout)
    (slow,) = (mode["id"] for mode in modes if "warehouse" in mode["title"])

    def run(words):
        done = run_goldspan(*words.split(), cwd=tmp_path)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    promoted = json.loads(goldspan(f"promote --from t.pb --failure {slow} --json").stdout)["cases"]
    assert [each["case"]["must_pass"] for each in promoted] == [[f"failure_{slow}"]] * 3
    status, said = run("eval golden.jsonl --agent fixed:answer")
    assert (status, "0 of 3 cases passed" in said) == (1, True), said
    status, said = run("eval golden.jsonl --agent fixed:answer --live find_order")
    assert "2 of 3 cases passed" in said
    status, said = run(f"replay t.pb --failure {slow} --agent fixed:answer --live find_order,llm")
    assert (status, "2 of 3 runs, 67%" in said) == (1, True), said
