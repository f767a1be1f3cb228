"""The shape of a trace: its top, its outcome and what it belongs to."""

import subprocess
import sys

import pytest

from goldspan_traces import Document
from support.otlp import EPOCH_NS, agent, chat, log, retrieval, run_of, span, tool

ELSEWHERE = b"browser!"
SERVER = "SPAN_KIND_SERVER"


def test_the_vocabulary_imports_nothing_heavy():
    heavy = {"orjson", "pydantic", "google.protobuf", "opentelemetry"}
    probe = f"import sys, goldspan_traces; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_a_trace_without_agent_or_model_is_no_run():
    root = span("GET /health", kind=SERVER)
    counting = span(attributes={"gen_ai.provider.name": "x", "gen_ai.request.model": "m"})
    assert run_of(root, tool("ping", parent=root), counting) is None


def test_an_agent_whose_parent_never_comes_is_the_top():
    root = agent("Hi", "Hello", parent=ELSEWHERE, end=2)
    spans = root, chat(parent=root, tokens=(4, 2))

    run = run_of(*spans)

    assert (run.input, run.output, run.latency_ms, run.span_count) == ("Hi", "Hello", 2000, 2)


def test_model_calls_without_any_root_still_make_a_run():
    run = run_of(
        chat("Hi", "Wait", parent=ELSEWHERE), chat("More", "Bye", parent=ELSEWHERE, start=2)
    )
    assert (run.input, run.output, run.latency_ms) == ("Hi", "Bye", 3000)


def test_a_run_under_a_server_span_is_timed_by_its_agent():
    server = span("POST /chat", {"http.route": "/chat", "user.id": 7}, kind=SERVER, end=9)
    root = agent("Hi", "Hello", parent=server, start=1, end=3)

    run = run_of(server, span("SELECT", parent=server), root, resource={"service.version": "1.4"})

    assert (run.start_ns, run.latency_ms) == (EPOCH_NS + 10**9, 2000)
    assert (run.service, run.version, run.agent, run.user_id) == ("support", "1.4", "support", "7")
    assert run.attributes["http.route"] == "/chat"


def test_the_outermost_agent_decides():
    own = {"goldspan.intent": "refund", "goldspan.dimension.plan": "pro"}
    root = agent("Refund me", "Done", attributes=own | {"goldspan.llm_fallback": False})
    others = dict.fromkeys(own, "inner") | {"goldspan.llm_fallback": True}
    inner = agent(
        "Check", "OK", name="b", parent=root, attributes=others | {"goldspan.confidence": 1}
    )

    run = run_of(inner, root)

    assert (run.input, run.output, run.agent) == ("Refund me", "Done", "support")
    assert (run.intent, run.confidence, run.llm_fallback) == ("refund", 1.0, False)
    assert run.dimensions == {"plan": "pro"}


def test_a_tools_own_model_call_is_no_part_of_the_conversation():
    root = agent(end=9)
    summary = tool("summarise", parent=root, start=2, end=8)
    aside = chat("Summarise", "Short", parent=summary, start=5)

    run = run_of(root, chat("Hi", "Hello", parent=root), summary, aside)

    assert (run.input, run.output, run.llm_calls) == ("Hi", "Hello", 2)


def test_only_the_tops_failure_fails_the_run():
    fine = agent("Hi", "Sorry")
    assert not run_of(fine, tool("t", parent=fine, error=True), chat(parent=fine, error=True)).error

    server = span(kind=SERVER)
    raised = [("exception", {"exception.type": "TimeoutError"})]
    root = agent("Hi", parent=server, error=True, events=raised)
    run = run_of(server, root, chat("Hi", "One moment.", parent=root))
    assert (run.error, run.error_type, run.output) == (True, "TimeoutError", None)


@pytest.mark.parametrize(
    ("attributes", "failed", "cancelled"),
    [
        ({"goldspan.cancelled": True}, False, True),
        ({"error.type": "asyncio.exceptions.CancelledError"}, True, True),
        ({"error.type": "langgraph.errors.GraphInterrupt"}, True, False),
    ],
)
def test_leaving_or_pausing_is_no_error(attributes, failed, cancelled):
    run = run_of(agent("Hi", "Hel", attributes=attributes, error=failed))
    assert (run.error, run.cancelled, run.output) == (False, cancelled, "Hel")


@pytest.mark.parametrize(
    ("state", "rate"),
    [("ot=th:c", 0.25), ("a=b,ot=rv:12;th:0", 1.0), ("ot=th:zz", None), ("not=th:8", None)],
)
def test_upstream_sampling_is_read_from_the_trace_state(state, rate):
    assert run_of(agent(trace_state=state)).upstream_rate == rate


def test_feedback_is_no_part_of_steps_or_timing():
    root, name = agent("Hi", "Hello"), "gen_ai.evaluation.result"
    verdict = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.value": 0}
    later = span("goldspan.feedback", parent=root, start=600, events=[(name, verdict)])
    judged = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.label": "rude"}
    broken = log(name, attributes=judged | {"error.type": "timeout"}, parent=root)

    run = run_of(root, later, log(name, attributes=judged, parent=root, at=900), broken)

    assert (run.span_count, run.latency_ms) == (1, 1000)
    found = [(each.name, each.value, each.label) for each in run.feedback]
    assert found == [("thumbs", 0.0, None), ("tone", None, "rude")]


def test_the_outer_retriever_gives_the_documents():
    root = agent()
    outer = retrieval("Kept.", parent=root)
    run = run_of(root, outer, retrieval("Dropped.", "Kept.", parent=outer))
    assert run.documents == (Document(text="Kept.", id="doc-0"),)


def test_parents_that_form_a_circle_are_cut():
    root = agent("Hi", "Hello")
    call, own_parent = chat(parent=root, tokens=(4, 2), start=0.1, end=0.9), span()
    root.parent_span_id, own_parent.parent_span_id = call.span_id, own_parent.span_id

    run = run_of(root, call, own_parent)

    assert (run.output, run.input_tokens, run.span_count) == ("Hello", 4, 3)


def test_wild_times_stay_within_bounds():
    root = agent()
    root.start_time_unix_nano, root.end_time_unix_nano = 2**64 - 1, 5
    run = run_of(root, chat(parent=root, tokens=(1, 1), epoch_ns=2**63))
    assert (run.start_ns, run.latency_ms) == (2**63 - 1, 0)


def test_a_very_deep_and_wide_trace_needs_no_recursion():
    spans = [agent("Hi", "Hello")]
    for level in range(5000):
        parent = spans[-1]
        spans += [chat(parent=parent, tokens=(2, 1) if level else None), span(parent=parent)]

    run = run_of(*spans)

    assert (run.span_count, run.llm_calls, run.input_tokens) == (10_001, 5000, 9998)
