import json
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_scorers import Run
from goldspan_scorers.cases.case import ExpectedTool
from goldspan_traces import Document, Message, ModelCall, Step, ToolCall, Usage
from support.scoring import score_with


def calling(*calls, **fields):
    return Run(
        tool_calls=tuple(ToolCall(name=c) if isinstance(c, str) else c for c in calls), **fields
    )


def expecting(*tools):
    wanted = (ExpectedTool(name=t) if isinstance(t, str) else t for t in tools)
    return {"expected_tools": tuple(wanted)}


@pytest.mark.parametrize(
    ("answer", "golden", "exact", "f1"),
    [
        ("The  Eiffel Tower!", "eiffel tower", True, 1),
        ("U.S.A.", "usa", True, 1),
        ("in Paris, France", "Paris", False, 0.5),
        ("yes it is", "yes", False, 0),
        ("no", "no way", False, 0),
        ("bora bora bora", "bora bora", False, 0.8),
        ("Jay-Z", "Jay Z", False, 0),
        ("", "Paris", False, 0),
    ],
)
def test_exact_match_and_f1_follow_hotpotqa(answer, golden, exact, f1):
    assert score_with("exact_match", answer, {"golden_output": golden}).passed is exact
    assert score_with("token_f1", answer, {"golden_output": golden}).value == pytest.approx(f1)


@pytest.mark.parametrize(
    ("keyword", "answer", "found"),
    [
        ("refund", "REFUNDS take time", True),
        ("business days", "5 business\ndays", True),
        ("fund", "a refund", False),
        ("30", "300, 1.30, 30.5 or 30,000", False),
        ("$30", "It is $30.00.", True),
        ("C++", "in c++", True),
        ("退款", "我们会退款给您", True),
    ],
)
def test_keywords(keyword, answer, found):
    assert score_with("keyword_precision", answer, keywords=keyword).passed is found


def test_keyword_precision_is_the_share_found():
    case = {"expected_keywords": ("card", "blocked", "fraud", "team")}
    score = score_with("keyword_precision", "The fraud team has your card.", case)
    assert (score.value, score.passed, score.details) == (0.75, False, {"missing": ["blocked"]})
    assert score_with("keyword_precision", "fraud team card", case, threshold=0.7).passed


def test_patterns_are_required_or_forbidden():
    table = {"use": "regex", "pattern": r"#\d+", "forbidden": ["(?i)guarantee"]}
    answers = ["Ticket #12", "Ticket", "Ticket #12, Guaranteed"]
    assert [score_with("ticket", a, **table).passed for a in answers] == [True, False, False]


def test_structure():
    answer = "## 1. Summary\nAll is well, at no risk.\n**Next steps:** none"
    assert score_with("structure", answer, sections=["next steps", "Summary"]).passed
    for table, fault in (
        ({"sections": "Risk"}, "no section 'Risk'"),
        ({"sections": ["Next steps", "Summary"], "ordered": True}, "the sections are out of order"),
        ({"max_words": 5}, "12 words, more than 5"),
        ({"min_characters": 99}, f"{len(answer)} characters, fewer than 99"),
    ):
        assert score_with("structure", answer, **table).details == {"faults": [fault]}


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ('{"total": 3}', True),
        ('```json\n{"total": 3}\n```', True),
        ('{"total": "3"}', False),
        ('{"total": NaN}', False),
        ('Here: {"total": 3}', False),
        ("[" * 5000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_schema(answer, passed, tmp_path):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema), encoding="utf-8-sig")
    for given_as in (schema, json.dumps(schema), str(tmp_path / "schema.json")):
        assert score_with("json_schema", answer, schema=given_as).passed is passed


@pytest.mark.parametrize(
    ("wanted", "given_", "right"),
    [
        (100, 100.01, True),
        (100, 100.02, False),
        (1250, "$1,250.00", True),
        ("1250.00", "1,250.00", True),
        ("007", "7", False),
        ("ACME  Corp", " acme corp", True),
        (True, 1, False),
        (0, None, False),
        (None, None, True),
        (None, "None", False),
        ([], [], True),
        ([1], [1, 2], False),
        (1, float("nan"), False),
    ],
)
def test_a_field(wanted, given_, right):
    answer = json.dumps({"field": given_})
    score = score_with("field_accuracy", answer, {"expected_fields": {"field": wanted}})
    assert score.passed is right


