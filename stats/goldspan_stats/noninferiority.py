"""Whether a change is better, no worse or worse than a margin allows, and how much would tell.

Every figure here is one of which less is better: a share of failures, a cost, a count of tokens.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from goldspan_stats.intervals import Estimate, Z, student

Verdict = Literal["better", "no_worse", "worse", "unclear"]

PASSING: tuple[Verdict, ...] = ("better", "no_worse")
DEFAULT_MARGIN = 0.05
# A conversation that goes wrong, as in a loop, may add four times its cost or tokens.
COST_STEP = 4.0
# At the size that just settles the expected figures, half of all samples fall short. Twice that
# size is the usual allowance for a power of 80%.
_POWER_FACTOR = 2.0
_SKEW_ALLOWANCE = 1.15
_MOST_GROWTH = 10_000.0  # A sample that would have to grow more than this settles nothing.


@dataclass(frozen=True, slots=True)
class RunPair:
    """One run on both sides. A side that is unknown has the range in which it must lie."""

    conversation: Hashable
    before: tuple[float, float]  # The least and the most that it can be.
    after: tuple[float, float]

    @property
    def known(self) -> bool:
        return self.before[0] == self.before[1] and self.after[0] == self.after[1]


class PairedDifference:
    """The mean of `after` less `before` for each run, with conversations as the independent units.

    The upper limit takes every unknown value at its worst, and the lower limit at its best.
    `step` is how much a run changes when its conversation goes wrong: 1 for a share.
    """

    def __init__(self, pairs: Sequence[RunPair], step: float = 1.0) -> None:
        known = [pair.after[0] - pair.before[0] for pair in pairs if pair.known]
        self._estimate = math.fsum(known) / len(known) if known else 0.0
        totals: dict[Hashable, list[float]] = {}
        for pair in pairs:
            total = totals.setdefault(pair.conversation, [0.0, 0.0, 0.0])
            total[0] += pair.after[0] - pair.before[1]
            total[1] += pair.after[1] - pair.before[0]
            total[2] += 1
        lows, highs, sizes = zip(*totals.values(), strict=True)
        self.conversations = len(sizes)
        self._low, self._high = _mean_and_variance(lows, sizes), _mean_and_variance(highs, sizes)
        self._null_variance = math.fsum(each**2 for each in lows) / len(pairs) ** 2
        # How far the mean moves when the conversation of a random run goes wrong as a whole.
        self._lump = step * math.fsum(size**2 for size in sizes) / len(pairs) ** 2

    def interval(self, growth: float = 1.0) -> Estimate:
        """The 95% interval, or what it would be with `growth` times as many such conversations."""
        (low, low_variance), (high, high_variance) = self._low, self._high
        low, high = (
            low - self._reach(low_variance, growth),
            high + self._reach(high_variance, growth),
        )
        # A rise is shown as in McNemar's test for clusters, by the variance if there were none.
        errors = student(max(self.conversations * growth - 1, 1))
        reach = max(Z * math.sqrt(self._null_variance), errors * math.sqrt(low_variance))
        if (rise := self._low[0] - reach / math.sqrt(growth)) > 0:
            low = max(low, rise)
        return Estimate(min(max(self._estimate, low), high), low, high)

    def _reach(self, variance: float, growth: float) -> float:
        """A score interval: the variance is that at the limit, and not that of the sample.

        A true mean that is x further out implies conversations that went wrong and were not drawn.
        They add x times `_lump` to the variance, so a sample with no change is not certainty.
        """
        errors = student(max(self.conversations * growth - 1, 1))
        half = Z**2 * self._lump / growth / 2
        return half + math.sqrt(half**2 + errors**2 * variance / growth)


def _mean_and_variance(sums: Sequence[float], sizes: Sequence[float]) -> tuple[float, float]:
    runs = math.fsum(sizes)
    mean = math.fsum(sums) / runs
    squares = math.fsum((each - mean * size) ** 2 for each, size in zip(sums, sizes, strict=True))
    return mean, squares / runs**2


def verdict_of(difference: Estimate, margin: float) -> Verdict:
    """`worse` takes a rise that is certain, and whose estimate is beyond the margin."""
    if difference.high < 0:
        return "better"
    if difference.high < margin:
        return "no_worse"
    return "worse" if difference.low > 0 and difference.estimate > margin else "unclear"


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """Every figure has to be no worse, so more figures never make a pass more likely."""
    found = set(verdicts)
    order: tuple[Verdict, ...] = ("worse", "unclear", "better", "no_worse")
    return next((each for each in order if each in found), "unclear")


def growth_to_settle(interval: Callable[[float], Estimate], margin: float) -> float | None:
    """How many times the sample would probably give a verdict, if the figures are true.

    None if no sample would, because of unknown values or an estimate right at the margin.
    """

    def settled(growth: float) -> bool:
        return verdict_of(interval(growth), margin) != "unclear"

    low, high = 1.0, _MOST_GROWTH
    if not settled(high):
        return None
    while high > 1.005 * low:
        low, high = (low, middle) if settled(middle := math.sqrt(low * high)) else (middle, high)
    return _POWER_FACTOR * high


def unpaired_limits(difference: Estimate, growth: float = 1.0) -> Estimate:
    """The limits for a verdict on independent samples, were both `growth` times as large.

    They reach further than the 95% interval. Failures that gather in a few long conversations are
    often missing from a sample, and then so is their variance.
    """
    centre, shrink = difference.estimate, math.sqrt(growth) / _SKEW_ALLOWANCE
    low, high = (centre + (limit - centre) / shrink for limit in (difference.low, difference.high))
    return Estimate(centre, low, high)


def rounded_up(count: float) -> int:
    """To two significant digits, since a sample size is only an estimate."""
    unit = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / unit) * unit)
