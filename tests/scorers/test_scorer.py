"""Whatever a scorer returns or raises, `apply` gives a well-formed score."""

import asyncio
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from opentelemetry import baggage

from goldspan_scorers import Run, Score
from goldspan_scorers.offline.batch import score_all, tally
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import ToolCall


def scorer_of(function, **options):
    return Scorer(name="mine", version="3", function=lambda run, case: function(run), **options)


def returning(result, **options):
    return apply(scorer_of(lambda run: result, **options), Run())


@pytest.mark.parametrize(
    ("result", "value", "passed"),
    [
        (True, 1, True),
        (np.False_, 0, False),
        (0.5, 0.5, True),
        (np.float32(0.25), 0.25, False),
        (1, 1, True),
        (Score(passed=np.True_), 1, True),
        (Score(value=0.9, passed=False), 0.9, False),
    ],
)
def test_a_bool_a_number_or_a_score_is_a_verdict(result, value, passed):
    score = returning(result)
    assert (score.name, score.version, score.status, score.value) == ("mine", "3", "ok", value)
    assert type(score.value) is float
    assert score.passed is passed


@pytest.mark.parametrize(
    "result",
    [
        *(float("nan"), float("inf"), -0.1, 85, "0.5", "PASS", [True], {"value": 1}, np.ones(2)),
        *(Score(), Score(value=float("nan"), passed=True), Score(value=1, passed="no")),
        Score(value=1, status="fine"),
    ],
)
def test_nonsense_is_an_error_with_no_value(result):
    score = returning(result)
    assert (score.status, score.cause, score.value) == ("error", "bad_result", None)
    assert score.passed is None
    assert score.reason.startswith("bad result")


@pytest.mark.parametrize("result", [None, Score(status="skipped", value=0, passed=False)])
def test_a_skipped_score_has_no_value(result):
    score = returning(result)
    assert (score.status, score.value, score.passed) == ("skipped", None, None)


def test_an_exception_or_exit_is_an_error_and_later_async_scorers_still_run():
    async def leave(run):
        sys.exit(3)

    async def agree(run):
        await asyncio.sleep(0)
        return True

    async def from_a_running_loop():
        return apply(scorer_of(agree), Run())

    assert apply(scorer_of(lambda run: 1 / 0), Run()).reason.startswith("ZeroDivisionError")
    assert apply(scorer_of(lambda run: sys.exit(3)), Run()).reason == "SystemExit: 3"
    assert apply(scorer_of(leave), Run()).status == "error"
    assert asyncio.run(from_a_running_loop()).passed is True


def test_reason_and_details_can_always_be_stored():
    details = {"n": np.int64(2), "bad": float("nan"), "text": "\ud83d", "when": range(2)}
    score = returning(Score(value=1, reason="cut \ud83d", details=details))
    stored = json.dumps([score.reason, score.details], allow_nan=False, ensure_ascii=False).encode()
    assert json.loads(stored) == [
        "cut ?",
        {"n": 2, "bad": None, "text": "?", "when": "range(0, 2)"},
    ]


def test_a_threshold_overrides_the_verdict():
    assert returning(Score(value=0.6, passed=True), threshold=0.8).passed is False


def test_a_scorers_own_work_is_marked_and_never_scored():
    origins = []
    scorer = scorer_of(lambda run: origins.append(baggage.get_baggage("goldspan.origin")) or True)
    apply(scorer, Run())
    assert apply(scorer, Run(origin=origins[0])).cause == "own_trace"
    assert origins == ["goldspan"]
    assert baggage.get_baggage("goldspan.origin") is None


def test_a_mean_leaves_out_what_has_no_value_and_counts_it():
    counts = tally([returning(result) for result in (1, 0, Score.skipped("no claim"), np.nan)])
    assert (counts.mean, counts.scored, counts.passed) == (0.5, 2, 1)
    assert (counts.skipped, counts.errors) == ({"not_applicable": 1}, {"bad_result": 1})
    assert tally([returning(None)]).mean is None


def test_a_conversation_is_scored_once_at_its_last_turn_with_the_earlier_ones():
    first = Run(session_id="a", start_ns=1, input="Hi", output="Hello")
    first = replace(first, tool_calls=(ToolCall(name="who", result="Ann"),))
    runs = [Run(session_id="a", start_ns=2, input="Bye"), first, Run(input="Alone")]
    scorer = scorer_of(
        lambda run: Score(passed=True, details={"said": [m.text for m in run.history if m.text]}),
        per_conversation=True,
        sampled=True,
    )
    last, earlier, alone = score_all([scorer], runs, [None] * 3, workers=2)
    assert (last.details, alone.details) == ({"said": ["Hi", "Ann", "Hello"]}, {"said": []})
    assert (earlier.name, earlier.cause) == ("mine", "not_last_turn")