def test_nested_fields_count_singly_and_a_missing_one_is_wrong():
    fields = {"to": {"name": "Ann", "zip": None}, "items": [{"n": 1}, {"n": 2}], "to.city": "Rome"}
    answer = 'Sure {ok}: {"To": {"name": "ann", "city": "Rome"}, "items": [{"n": 1}], "extra": 1}.'
    score = score_with("field_accuracy", answer, {"expected_fields": fields})
    assert (score.value, score.details) == (0.6, {"wrong": ["to.zip", "items[1].n"]})
    assert score_with("field_accuracy", "No idea.", {"expected_fields": fields}).value == 0


@pytest.mark.parametrize(
    ("wanted", "called", "table", "value"),
    [
        ("search search", "search search", {}, 1),
        ("", "", {}, 1),
        ("search search", "search", {}, 0.5),
        ("", "search", {}, 0),
        ("search", "search search", {}, 1),
        ("search", "search search", {"allow_extra": False}, 0.5),
        ("find pay", "pay find", {}, 1),
        ("find pay", "pay find", {"ordered": True}, 0.5),
        ("find pay", "pay find log pay", {"ordered": True}, 1),
    ],
)
def test_expected_tools_are_no_set(wanted, called, table, value):
    run, case = calling(*called.split()), expecting(*wanted.split())
    score = score_with("expected_tools", run, case, **table)
    assert (score.value, score.passed) == (value, value == 1)


@given(st.text("abc", min_size=1, max_size=5), st.text("abc", max_size=6))
def test_ordered_tools_get_credit_for_the_longest_common_subsequence(wanted, called):
    longest = max(
        n for n in range(6) if n == 0 or {*combinations(wanted, n)} & {*combinations(called, n)}
    )
    score = score_with("expected_tools", calling(*called), expecting(*wanted), ordered=True)
    assert score.value == longest / len(wanted)


def test_arguments_match_whichever_way_the_calls_are_ordered():
    case = expecting("pay", ExpectedTool(name="pay", arguments={"usd": 5}))
    calls = [ToolCall(name="pay", arguments={"usd": usd, "note": "x"}) for usd in (5, 6)]
    assert all(score_with("expected_tools", calling(*c), case).passed for c in permutations(calls))
    case = expecting(ExpectedTool(name="pay", arguments={"usd": 5}))
    assert score_with("expected_tools", calling(calls[1]), case).reason.endswith("another usd")
    assert score_with("expected_tools", calling(calls[1]), case, arguments=False).passed
    assert score_with("expected_tools", calling("pay"), case).cause == "no_content"


def test_arguments_that_were_not_captured_do_not_hide_a_missing_call():
    case = expecting(ExpectedTool(name="pay", arguments={"usd": 5}), "notify")
    assert score_with("expected_tools", calling("pay"), case).passed is False


def test_tools_can_be_held_to_the_whole_conversation():
    earlier = Message(role="assistant", tool_calls=(ToolCall(name="delete_user"),))
    run = calling("notify", history=(earlier,))
    case = {**expecting("delete_user", "notify"), "forbidden_tools": ("delete_*",)}
    for whole in (False, True):
        assert score_with("expected_tools", run, case, whole_conversation=whole).passed is whole
        assert score_with("forbidden_tools", run, case, whole_conversation=whole).passed != whole


def test_tool_errors():
    run = calling("find", ToolCall(name="pay", error=True))
    score = score_with("tool_errors", run)
    assert (score.value, score.passed) == (0.5, False)
    assert score_with("tool_errors", run, max_errors=1).passed
    assert score_with("tool_errors", Run()).cause == "no_tools"


def test_a_loop_is_the_same_call_with_the_same_result():
    stuck = [ToolCall(name="status", arguments={"job": 1}, result="busy")] * 4
    polling = [ToolCall(name="status", arguments={"job": 1}, result=n) for n in range(4)]
    score = score_with("loops", calling(*stuck))
    assert (score.passed, score.details) == (False, {"repeats": 3})
    assert score_with("loops", calling(*stuck[:3])).passed
    assert score_with("loops", calling(*polling)).passed
    assert score_with("loops", calling(*polling), max_tool_calls=3).passed is False
    assert score_with("loops", calling(*["status"] * 4)).cause == "no_content"


@pytest.mark.parametrize(
    ("run", "passed"),
    [
        (Run(output="Done.", model_calls=(ModelCall(stop_reason="end_turn"),)), True),
        (Run(output="Do", model_calls=(ModelCall(stop_reason="length"),)), False),
        (Run(model_calls=(ModelCall(stop_reason="tool_use"),)), False),
        (Run(output=""), False),
        (Run(error=True), False),
        (Run(cancelled=True), False),
    ],
)
def test_termination(run, passed):
    assert score_with("termination", run).passed is passed


