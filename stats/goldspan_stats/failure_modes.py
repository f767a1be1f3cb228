"""The statistics of failure modes: a share, a difference between two groups of runs, a new mode."""

import math
from collections.abc import Sequence

from scipy.special import xlogy

from goldspan_stats.intervals import Estimate, Z, wilson

# A mode is new if, at a steady rate, it would start this late with a chance under exp(-12.5).
NEW_MODE_EVIDENCE = 12.5
NEW_MODE_CONVERSATIONS, NEW_MODE_USERS = 5, 3
_CONCENTRATED_EVIDENCE, _CONCENTRATED_RATIO = 7.0, 2.0

Count = tuple[float, float]  # How many runs have the mode, and how many there are.


def share_of_runs(by_conversation: Sequence[int], runs: int) -> Estimate:
    """A mode's share where every run was checked, as `failure_query` gives it in SQL."""
    hits, squares = sum(by_conversation), sum(count * count for count in by_conversation)
    share, size = hits / runs, runs * hits / squares
    low, high = wilson(share * size, size)
    spread = (1 - share) * squares / hits**2
    poisson_low = share * max(1 - spread / 9 - Z * math.sqrt(spread) / 3, 0) ** 3
    return Estimate(share, min(low, poisson_low), high)


def log_ratio(one: Count, other: Count, unit: float) -> float:
    """The log-likelihood ratio of two shares against one. `unit` runs count as one observation."""

    def likelihood(hits: float, runs: float) -> float:
        hits = min(max(hits, 0), runs)
        return float(xlogy(hits, hits / runs) + xlogy(runs - hits, 1 - hits / runs))

    together = likelihood(one[0] + other[0], one[1] + other[1])
    return (likelihood(*one) + likelihood(*other) - together) / unit


def concentration(inside: Count, outside: Count, unit: float) -> float:
    """The evidence that a mode is at least twice as frequent in a slice, or 0 if it is weak."""
    if min(inside[1], outside[1]) <= 0:
        return 0.0
    if inside[0] / inside[1] < _CONCENTRATED_RATIO * outside[0] / outside[1]:
        return 0.0
    evidence = log_ratio(inside, outside, unit)
    return evidence if evidence >= _CONCENTRATED_EVIDENCE else 0.0


def is_new(conversations: int, users: int, runs_before: int, runs_since: int) -> bool:
    """Whether a mode's first appearance is too late to be chance, given how often it came since."""
    if conversations < NEW_MODE_CONVERSATIONS or users < NEW_MODE_USERS or runs_since <= 0:
        return False
    # One user's many conversations are not independent.
    independent = min(conversations, 2 * users)
    return independent * math.log1p(runs_before / runs_since) >= NEW_MODE_EVIDENCE
