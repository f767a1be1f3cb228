"""Drafts a promoted case's expectations from what its run did, and from what the run failed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.fixes import RUN_ERROR, SUPPORT_SCORERS
from goldspan_replay.evaluation.grading import Grader
from goldspan_replay.playback.matching import leaves, texts
from goldspan_replay.playback.stand_ins import GoldenCase, stand_ins
from goldspan_replay.results.result import Outcome
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.cases.case import Case
from goldspan_scorers.catalog import BUILT_IN, ONLINE_DEFAULTS
from goldspan_scorers.failures.check import check_name, failure_check
from goldspan_scorers.failures.failure import Failure
from goldspan_scorers.failures.of_run import failures_of_run, met_an_outage
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces import Run

_FIGURE = re.compile(r"(?<![\w.,:-])(?=[\w.,:-]*\d)\w[\w.,:-]+\w")  # An id, amount, date or time.
_KEYWORDS = 5


@dataclass(frozen=True)
class Draft:
    columns: dict[str, Any]
    notes: list[str]
    is_known_to_fail: bool  # A scorer that decides the case has failed the run already.


def draft_case(
    run: Run,
    config: EvalConfig,
    failed_online: Sequence[str] = (),
    golden: GoldenCase | None = None,
    *,
    only: bool = False,
) -> Draft:
    """`failed_online` names what the run failed in the collector, which matched it to `golden`.

    With `only`, as for the example of a failure mode, no other scorer is tried.
    """
    others = stand_ins(run, failed_online, golden, config)
    repeatable = [name for name in failed_online if name not in others.covered]
    carried, notes = _failures_to_carry(run, config, repeatable, only=only)
    must_pass = list(dict.fromkeys((*carried, *others.must_pass)))
    # Where a person or a golden case found fault, anything that the run did may be that fault.
    columns = {"input": run.input} if others.covered else _what_it_did(run, must_pass)
    columns |= others.expectations
    columns |= {"rubric": "\n".join(others.rubric) or None, "must_pass": must_pass or None}
    if others.rubric:
        notes.append("The case has a rubric, so `goldspan eval` needs the judge.")
    return Draft(
        {name: value for name, value in columns.items() if value is not None},
        [*notes, *others.notes],
        is_known_to_fail=bool(others.rubric) or any(name in failed_online for name in must_pass),
    )


def _failures_to_carry(
    run: Run, config: EvalConfig, failed_online: Sequence[str], *, only: bool
) -> tuple[list[str], list[str]]:
    """What the run failed and a fixed agent can pass, with notes on what else it failed."""
    defined = {*BUILT_IN, *config.scorers}
    known = [name for name in failed_online if name in defined or failure_check(name)]
    notes = [
        f"The run also failed {name}, which is left out because --config does not define it."
        for name in failed_online
        if name not in known
    ]
    failed = {
        scorer.name: scorer
        for scorer in build_scorers(
            config, known if only else [*ONLINE_DEFAULTS, *config.scorers, *known]
        )
        if not scorer.needs_case
        if scorer.name in known
        or (
            (not scorer.paid or scorer.name in config.scorers)
            and apply(scorer, run).passed is False
        )
    }
    failed.pop("model_errors", None)  # An outage comes again however well the agent copes.
    if run.error:
        failed.pop("no_answer", None)
    for name in [name for name, scorer in failed.items() if scorer.unavailable]:
        if name in SUPPORT_SCORERS and "grounding" in failed:
            del failed[name]
        else:
            notes.append(f"The case must pass {name}, so `goldspan eval` needs the judge.")
    names = [*[RUN_ERROR] * run.error, *failed]
    if "tool_errors" in names and len(names) > 1:
        names.remove("tool_errors")
        notes.append(
            "A tool failed too, and will fail again from the recording. The case checks how the "
            "agent copes; if the call itself is the bug, add tool_errors to must_pass."
        )
    refused = any(each.kind == "model_error" for each in _checked_failures(run, names))
    last = run.model_calls[-1] if run.error and run.model_calls else None
    if refused or (last and last.error and not met_an_outage(last)):
        notes.append(
            "The model refused a request. It is live under `eval`, so the case fails for as long "
            "as it refuses what the agent sends."
        )
    return names, notes


def fails_run(case: Case, run: Run, config: EvalConfig) -> bool:
    """Whether the recorded run fails the case, without paying the judge again."""
    must_pass = [name for name in case.must_pass if name != RUN_ERROR]
    if any(scorer.paid for scorer in build_scorers(config, must_pass)):
        return True  # It is there because the judge has failed the run.
    return graded(case, run, config, with_judge=False).status == "failed"


def graded(case: Case, run: Run, config: EvalConfig, *, with_judge: bool) -> Outcome:
    """The run against the case's own expectations, as `eval` would grade them."""
    grader = Grader.of(config).for_cases([case], config)
    deciding = [s for s in grader.deciding if s.needs_case and (with_judge or not s.paid)]
    return Grader(deciding, required=grader.required).grade(case, [Reply(run)])


def _what_it_did(run: Run, must_pass: Sequence[str]) -> dict[str, Any]:
    """What is safe to expect even of a bad run. Its answer is not, so it is no golden output."""
    # A tool within another is not called again while the outer one answers from the recording.
    steps = {step.span_id: step for step in run.steps}

    def is_hidden(span_id: str | None) -> bool:
        step, in_sub_agent = steps.get(span_id or ""), False
        while step and (step := steps.get(step.parent_id or "")):
            if step.kind in ("tool", "retriever", "llm") and not in_sub_agent:
                return True
            in_sub_agent |= step.kind == "agent"
        return False

    calls = [call for call in run.tool_calls if not (call.hosted or is_hidden(call.span_id))]
    if "tool_errors" in must_pass:
        calls = [call for call in calls if not call.error]
    at_fault = {failure.tool for failure in _checked_failures(run, must_pass)}
    calls = [call for call in calls if call.name not in at_fault]  # Not calling it may be the fix.
    tools: list[str] | None = [call.name for call in calls]
    if must_pass:  # A fix may call a tool less often, or call one where the bad run called none.
        tools = list(dict.fromkeys(call.name for call in calls)) or None
    return {
        "input": run.input,
        "expected_intent": run.intent,
        "expected_tools": tools,
        "expected_keywords": list(dict.fromkeys(_facts(run)))[:_KEYWORDS] or None,
    }


def _checked_failures(run: Run, must_pass: Sequence[str]) -> list[Failure]:
    return [each for each in failures_of_run(run) if check_name(each.fingerprint) in must_pass]


def _facts(run: Run) -> Iterator[str]:
    """What the answer repeats from its tools' results and its documents."""
    answer, results = run.output or "", [call.result for call in run.tool_calls if not call.error]
    evidence = [*leaves(results), *(document.text for document in run.documents)]
    supported = set(_FIGURE.findall(" ".join(map(str, evidence))))
    yield from (figure for figure in _FIGURE.findall(answer) if figure in supported)
    for value in texts(results):
        if 3 <= len(value.strip()) <= 30 and re.search(rf"\b{re.escape(value)}\b", answer):
            yield value
