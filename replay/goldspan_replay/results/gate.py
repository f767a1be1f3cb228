"""The gate: whether the results allow the agent to ship."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from goldspan_files.config import unknown
from goldspan_replay.config import Limit
from goldspan_replay.results.baseline import FEWEST_CASES, Change
from goldspan_replay.results.metrics import (
    AMOUNTS,
    PERCENTILES,
    SHARES,
    Metric,
    measure,
    metric_name,
    show,
)
from goldspan_replay.results.result import Outcome, Result
from goldspan_traces import InputError

_OF_QUALITY = ("pass_rate", "pass_all", "intent_accuracy", "conversation_success")


@dataclass(frozen=True)
class GateCheck:
    name: str
    passed: bool
    detail: str


def check_limits(
    limits: Mapping[str, Limit], scorers: Collection[str], own: Collection[str]
) -> None:
    """Refuses typos before anything runs. Other names may be figures that the agent records."""
    known = [*SHARES, *AMOUNTS, *scorers, *own]
    for name, limit in limits.items():
        if name not in known and difflib.get_close_matches(name.lower(), known, cutoff=0.85):
            raise InputError(f"gate: {unknown('metric', name, known)}")
        if name in (*SHARES, *scorers) and name not in AMOUNTS:
            for bound in (limit.min, limit.max):
                if bound is not None and not 0 <= bound <= 1:
                    raise InputError(f"gate.{name}: A share must be from 0 to 1, not {bound:g}.")


def decide(
    results: Sequence[Result],
    metrics: Mapping[str, Metric],
    limits: Mapping[str, Limit],
    change: Change | None = None,
    *,
    all_must_pass: bool = True,
) -> list[GateCheck]:
    """Every case must pass, unless a limit on quality or a baseline says what is good enough."""
    checks = list(essentials(results, metrics, limits))
    scorers = {score.name for result in results for run in result.attempts for score in run.scores}
    graded = not limits.keys().isdisjoint({*_OF_QUALITY, *map(metric_name, scorers)})
    strict = all_must_pass and not graded
    if change:
        checks += _against_baseline(change)
        unpaired = set(change.unpaired)
        new = [result for result in results if result.id in unpaired]
        if strict and new:
            checks.append(all_pass("cases that the baseline lacks", new))
    elif strict:
        checks.append(all_pass("every case", results))
    elif limits.keys().isdisjoint({"pass_rate", "pass_all", "error_rate"}):
        # A crashed run has no scores, so it would drop out of every scorer's mean.
        checks += _none("errors", results, lambda run: run.error if run.status == "error" else None)
    if critical := [result for result in results if result.priority == "critical"]:
        checks.append(all_pass("critical cases", critical))
    return checks


def essentials(
    results: Sequence[Result], metrics: Mapping[str, Metric], limits: Mapping[str, Limit]
) -> Iterator[GateCheck]:
    """The checks that also apply to a comparison: the limits, and a verdict on every case."""
    yield from (_limit(name, limit, results, metrics) for name, limit in limits.items())
    yield from _none("unscored", results, _unscored)
    yield from _none("not run", results, lambda run: run.error if run.status == "not_run" else None)


def listing(ids: Sequence[str], most: int = 8) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most} more" if len(ids) > most else "")


def all_pass(name: str, results: Sequence[Result], named: int = 8) -> GateCheck:
    failed = [result.id for result in results if not result.passed]
    detail = f"{len(results) - len(failed)} of {len(results)} passed"
    return GateCheck(
        name, not failed, f"{detail}; not {listing(failed, named)}" if failed else detail
    )


def _none(
    name: str, results: Sequence[Result], fault: Callable[[Outcome], str | None]
) -> Iterator[GateCheck]:
    found = {result.id: why for result in results for run in result.attempts if (why := fault(run))}
    if found:
        id_, why = next(iter(found.items()))
        yield GateCheck(name, False, f"{len(found)} of {len(results)} cases, such as {id_}: {why}")


def _unscored(run: Outcome) -> str | None:
    errors = [f"{score.name}: {score.reason}" for score in run.scores if score.status == "error"]
    return errors[0] if errors else run.explanation if run.status == "unscored" else None


def _limit(
    name: str, limit: Limit, results: Sequence[Result], metrics: Mapping[str, Metric]
) -> GateCheck:
    metric = metrics.get(name)
    if metric is None or metric.estimate is None:
        measured = ", ".join(key for key, found in metrics.items() if found.estimate is not None)
        return GateCheck(name, False, f"no case gave this figure; there are {measured}")

    def within(value: float) -> bool:
        slack = 1e-9 * abs(value)  # A mean of exactly 70% can come out as 0.6999...
        too_low = limit.min is not None and value + slack < limit.min
        return not too_low and (limit.max is None or value - slack <= limit.max)

    bounds = " and ".join(
        f"{words} {show(name, bound, share=metric.share)}"
        for words, bound in (("at least", limit.min), ("at most", limit.max))
        if bound is not None
    )
    key = "latency_ms" if name in PERCENTILES else name
    each = {
        result.id: figures[key]
        for result in results
        if limit.each and key in (figures := measure(result))
    }
    if each:
        outside = [id_ for id_, value in each.items() if not within(value)]
        detail = f"{bounds} in each case" + (f"; not in {listing(outside)}" if outside else "")
        return GateCheck(name, not outside, detail)
    value = show(name, metric.estimate, share=metric.share)
    return GateCheck(name, within(metric.estimate), f"{value}; must be {bounds}")


def _against_baseline(change: Change) -> Iterator[GateCheck]:
    if not change.cases:
        yield GateCheck("baseline", False, "no case has a verdict both here and in the baseline")
    for name, difference in change.metrics.items():
        if name != "pass_rate" and not difference.regressed:
            continue
        before, after = (
            show(name, value, share=difference.share)
            for value in (difference.before, difference.after)
        )
        verdict = "a regression" if difference.regressed else "no regression shown"
        detail = f"{before} to {after}: {verdict} (p = {difference.p_worse:.2g})"
        if change.cases < FEWEST_CASES:
            detail += f". Fewer than {FEWEST_CASES} cases cannot show noise, so any drop counts"
        elif name == "pass_rate" and change.detectable_drop:
            points = f"{100 * change.detectable_drop:.1f} points"
            detail += f". {change.cases} cases would find a drop of {points} four times in five"
        elif name == "pass_rate":
            detail += f". {change.cases} cases this noisy cannot be relied on to show any drop"
        yield GateCheck(f"{name} against the baseline", not difference.regressed, detail)
