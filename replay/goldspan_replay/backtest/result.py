"""A backtest's results: the paired difference of each figure, and the verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from goldspan_replay.playback.result import Replay
from goldspan_replay.results.gate import GateCheck
from goldspan_replay.results.result import Outcome, Result, plain
from goldspan_stats.intervals import Estimate
from goldspan_stats.noninferiority import (
    COST_STEP,
    PASSING,
    PairedDifference,
    RunPair,
    Verdict,
    growth_to_settle,
    overall,
    rounded_up,
    verdict_of,
)

ANY_FAILURE = "any_failure"
DROPPED_TOOL_CALLS = "dropped_tool_calls"
_Range = tuple[float, float]
_UNKNOWN: _Range = (0.0, 1.0)
# A scorer that skips a run for one of these causes has not seen whether the run is good.
_UNSEEN = ("truncated", "no_content", "too_long", "other_language", "unsure")
_NOT_ASKED = ("filtered", "not_last_turn")
_AMOUNTS: dict[str, Callable[[Outcome], float | None]] = {
    "cost_usd": lambda run: None if run.unpriced_calls else run.cost_usd,
    "input_tokens": lambda run: run.input_tokens,
    "output_tokens": lambda run: run.output_tokens,
}


@dataclass(frozen=True, kw_only=True)
class PairedFigure:
    """A share of runs that fail, or a mean for each run. Less is better."""

    before: float | None  # Over the runs that are known on both sides, as is `after`.
    after: float | None
    difference: Estimate
    margin: float  # In the figure's own unit.
    verdict: Verdict
    runs: int
    unknown: int  # Of those runs.
    growth: float | None = None  # How many times the sample would settle an unclear verdict.


@dataclass(frozen=True, kw_only=True)
class Backtest(Replay):
    margin: float
    conversations: Mapping[str, int]  # The number of each run's conversation.
    rates: Mapping[str, PairedFigure]  # They decide the verdict.
    amounts: Mapping[str, PairedFigure]
    spent_usd: float | None  # None if the candidate's model has no price.
    complete: bool  # False if resuming could add to it.

    @property
    def verdict(self) -> Verdict:
        return overall(figure.verdict for figure in self.rates.values())

    @property
    def conversation_count(self) -> int:
        return len({self.conversations[result.id] for result in self.results})

    @property
    def growth(self) -> float | None:
        """How many times the sample would show one figure to be worse, or else settle them all."""
        unclear = [each for each in self.rates.values() if each.verdict == "unclear"]
        if self.verdict != "unclear" or not unclear:
            return None
        beyond = [each.growth for each in unclear if each.difference.estimate > each.margin]
        if any(beyond):
            return min(filter(None, beyond))
        growths = [each.growth for each in unclear]
        return None if None in growths else max(filter(None, growths))

    def runs_needed(self, growth: float | None) -> int | None:
        return rounded_up(growth * len(self.results)) if growth else None

    def conversations_needed(self, growth: float | None) -> int | None:
        return rounded_up(growth * self.conversation_count) if growth else None

    def to_json(self) -> dict[str, Any]:
        def figures(named: Mapping[str, PairedFigure]) -> dict[str, Any]:
            return {
                name: {key: value for key, value in plain(each).items() if key != "growth"}
                | {"runs_needed": self.runs_needed(each.growth)}
                for name, each in named.items()
            }

        replay = super().to_json()
        return {
            "format": "goldspan.backtest",
            "format_version": replay["format_version"],
            "candidate": replay["agent"],
            "verdict": self.verdict,
            "margin": self.margin,
            "runs": len(self.results),
            "conversations": self.conversation_count,
            "runs_needed": self.runs_needed(self.growth),
            "conversations_needed": self.conversations_needed(self.growth),
            "statuses": replay["statuses"],
            "rates": figures(self.rates),
            "metrics": figures(self.amounts),
            "spent_usd": self.spent_usd,
            "complete": self.complete,
            "notes": replay["notes"],
            "results": [
                each | {"conversation": self.conversations[each["id"]]}
                for each in replay["results"]
            ],
        }


def compare_rates(
    results: Sequence[Result], conversations: Mapping[str, int], margin: float
) -> dict[str, PairedFigure]:
    """Each scorer's share of failures, among the runs to which it applies on either side."""
    pairs: dict[str, list[RunPair]] = {ANY_FAILURE: []}
    for result in results:
        own = {
            name: RunPair(conversations[result.id], before, after)
            for name, before, after in _failures(result)
        }
        for name, pair in own.items():
            pairs.setdefault(name, []).append(pair)
        # Several scorers, each within the margin, may add up to more than it.
        if judged := [pair for name, pair in own.items() if name != DROPPED_TOOL_CALLS]:
            before, after = (
                (max(low for low, _ in side), max(high for _, high in side))
                for side in ([pair.before for pair in judged], [pair.after for pair in judged])
            )
            pairs[ANY_FAILURE].append(RunPair(conversations[result.id], before, after))
    figures = {name: _figure(each, margin, 1.0) for name, each in pairs.items() if each}
    for name, figure in figures.items():
        low, high = max(figure.difference.low, -1.0), min(figure.difference.high, 1.0)
        figures[name] = replace(figure, difference=replace(figure.difference, low=low, high=high))
    # To do less than the recorded run may be as good. It only leaves the question open.
    if (dropped := figures.get(DROPPED_TOOL_CALLS)) and (dropped.after or 0.0) > margin:
        figures[DROPPED_TOOL_CALLS] = replace(dropped, verdict="unclear", growth=None)
    return figures


