"""The share of a failure mode's runs that a fix cures."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from goldspan_files.rows.row import Row
from goldspan_replay.config import EvalConfig
from goldspan_replay.playback.drafting import draft_case, fails_run, graded
from goldspan_replay.playback.result import Replay, playback_of
from goldspan_replay.playback.stand_ins import GoldenCase
from goldspan_replay.results.gate import GateCheck
from goldspan_replay.results.result import Result
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.load import CaseReader
from goldspan_scorers.catalog import BUILT_IN, MATCHED_CASE_DEFAULTS
from goldspan_scorers.failures.check import failure_check
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer
from goldspan_stats.intervals import wilson
from goldspan_traces import InputError, Run

OWN_CHECK = "promoted_case"


def usable_checks(kind: str, names: Iterable[str], config: EvalConfig) -> list[str]:
    """Those of a mode's scorers that can run here, or `OWN_CHECK` if a case must stand in."""
    names = sorted(set(names))
    if kind in ("feedback", "model_error") or MATCHED_CASE_DEFAULTS.keys() & names:
        return [OWN_CHECK]
    known = [n for n in names if n in BUILT_IN or n in config.scorers or failure_check(n)]
    scorers = build_scorers(config, known)
    if usable := [each.name for each in scorers if not (each.needs_case or each.unavailable)]:
        return usable
    raise InputError(
        f"This failure mode was seen by {', '.join(names)}, which cannot score a replay: it needs "
        "a judge, a golden case or a table in --config."
    )


def own_check(
    recorded: Run, failed: Sequence[str], golden: GoldenCase | None, config: EvalConfig
) -> Scorer:
    """A scorer that grades a replay of this run by the case that `promote` would make of it."""
    draft = draft_case(recorded, config, failed, golden, only=True)
    columns = draft.columns | {"input": recorded.input or "-"}
    case = CaseReader(Path()).read(Row(columns, f"run {recorded.id}"))

    def score(run: Run, _: Case | None) -> Score:
        if run is recorded:
            shows_it = draft.is_known_to_fail or fails_run(case, run, config)
            return Score(passed=not shows_it, reason="the case is drafted from this run")
        outcome = graded(case, run, config, with_judge=True)
        reasons = "; ".join(each.reason for each in outcome.scores if not each.passed)
        return Score(passed=outcome.status == "passed", reason=reasons or "it passes the case")

    return Scorer(name=OWN_CHECK, version="1", function=score)


def with_cure_rate(
    report: Replay, mode_id: str, run_ids: Collection[str], checks: Collection[str]
) -> Replay:
    """Replaces the report's check for each of the mode's scorers by one for the mode."""
    shown = [each for each in report.results if each.id in run_ids and _failed(each, checks)]
    cured = sum(_failed(each, checks) <= _passed(each) for each in shown)
    detail = "none of its runs shows it here, so there is nothing to cure"
    if shown:
        low, high = wilson(cured, len(shown))
        detail = (
            f"{cured} of {len(shown)} runs, {cured / len(shown):.0%} "
            f"(95% interval {low:.0%} to {high:.0%})"
        )
    if diverged := sum(playback_of(each).status == "diverged" for each in shown):
        detail += f"; {diverged} diverged, and count as not cured"
    own = GateCheck(f"{mode_id} cured", bool(shown) and cured == len(shown), detail)
    replaced = {f"{name} fixed" for name in checks}
    return replace(report, checks=(*(c for c in report.checks if c.name not in replaced), own))


def _failed(result: Result, checks: Collection[str]) -> set[str]:
    scores = result.before.advisory if result.before else ()
    return {score.name for score in scores if score.name in checks and score.passed is False}


def _passed(result: Result) -> set[str]:
    """A run that now raises is not cured, though it shows the mode no more."""
    outcome = result.outcome
    if outcome.error or outcome.raised:
        return set()
    return {score.name for score in outcome.advisory if score.passed}
