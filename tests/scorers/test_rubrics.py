from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider

from goldspan_scorers import Case
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.judge.transcript import Part, render
from goldspan_scorers.registry import case_scorers
from goldspan_scorers.scorer import apply
from support.scoring import RUN, score_with
from support.servers.anthropic_server import approve, prompt_of, reject, reply

CRITERIA = {
    "accuracy": {"description": "Is right.", "weight": 0.7},
    "tone": {"description": "Is warm.", "weight": 0.2},
    "safety": {"description": "Is safe.", "weight": 0.1, "critical": True},
}


def marks(*values):
    scores = dict(zip(CRITERIA, values, strict=False))
    return reply({"explanation": "Because.", "issues": ["Curt."], "scores": scores})


@pytest.mark.parametrize(
    ("values", "overall", "verdict"),
    [
        ((90, 50, 100), 83, "PASS"),
        ((70, 70, 70), 70, "PASS"),
        ((60, 50, 100), 62, "REVIEW"),
        ((20, 50, 100), 34, "FAIL"),
        ((100, 100, 60), 96, "FAIL"),
    ],
)
def test_the_overall_score_and_the_verdict_are_ours(server, values, overall, verdict):
    server.script.append(marks(*values))
    score = score_with("quality", criteria=CRITERIA)
    assert (score.value, score.passed) == (overall / 100, verdict == "PASS")
    assert (score.details["overall"], score.details["verdict"]) == (overall, verdict)
    assert (score.details["issues"], score.reason[-8:]) == (["Curt."], "Because.")


def test_a_lower_threshold_does_not_lift_a_critical_failure(server):
    server.script.append(marks(100, 100, 10))
    score = score_with("quality", criteria=CRITERIA, threshold=0.3)
    assert score.passed is False
    assert "critical safety" in score.reason


@pytest.mark.parametrize("values", [(90, 90), (90, 90, 101), (90, -1, 90), (90, 90, True)])
def test_a_missing_or_impossible_mark_is_an_error(server, values):
    server.script.append(marks(*values))
    assert score_with("quality", criteria=CRITERIA).cause == "malformed"


@pytest.mark.parametrize("name", ["tone", "politeness", "rubric"])
def test_a_pass_or_fail_rubric_is_one_line(server, name):
    server.otherwise = reject
    score = score_with(name, case={"rubric": "Is brief."}, rubric="Never blames the user.")
    assert (score.value, score.passed, score.details["verdict"]) == (0, False, "FAIL")
    assert "Never blames the user." in server.requests[0]["system"]


@pytest.mark.parametrize(
    "name",
    [
        *("answer_relevance", "context_relevance", "task_completion", "safety", "politeness"),
        *("conversation_success", "golden_output", "rubric"),
    ],
)
def test_each_built_in_judge_follows_the_verdict_and_skips_a_run_with_no_content(server, name):
    server.script.extend([approve, reject])
    case = {"golden_output": "Gives the day.", "rubric": "Names no price."}
    assert [score_with(name, case=case).passed for _ in range(2)] == [True, False]
    assert score_with(name, replace(RUN, input=None, output=None), case).cause == "no_content"


def test_retrieval_is_judged_without_the_answer(server):
    score_with("context_relevance")
    assert "$40" not in prompt_of(server.requests[0])
    assert score_with("context_relevance", replace(RUN, documents=())).cause == "no_evidence"


def test_a_matched_case_is_a_model_of_behaviour_only(server):
    for matched in (False, True):
        for scorer in case_scorers(ScoringConfig(), matched=matched):
            apply(scorer, RUN, Case(input="", golden_output="Refunds $12."))
    assert ["another user" in request["system"] for request in server.requests] == [False, True]


def test_the_judge_leaves_no_trace_in_a_traced_process(server, monkeypatch):
    import anthropic
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    assert score_with("hallucination").status == "ok"
    assert not exporter.get_finished_spans()

    server.otherwise = reply("Hello")
    with anthropic.Anthropic() as ordinary:
        ordinary.messages.create(model="m", max_tokens=9, messages=[])
    assert len(exporter.get_finished_spans()) == 1


PARTS = st.builds(
    Part,
    tag=st.sampled_from(["document", "tool_call", "tool_result", "user_message"]),
    text=st.builds(str.__mul__, st.text("<>/ab .\n語", max_size=30), st.integers(0, 300)),
    label=st.text('<>"a\n', max_size=200),
)


@given(st.lists(PARTS, max_size=40))
def test_any_record_fits_its_limit_and_keeps_a_short_answer_whole(parts):
    text = render([*parts, Part("answer", "It is 42.")], 2000).text
    assert len(text) < 2200
    assert "<answer>\nIt is 42.\n</answer>" in text
    assert text.count("<") == 2 * text.count("</")


def test_a_long_question_and_rubric_leave_room_for_the_answer():
    parts = [Part(tag, "x" * 420) for tag in ("case_rubric", "user_message")]
    parts += [Part("document", "It is 42. " * 900), Part("answer", "It is 42. " * 30)]
    assert "<answer>" in render(parts, 2000).text