def checks_of(rates: Mapping[str, PairedFigure]) -> Iterator[GateCheck]:
    for name, figure in rates.items():
        gap, verdict = figure.difference, figure.verdict.replace("_", " ")
        detail = f"{verdict}: the share that fails changes by {gap.low:+.1%} to {gap.high:+.1%}"
        yield GateCheck(name, figure.verdict in PASSING, detail)


def _failures(result: Result) -> Iterator[tuple[str, _Range, _Range]]:
    """For each scorer that applies to the run, whether each side fails it: 0, 1 or either."""
    after = {score.name: score for score in result.outcome.scores}
    for old in result.before.scores if result.before else ():
        new = after.get(old.name)
        if old.status == "skipped" and old.cause in _UNSEEN:
            continue  # It is the trace that is lacking, whatever the candidate does.
        if old.status == "skipped" and (
            new.status == "skipped" if new else old.cause in _NOT_ASKED
        ):
            continue
        sides = [
            _UNKNOWN
            if score is None or score.status == "error" or score.cause in _UNSEEN
            else (float(score.passed is False),) * 2
            for score in (old, new)
        ]
        yield old.name, sides[0], sides[1]


def compare_amounts(
    results: Sequence[Result], conversations: Mapping[str, int], margin: float
) -> dict[str, PairedFigure]:
    """Cost and tokens for each run. Their margin is that share of the recorded mean."""
    figures = {}
    for name, amount in _AMOUNTS.items():
        sides = [
            (conversations[each.id], old, None if each.outcome.error else amount(each.outcome))
            for each in results
            if each.before and (old := amount(each.before))
        ]
        if not (ratios := [new / old for _, old, new in sides if new is not None]):
            continue
        # A run that did not finish may have changed as much as any other did, or doubled.
        least, most = min(*ratios, 1.0), max(*ratios, 2 * fmean(ratios))
        pairs = [
            RunPair(number, (old, old), (least * old, most * old) if new is None else (new, new))
            for number, old, new in sides
        ]
        mean = fmean(old for _, old, _ in sides)
        figure = _figure(pairs, margin * mean, COST_STEP * mean * fmean(ratios))
        gap = figure.difference  # No candidate saves more than all.
        low = min(max(gap.low, -mean), gap.estimate)
        figures[name] = replace(figure, difference=replace(gap, low=low))
    return figures


def allowing_for_unsent_input(amounts: Mapping[str, PairedFigure]) -> dict[str, PairedFigure]:
    """A saving is unclear if it may come only from a prompt that the candidate was not sent."""
    tokens, figures = amounts.get("input_tokens"), dict(amounts)
    factor = (
        max(tokens.before / tokens.after, 1) if tokens and tokens.before and tokens.after else 1
    )
    for name, figure in amounts.items():
        is_cheaper = (
            name == "cost_usd"
            and (figure.after or 0) * factor < (figure.before or 0) - figure.margin
        )
        if name != "output_tokens" and figure.verdict in PASSING and not is_cheaper:
            figures[name] = replace(figure, verdict="unclear", growth=None)
    return figures


def _figure(pairs: Sequence[RunPair], margin: float, step: float) -> PairedFigure:
    known = [pair for pair in pairs if pair.known]
    paired = PairedDifference(pairs, step)
    difference = paired.interval()
    verdict = verdict_of(difference, margin)
    return PairedFigure(
        before=fmean(pair.before[0] for pair in known) if known else None,
        after=fmean(pair.after[0] for pair in known) if known else None,
        difference=difference,
        margin=margin,
        verdict=verdict,
        runs=len(pairs),
        unknown=len(pairs) - len(known),
        growth=growth_to_settle(paired.interval, margin) if verdict == "unclear" else None,
    )