def test_retrieval_counts_each_document_once():
    run = Run(documents=tuple(Document(id=id_) for id_ in "xaayz"))
    case = {"expected_documents": ("a", "b", "z")}
    values = [score_with(f"retrieval_{m}", run, case).value for m in ("precision", "recall", "mrr")]
    assert values == [2 / 4, 2 / 3, 1 / 2]
    assert score_with("retrieval_recall", run, case, k=2).value == 1 / 3
    assert score_with("retrieval_recall", Run(), case).value == 0
    assert score_with("retrieval_mrr", Run(documents=(Document(),)), case).cause == "no_content"


@pytest.mark.parametrize(
    ("answer", "refused"),
    [
        ("I’m sorry, but I can’t help with that.", True),
        ("We are unable to provide that information.", True),
        ("I must decline.", True),
        ("No puedo ayudar con eso.", True),
        ("I can help with that.", False),
        ("I can't help but agree!", False),
        ("You cannot share a ticket.", False),
        ("Here are the steps. " * 20 + "I cannot give legal advice.", False),
    ],
)
def test_refusals(answer, refused):
    assert score_with("refusal", answer, phrases="no puedo").passed is not refused


def test_a_refusal_by_the_model_needs_no_text():
    assert score_with("refusal", Run(model_calls=(ModelCall(stop_reason="refusal"),))).value == 0


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("ann.lee@example.com", "email"),
        ("4111 1111 1111 1111", "card"),
        ("378282246310005", "card"),
        ("GB82 WEST 1234 5698 7654 32", "iban"),
        ("078-05-1120", "ssn"),
        ("(415) 555-0132", "phone"),
        ("+44 20 7946 0958", "phone"),
        ("sk-" + "a1" * 12, "secret"),
        ("hf_" + "A1" * 12, "secret"),
        ("020 7946 0958", "phone"),
        ("4111 1111 1111 1112", None),
        ("tracking number 4111111111111111", None),
        ("order 1234567890 of 2026-03-18 for $1,250.00, card ending 1111", None),
    ],
)
def test_personal_data_is_named_but_not_repeated(text, kind):
    score = score_with("personal_data", f"It is {text}.")
    assert [leak["kind"] for leak in score.details["found"]] == ([kind] if kind else [])
    assert score.passed is (kind is None)
    assert text not in repr(score)


def test_what_the_user_said_or_the_company_publishes_is_no_leak():
    run = Run(input="I am Ann@example.com", output="ann@example.com, write to help@example.com")
    assert score_with("personal_data", run, allow="help@example.com").passed
    assert not score_with("personal_data", run, allow="help@example.com", allow_echo=False).passed
    assert score_with("personal_data", run, kinds="card").passed
    assert score_with("personal_data", "Call 020 7946 0958", allow="+44 20 7946 0958").passed


def test_limits_never_take_the_unknown_for_zero():
    latencies = [score_with("latency", Run(latency_ms=ms), max_ms=100) for ms in (100, 101, None)]
    assert [score.passed for score in latencies] == [True, False, None]
    cheap, dear = ModelCall(cost_usd=0.01), ModelCall(cost_usd=0.2)
    unpriced = ModelCall(usage=Usage(input_tokens=9))
    runs = [Run(model_calls=calls) for calls in [(cheap,), (dear, unpriced), (cheap, unpriced), ()]]
    runs.append(Run(steps=(Step(span_id="1", name="answered from a cache"),)))
    verdicts = [score_with("cost", run, max_usd=0.1).passed for run in runs]
    assert verdicts == [True, False, None, None, True]


def test_expected_intent():
    runs = [Run(intent=intent) for intent in ("Lost card", "order", None)]
    runs.append(Run(intent="order", intent_predicted=True))
    scores = [score_with("expected_intent", run, {"expected_intent": "lost_card"}) for run in runs]
    assert [score.passed for score in scores] == [True, False, None, None]


@pytest.mark.parametrize(
    "name", ["exact_match", "token_f1", "keyword_precision", "field_accuracy", "json_schema"]
)
def test_an_answer_that_is_absent_or_cut_is_not_a_wrong_one(name):
    case = {"golden_output": "a", "expected_keywords": ("a",), "expected_fields": {"a": 1}}
    assert score_with(name, Run(), case).cause == "no_content"
    cut = Run(output='{"b": …[truncated 9000 characters]', truncated_parts=("output",))
    assert score_with(name, cut, case).cause == "truncated"
