"""Means and shares from totals for each conversation, or for each group of conversations."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from goldspan_stats.intervals import Estimate, share_interval, student

Floats = NDArray[np.float64]

# Conversations are hashed into this many groups, and the variance is measured between groups.
# Groups are as independent as conversations, and a query's memory stays flat at any volume.
GROUPS = 1021


def group_of(conversation: str) -> int:
    """The group of a session id or, for a run without one, of its trace id."""
    return zlib.crc32(conversation.encode()) % GROUPS


def mean(sums: Floats, counts: Floats) -> Estimate | None:
    """The mean of values that cannot be negative; None with fewer than two conversations."""
    groups = int(np.count_nonzero(counts))
    if groups < 2:
        return None
    value, variance = _ratio(sums, counts)
    margin = student(groups - 1) * math.sqrt(variance * groups / (groups - 1))
    if value <= 0:
        return Estimate(value, value - margin, value + margin)
    # Latency, tokens and cost have long tails, of which a sample tends to hold too little.
    return Estimate(value, max(0.0, value - margin), value * math.exp(min(margin / value, 50)))


def share(hits: Floats, weights: Floats, squares: float) -> Estimate | None:
    """A weighted share; None of nothing. `squares` is the sum of the runs' squared weights."""
    total = float(weights.sum())
    if total == 0:
        return None
    value, variance = _ratio(hits, weights)
    size = total**2 / lumpiness(weights, float(squares))
    return Estimate(value, *share_interval(value, variance, size))


def lumpiness(weights: Floats, squares: float) -> float:
    """The sum of the conversations' squared weights, less what sharing a group has added to it."""
    return max(float(np.square(weights).sum() - weights.sum() ** 2 / GROUPS), squares)


def _ratio(sums: Floats, counts: Floats) -> tuple[float, float]:
    value = sums.sum() / counts.sum()
    return float(value), float(np.square((sums - value * counts) / counts.sum()).sum())
