import itertools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_replay import evaluate
from goldspan_replay.config import TargetConfig
from goldspan_replay.targets.events import read_events
from goldspan_scorers import Case
from goldspan_traces import InputError
from support.golden import cases, config, failed_checks
from support.servers.endpoint import serving


@pytest.mark.parametrize(
    "reply", ["yes", {"answer": "yes"}, {"choices": [{"index": 0, "message": {"content": "yes"}}]}]
)
def test_the_usual_replies_need_no_configuration(reply):
    with serving(lambda request: reply) as server:
        evaluation = evaluate(cases(1, context="c"), f"{server.url}/chat?key=secret")

    [request], run = server.requests, evaluation.results[0].outcome
    assert (run.output, run.llm_calls, run.cost_usd) == ("yes", None, None)
    assert request.json == {"input": "0", "context": "c"}
    assert "goldspan.origin=evaluation" in request.headers["baggage"]
    assert run.trace_id in request.headers["traceparent"]
    assert "secret" not in json.dumps(evaluation.to_json())


def test_a_template_and_paths_fit_any_api(monkeypatch):
    monkeypatch.setenv("TOKEN", "t0")
    target = {
        "request": {"q": {"text": "Say: {input}"}, "k": 3, "doc": "{context}"},
        "headers": {"Authorization": "Bearer ${TOKEN}"},
        "paths": {"answer": "out[0].said", "intent": "meta.topic", "tools": "meta.used"},
        "numbers": {"quality": "meta.score", "loops": "meta.attempts"},
    }
    reply = {
        "out": [{"said": "yes"}],
        "meta": {"topic": "track", "used": ["search"], "score": 0.8, "attempts": 3},
        "model": "claude-haiku-4-5",
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }
    gate = {"quality": {"min": 0.75}, "loops": {"max": 2}}
    case = Case(input='"{id}"', expected_intent="track", forbidden_tools=("refund",))
    with serving(lambda request: reply) as server:
        evaluation = evaluate([case], server.url, config=config(target=target, gate=gate))

    assert server.requests[0].json == {"q": {"text": 'Say: "{id}"'}, "k": 3}
    assert server.requests[0].headers["authorization"] == "Bearer t0"
    assert evaluation.metrics["cost_usd"].estimate == pytest.approx(0.0015)
    assert failed_checks(evaluation) == {"loops": "3; must be at most 2"}


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"request": {"q": "{inptu}"}}, "did you mean 'input'"),
        ({"request": {"q": "hello"}}, "never uses"),
        ({"headers": {"Key": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
        ({"headers": {"Key": "a\nb"}}, "no header can"),
    ],
)
def test_a_slip_in_the_target_is_refused_before_any_request(target, message):
    with serving(lambda request: "yes") as server, pytest.raises(InputError, match=message):
        evaluate(cases(1), server.url, config=config(target=target))
    assert not server.requests


def test_tools_that_cannot_be_seen_are_not_taken_for_none():
    with serving(lambda request: "yes") as server:
        [result] = evaluate(cases(1, forbidden_tools=("refund",)), server.url).results
    assert not result.passed
    assert "the reply lists no tools" in result.outcome.explanation


def test_a_refusal_a_broken_body_and_an_endless_stream_each_fail_alone():
    replies = [
        (503, "busy"),
        (200, iter(["{"]), {"content-type": "application/json"}),
        (time.sleep(0.05) or ": ping\n\n" for _ in itertools.count()),
        iter(["event: error\ndata: overloaded\n\n"]),
        "yes",
    ]
    with serving(lambda request: replies[int(request.json["input"])]) as server:
        results = evaluate(cases(5), server.url, timeout=1).results
    faults = [list(result.outcome.faults) for result in results]
    assert faults == [["HTTP 503"], ["JSONDecodeError"], ["timeout"], ["stream error"], []]


@pytest.mark.parametrize(
    "events",
    [
        ["Order", " 7", " ships", "[DONE]"],
        [{"token": "Order 7"}, {"type": "status", "text": "thinking"}, {"token": " ships"}],
        [{"choices": [{"delta": {"content": text}}]} for text in ("Order", " 7 ships")],
        [{"delta": "Order"}, {"delta": " 7 ships"}, {"answer": "Order 7 ships"}],
        [{"answer": "Order"}, {"answer": " 7 ships"}],
    ],
)
def test_a_streamed_reply_is_joined(events):
    events = [{"intent": "track"}, *events]
    lines = [f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events]
    with serving(lambda request: iter(lines)) as server:
        run = evaluate(cases(1), server.url).results[0].outcome
    assert (run.output, run.intent) == ("Order 7 ships", "track")
    assert 0 < run.numbers["first_token_ms"] <= run.latency_ms


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 50)))
def test_events_read_the_same_wherever_the_chunks_are_cut(newline, cuts):
    text = ": hi\ndata: a\u2028b\ndata: c\n\nevent: x\ndata:  d".replace("\n", newline)
    chunks = [text[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(text)])]
    assert read_events(chunks, TargetConfig()).text == "a\u2028b\nc d"


def test_a_document_is_uploaded(tmp_path):
    (tmp_path / "invoice.pdf").write_bytes(b"%PDF total 12.5")
    case = Case(input="", file=str(tmp_path / "invoice.pdf"), expected_fields={"total": 12.5})
    with serving(lambda request: {"total": 12.5, "message": "done"}) as server:
        assert evaluate([case], server.url, config=config(target={"file_field": "doc"})).ok
    assert b'name="doc"; filename="invoice.pdf"' in server.requests[0].body
    assert b"%PDF total 12.5" in server.requests[0].body


def test_a_conversation_keeps_its_history_and_cookies_to_itself():
    talk = Case(input="a", turns=(Case(input="a"), Case(input="b")), expected_keywords=("yes",))
    with serving(lambda request: (200, "yes", {"set-cookie": "chat=1"})) as server:
        assert evaluate([talk, talk], server.url).ok
    assert [r.headers["cookie"] for r in server.requests] == [None, "chat=1"] * 2
    assert [len(r.json["history"]) for r in server.requests] == [0, 2] * 2


@pytest.mark.parametrize(
    ("health", "refusal", "failed"),
    [
        ("ok", 422, []),
        ("ok", 200, ["preflight: empty input is refused", "preflight: oversized input is refused"]),
        ("ok", 500, ["preflight: empty input is refused", "preflight: oversized input is refused"]),
        ("degraded", 422, ["preflight: health", "every case"]),
    ],
)
def test_the_preflight_is_part_of_the_gate(health, refusal, failed):
    def answer(request):
        if request.path == "/health":
            return {"status": health}
        return (200 if len(request.json["input"]) == 1 else refusal), "yes"

    with serving(answer) as server:
        assert (
            list(failed_checks(evaluate(cases(1), f"{server.url}/chat", preflight=True))) == failed
        )


def test_cache_hits_are_measured_on_the_warm_pass():
    def answer(request):
        asked = [earlier.json for earlier in server.requests].count(request.json)
        return {"answer": "yes", "cached": asked > 1 and request.json["input"] != "0"}

    with serving(answer) as server:
        assert evaluate(cases(4), server.url, warm=True).metrics["cache_hit_rate"].estimate == 0.75


def test_a_stream_may_have_a_byte_order_mark_crlf_and_no_last_blank_line():
    chunks = ["\ufeffdata: Order\r", "\n\r\n: comment\n\nid: 2\n\n", "data:  7\u2028ships"]
    with serving(lambda request: iter(chunks)) as server:
        assert evaluate(cases(1), server.url).results[0].outcome.output == "Order 7\u2028ships"
