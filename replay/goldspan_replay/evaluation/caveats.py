"""Warnings about an evaluation that do not fail its gate."""

from collections.abc import Iterator, Sequence

from opentelemetry.sdk.trace import ReadableSpan

from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.fixes import RUN_ERROR, SUPPORT_SCORERS, abstained, abstention_count
from goldspan_replay.evaluation.grading import NO_JUDGE, Grader
from goldspan_replay.results.gate import listing
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers.cases.case import Case


def of_scorers(cases: Sequence[Case], grader: Grader) -> Iterator[str]:
    turns = _with_turns(cases)
    for scorer in grader.deciding:
        if not scorer.unavailable:
            continue
        compares = scorer.compares_output is not None
        if compares and any(turn.golden_output for turn in turns):
            yield (
                f"The judge is off ({scorer.unavailable}), so a case with a golden output passes "
                f"only if the answer has the very same words. {NO_JUDGE}."
            )
        elif not scorer.needs_case or (not compares and any(t.rubric for t in turns)):
            yield f"The judge is off ({scorer.unavailable}), so {scorer.name} cannot be scored."
    enabled = {RUN_ERROR, *(scorer.name for scorer in grader.required)}
    if off := sorted({name for turn in turns for name in turn.must_pass} - enabled):
        yield f"Cases must pass {listing(off)}, which is turned off and so is not checked."
    bare = [case.id for case in cases if not case.expects_something]
    if 0 < len(bare) < len(cases):
        yield f"Unlike the other cases, these have no expectation of their own: {listing(bare)}"


def of_leaks(
    cases: Sequence[Case], everything: Sequence[Case], config: EvalConfig
) -> Iterator[str]:
    """Warns of cases that are also training data, since they inflate the results."""
    held_out = [case for case in cases if case.split != "train"]
    if config.intent.model:
        from goldspan_scorers.intent import IntentRouter

        router = IntentRouter.load(config.intent.model)
        if seen := [case.id for case in held_out if router.trained_on(case.input)]:
            yield f"Also in the training rows of {config.intent.model.name}: {listing(seen)}"
    train = {(c.input.casefold(), c.context) for c in everything if c.split == "train"}
    if seen := [c.id for c in held_out if c.input and (c.input.casefold(), c.context) in train]:
        yield f"Also in the train split: {listing(seen)}"


def of_runs(runs: Sequence[Outcome], grader: Grader) -> Iterator[str]:
    paid = {each.name for each in grader.deciding if each.model and not each.model.local}
    verdicts = (s for run in runs for s in run.scores if s.name in paid and s.status == "ok")
    unpriced = sum(run.unpriced_calls for run in runs) + sum(s.cost_usd is None for s in verdicts)
    if unpriced:
        yield (
            f"Costs and the spending cap leave out {unpriced} model calls with no price; "
            "add it under [prices]."
        )


def of_fixes(cases: Sequence[Case], results: Sequence[Result]) -> Iterator[str]:
    """An agent that never knows would pass every case that was promoted for a made-up answer."""
    ids = {case.id for case in cases if set(case.must_pass) & set(SUPPORT_SCORERS)}
    fixed = [result for result in results if result.id in ids and result.passed]
    if fixed:
        count = sum(any(abstained(run.scores) for run in result.attempts) for result in fixed)
        yield f"Unsupported answers fixed: {len(fixed)} of {len(ids)}, {abstention_count(count)}."


def of_tools(cases: Sequence[Case], runs: Sequence[Outcome], agent: str) -> Iterator[str]:
    """Warns if cases check tools but no tool call was traced, so the checks saw nothing."""
    checked = any(c.forbidden_tools or c.expected_tools is not None for c in _with_turns(cases))
    finished = any(run.error is None for run in runs)
    if checked and finished and not any(run.tool_calls for run in runs):
        yield (
            f"{agent} called no traced tool. If it has tools, checks cannot see them until they "
            "are marked with @goldspan.tool."
        )


def of_untraced_threads(spans: Sequence[ReadableSpan], agent: str) -> Iterator[str]:
    """Names the tools that were called outside any case's trace."""
    names = {(span.attributes or {}).get("gen_ai.tool.name") for span in list(spans)}
    if tools := sorted(map(str, names - {None})):
        yield (
            f"{agent} called {listing(tools)} in a thread of its own, where no check saw it. "
            "Wrap what the thread runs in goldspan.carry."
        )


def _with_turns(cases: Sequence[Case]) -> list[Case]:
    return [turn for case in cases for turn in (case, *case.turns)]
