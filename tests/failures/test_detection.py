"""What counts as a failure of a run or a score, and how many modes they can make."""

import random
import string
from dataclasses import replace

import pytest

import goldspan
from goldspan_scorers import Score
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.failures.examples import features_of, varied
from goldspan_scorers.failures.failure import Failure, title_of
from goldspan_scorers.failures.grouping import MAX_MODES, OTHER_SUFFIX, ModeIndex
from goldspan_scorers.failures.of_run import failures_of_run
from goldspan_scorers.failures.of_score import failures_of_score
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.files import read_traces
from goldspan_traces.prices import Prices
from goldspan_traces.run import Message, ModelCall, Run, ToolCall, ToolDefinition
from support.recorded import record

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def titles(failures):
    return [title_of(each.kind, each.label, each.tool, each.text) for each in failures]


def asking_for(*calls, schema=SCHEMA):
    model = ModelCall(
        tools=(ToolDefinition(name="find", parameters=schema),),
        output=(Message(role="assistant", tool_calls=calls),),
    )
    return Run(tool_calls=calls, model_calls=(model,), output="Done.")


def failed(name="find", message="nope", **fields):
    return ToolCall(name=name, error=True, error_message=message, **fields)


@pytest.mark.parametrize(
    ("call", "title"),
    [
        (ToolCall(name="fnid"), "fnid is not a tool of the agent"),
        (failed("fnid"), "fnid is not a tool of the agent"),
        (
            failed(message="1 validation error", arguments={}),
            "find got invalid arguments: id is missing",
        ),
        (
            ToolCall(name="find", arguments={"id": "x"}),
            "find got invalid arguments: id is not of type integer",
        ),
        (
            ToolCall(name="find", arguments='{"id": 1'),
            "find got invalid arguments: they are not valid JSON",
        ),
        (failed(message="database is down", arguments={}), "find: database is down"),
        (failed(message="", error_type="httpx.ReadTimeout"), "find raised ReadTimeout"),
        (ToolCall(name="find", arguments={"id": 1}), None),
        (ToolCall(name="web_search", hosted=True), None),
        (ToolCall(name="transfer_to_billing", span_id="1", result="ok"), None),
    ],
)
def test_a_call_is_at_most_one_failure(call, title):
    assert titles(failures_of_run(asking_for(call))) == ([title] if title else [])


@pytest.mark.parametrize(
    "schema",
    [{"type": 7}, {"properties": {"id": {"pattern": "(a+)+$"}}}, {"$ref": "#/$defs/missing"}],
)
def test_a_broken_or_slow_schema_blames_nobody(schema):
    call = ToolCall(name="find", arguments={"id": "a" * 60 + "!"})
    assert failures_of_run(asking_for(call, schema=schema)) == []


def test_an_error_that_ends_the_run_counts_once_and_a_retry_that_works_is_a_recovery():
    down = ModelCall(model="m", error=True, error_type="APIError", error_message="overloaded")
    ended = Run(model_calls=(down,), error=True, error_type="APIError", error_message="overloaded")
    (failure,) = failures_of_run(ended)
    assert (failure.kind, failure.recovered) == ("model_error", False)
    assert failures_of_run(Run(model_calls=(down, ModelCall())))[0].recovered
    assert titles(failures_of_run(replace(ended, error_type="KeyError", error_message="'x'"))) == [
        "The run raised KeyError: <value>",
        "m raised APIError: overloaded",
    ]
    assert failures_of_run(Run(error=True, cancelled=True)) == []


def test_the_default_checks_give_behaviour_but_no_second_mode_for_an_error():
    scorers = build_scorers(ScoringConfig(), ["loops", "no_answer", "tool_errors"])
    run = Run(output="", tool_calls=(failed(arguments={"id": 1}, span_id="1"),) * 4)
    found = [each for scorer in scorers for each in failures_of_score(apply(scorer, run))]
    assert titles(found) == ["find is called in a loop", "The answer is empty"]


