"""Scores the recorded run and the candidate's with the same scorers."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from goldspan_replay.backtest.candidate import CandidateRun
from goldspan_replay.backtest.result import DROPPED_TOOL_CALLS
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.fixes import error_score
from goldspan_replay.results.result import Outcome
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import InputError, Run

_DEFAULT_SCORERS = ("no_answer", "grounding", "tool_errors", "loops")


def backtest_scorers(config: EvalConfig) -> list[Scorer]:
    """The free scorers that the collector runs, the configured ones, and those asked for."""
    built = build_scorers(config, [*_DEFAULT_SCORERS, *config.scorers, *config.eval.scorers])
    scorers = {scorer.name: scorer for scorer in built if not scorer.needs_case}
    for name in config.eval.scorers:
        if name not in scorers:
            raise InputError(
                f"The scorer {name} cannot run, since it is turned off or needs a golden case."
            )
    for name, scorer in scorers.items():
        if scorer.unavailable:
            raise InputError(f"The scorer {name} needs the judge, but {scorer.unavailable}.")
    return list(scorers.values())


def score_both(
    played: CandidateRun, scorers: Sequence[Scorer], *, is_last: bool, ignore: Collection[str]
) -> tuple[Outcome, Outcome]:
    """The recorded outcome and the candidate's, which has no scores if its end is unknown."""
    old, new = played.recorded, played.run
    before, after = [error_score(old)], [error_score(new)]
    for scorer in scorers:
        if scorer.per_conversation and not is_last:
            skipped = Score.skipped("the conversation goes on", cause="not_last_turn")
            earlier = later = replace(skipped, name=scorer.name)
        elif played.outage and scorer.paid:  # The run will be tried again, and judged then.
            earlier = later = replace(Score.error("the candidate gave no reply"), name=scorer.name)
        else:
            earlier = apply(scorer, old)
            # Asking the judge twice about one answer would cost twice, and could only add noise.
            is_repeat = played.unknown or (scorer.paid and played.playback.status == "same")
            later = replace(earlier, cost_usd=None) if is_repeat else apply(scorer, new)
        before.append(earlier)
        after.append(later)
    if needed := _tools_that_worked(old, ignore):
        before.append(_dropped(Counter()))
        after.append(_dropped(needed - Counter(call.name for call in new.tool_calls)))
    candidate = replace(_outcome(new, after), trace_id=None, playback=played.playback)
    if played.unknown:
        candidate = replace(
            candidate, status="error", error=played.unknown, output=None, raised=None, scores=()
        )
    return _outcome(old, before), candidate


def _outcome(run: Run, scores: Sequence[Score]) -> Outcome:
    failed = any(score.passed is False for score in scores)
    raised = (run.error_message or run.error_type or "an error") if run.error else None
    outcome = Outcome.of(run, "failed" if failed else "passed")
    return replace(outcome, scores=tuple(scores), raised=raised, edges=())


def _tools_that_worked(run: Run, ignore: Collection[str]) -> Counter[str]:
    """A call that was made twice with the same arguments is needed once."""
    calls = {(call.name, repr(call.arguments)) for call in run.tool_calls if not call.error}
    return Counter(name for name, _ in calls if name not in ignore)


def _dropped(missing: Counter[str]) -> Score:
    """No free scorer fails a fluent answer from an agent that never did the work."""
    return Score(
        name=DROPPED_TOOL_CALLS,
        value=float(not missing),
        passed=not missing,
        reason=f"it leaves out {', '.join(sorted(missing))}" if missing else "it leaves out none",
        details={"tools": sorted(missing)},
    )
