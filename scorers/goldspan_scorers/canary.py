"""Whether the latest rounds of a scheduled evaluation are worse than chance explains."""

from collections.abc import Mapping, Sequence
from math import comb
from statistics import fmean

import numpy as np

Round = Mapping[str, bool]  # Whether each case passed.

# An unchanged agent raises at most this many alarms a round: one in six weeks of hourly rounds.
ALPHA = 0.001
# A small set needs several rounds to show what a large one shows in one.
_WINDOWS = (1, 2, 4, 8)


def worse_rounds(rounds: Sequence[Round]) -> int:
    """How many of the latest rounds are a regression; 0 if none is."""
    chances = {size: _chance(rounds[:-size], rounds[-size:]) for size in _WINDOWS}
    size = min(chances, key=chances.__getitem__)
    return size if chances[size] <= ALPHA / len(_WINDOWS) else 0


def recovered(healthy: Sequence[Round], latest: Round) -> bool:
    """Whether the latest round falls no further short of the usual than a healthy round did."""
    usual = {
        case: fmean(each[case] for each in healthy if case in each)
        for case in {case for each in healthy for case in each}
    }

    def shortfall(each: Round) -> float:
        return round(sum(usual[case] - each[case] for case in each.keys() & usual.keys()), 9)

    return shortfall(latest) <= max(map(shortfall, healthy), default=0)


def _chance(earlier: Sequence[Round], recent: Sequence[Round]) -> float:
    """Of this many recent failures or more, if each case's failures fell on its rounds at random.

    Each case is its own control, so hard and flaky cases weigh little, and new ones nothing.
    """
    distribution, observed = np.ones(1), 0
    for case in {case for each in recent for case in each}:
        old, new = ([not each[case] for each in side if case in each] for side in (earlier, recent))
        failures, rounds = sum(old) + sum(new), len(old) + len(new)
        if 0 < failures < rounds:
            ways = [
                comb(failures, count) * comb(rounds - failures, len(new) - count)
                for count in range(len(new) + 1)
            ]
            distribution = np.convolve(distribution, np.array(ways, float) / comb(rounds, len(new)))
            observed += sum(new)
    return float(distribution[observed:].sum())