def test_rubrics_fail_by_criterion_and_cases_by_expectation():
    marks = {"criteria": {"tone": 65, "accuracy": 20, "brevity": 95}, "verdict": "FAIL"}
    rubric = Score(name="quality", passed=False, details=marks)
    assert titles(failures_of_score(rubric)) == [
        "quality fails on accuracy",
        "quality fails on tone",
    ]
    case = Score(name="expected_tools", passed=False, reason="find was not called; called pay")
    assert titles(failures_of_score(case, of_case=True)) == [
        "expected_tools failed: find was not called",
        "expected_tools failed: called pay",
    ]
    assert failures_of_score(Score.error("the judge is down")) == []


def test_claims_are_grouped_by_what_is_wrong_and_by_wording_whichever_scorer_found_them():
    index = ModeIndex()

    def mode(text, **kind):
        score = Score(name="x", passed=False, details={"unsupported": [{"text": text, **kind}]})
        return index.assign(*failures_of_score(score))[0]

    refund = mode("Your refund of $40 arrives on May 3.", kind="date")
    assert mode("The refund of $12.50 will arrive by June 9.", kind="date") == refund
    assert mode("Your refund of $7 arrives on May 8.") == refund
    assert mode("Your refund of $40 arrives on May 3.", kind="amount") != refund
    assert mode("The courier comes on May 3.", kind="date") != refund


def test_complaints_are_grouped_by_their_subject_and_alike_after_a_restart():
    subjects = [
        ["Wrong refund amount", "the refund amount was incorrect!", "my refund is wrong"],
        ["wrong delivery date", "It gave me the wrong date for the delivery"],
        ["way too slow", "The reply took forever", "slow"],
        ["The bot was rude", "so impolite"],
        ["I want to talk to a human", "let me talk with a real person"],
    ]
    failures = [
        Failure(kind="feedback", label="No", text=text, free_text=True)
        for texts in subjects
        for text in texts
    ]
    assigned = list(map(ModeIndex().assign, failures))
    ids = {failure.text: mode_id for mode_id, failure in assigned}
    assert [len({ids[text] for text in texts}) for texts in subjects] == [1] * 5
    assert len(set(ids.values())) == 5
    assert list(map(ModeIndex(assigned).assign, failures[::-1])) == assigned[::-1]


def test_modes_are_bounded_and_a_frequent_one_still_gets_in_among_one_off_texts():
    chance, index = random.Random(0), ModeIndex()

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=8))

    def complaint(text):
        return index.assign(Failure(kind="feedback", label="No", text=text, free_text=True))

    noise = [complaint(f"{word()} {word()}") for _ in range(200)]
    assert noise[-1][1].label == "No" + OTHER_SUFFIX
    assert [complaint("wrong refund")[1].label for _ in range(4)][2:] == ["No", "No"]
    tools = [Failure(kind="unknown_tool", label=word()) for _ in range(1500)]
    assert len({index.assign(each)[0] for each in tools for _ in range(3)}) <= MAX_MODES


def test_examples_differ_from_each_other():
    requests = {"a": "cancel my order", "b": "cancel my order", "c": "where is the parcel"}
    assert varied({k: features_of("", text) for k, text in requests.items()}, 2) == ["a", "c"]


def test_a_result_that_the_sdk_calls_failed_is_the_cause(tmp_path):
    book = goldspan.tool(name="book", failed=lambda result: True)(lambda result: result)

    @goldspan.agent(failed=lambda answer: True)
    def agent(question):
        book("Flight 7 is full")
        book({"booked": False, "reason": "the card has expired"})
        return "No ticket was issued"

    (trace,) = read_traces(record(tmp_path / "trace.jsonl", lambda: agent("Book it")))
    run = assemble(trace, Prices())
    assert run.tool_calls[0].error_message == "Flight 7 is full"
    assert titles(failures_of_run(run)) == [
        "The run failed: No ticket was issued",
        "book: Flight <n> is full",
        "book: the card has expired",
    ]
