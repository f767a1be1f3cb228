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


def recovered(healthy: Sequence[Round], worse: Sequence[Round], latest: Round) -> bool:
    """Whether the latest round is as good as a healthy one was, also in the cases that broke."""
    usual, during = _pass_rates(healthy), _pass_rates(worse)

    def shortfall(each: Round) -> float:
        return round(sum(usual[case] - each[case] for case in each.keys() & usual.keys()), 9)

    # One broken case hides among flaky ones in any single round, so steady cases weigh most.
    lead = sum(
        max(usual[case] - during[case], 0)
        * (latest[case] - (usual[case] + during[case]) / 2)
        / (usual[case] * (1 - usual[case]) + 1 / len(healthy))
        for case in latest.keys() & usual.keys() & during.keys()
    )
    return lead >= 0 and shortfall(latest) <= max(map(shortfall, healthy))


def _pass_rates(rounds: Sequence[Round]) -> dict[str, float]:
    cases = {case for each in rounds for case in each}
    return {case: fmean(each[case] for each in rounds if case in each) for case in cases}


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
