"""Tests and intervals for two measurements of the same cases."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, gammaln, xlog1py, xlogy

from goldspan_stats.intervals import Estimate, Z, mean_interval

_POWER = 0.8
_DRAWS, _BLOCK = 20_000, 500
_ENOUGH = 400  # With this many draws in the smaller tail, its relative error is about 5%.


def p_values(differences: Sequence[float]) -> tuple[float, float]:
    """The chances of a sum this low and this high, if each difference could have had either sign.

    For passes and failures this is McNemar's exact test, for each side.
    """
    changes = np.array([change for change in differences if abs(change) > 1e-12])
    if not len(changes):
        return 1.0, 1.0
    sizes, n = np.abs(changes), len(changes)
    if np.allclose(sizes, sizes[0], atol=0):
        gains = int((changes > 0).sum())
        return float(bdtr(gains, n, 0.5)), float(bdtr(n - gains, n, 0.5))
    random = np.random.default_rng(0)  # The same results always get the same verdict.
    gained, slack = sizes[changes > 0].sum(), 1e-9 * sizes.sum()
    low = high = draws = 1  # The observed signs are one of the draws.
    while draws < _DRAWS and min(low, high) < _ENOUGH:
        sums = random.integers(0, 2, (_BLOCK, n), dtype=bool) @ sizes
        low += int((sums <= gained + slack).sum())
        high += int((sums >= gained - slack).sum())
        draws += _BLOCK
    return low / draws, high / draws


def mean_difference(differences: Sequence[float], *, share: bool) -> Estimate | None:
    """The mean with its 95% interval. None for fewer than two values that have no bounds."""
    n = len(differences)
    mean = math.fsum(differences) / n
    if not share:
        interval = mean_interval(differences)
        return interval and Estimate(mean, *interval)
    # Bonett and Price: one made-up flip each way, so that no flips does not read as certainty.
    centre = mean * n / (n + 2)
    square = (math.fsum(change**2 for change in differences) + 2) / (n + 2)
    margin = Z * math.sqrt((square - centre**2) / (n + 2))
    return Estimate(mean, max(-1.0, centre - margin), min(1.0, centre + margin))


def detectable_drop(cases: int, noise: float, alpha: float) -> float | None:
    """The least drop in pass rate that the test finds with a power of 80%; None if there is none.

    `noise` is the share of cases that flip each way by chance.
    """
    flips = np.arange(cases + 1)
    # For each number of flips, the most that may be gains in a significant result: by bisection.
    gains, too_many = np.full(cases + 1, -1), flips.copy()
    while (unsettled := too_many - gains > 1).any():
        middle = np.maximum((gains + too_many) // 2, 0)
        significant = bdtr(middle, flips, 0.5) <= alpha
        gains = np.where(unsettled & significant, middle, gains)
        too_many = np.where(unsettled & ~significant, middle, too_many)
    ways = gammaln(cases + 1) - gammaln(flips + 1) - gammaln(cases - flips + 1)

    def found(drop: float) -> bool:
        rate = min(1.0, 2 * noise + drop)
        chance = np.exp(ways + xlogy(flips, rate) + xlog1py(cases - flips, -rate))
        caught = bdtr(np.maximum(gains, 0), flips, noise / rate) * (gains >= 0)
        return bool(chance @ caught >= _POWER)

    low, high = 0.0, 1 - 2 * noise
    if not found(high):
        return None
    while high - low > 5e-4:
        low, high = (low, drop) if found(drop := (low + high) / 2) else (drop, high)
    return high
