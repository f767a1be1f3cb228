"""Tests for an outage, which is a period in which most runs fail. They work from the first runs on.

They ignore intents, because an outage often changes or removes the intent of a run, and a
comparison within intents would then have nothing to compare.
"""

import numpy as np

from goldspan_stats.drift.changes import MIN_BASELINE_RUNS, WINDOWS, has_risen
from goldspan_stats.drift.series import Series, divergence, pooled_evidence
from goldspan_stats.drift.streaks import SHORT_STREAK_FACTOR, detect_streak
from goldspan_stats.drift.traffic import turn_numbers

# A service without a baseline is compared with one in which this share of the runs fails.
ASSUMED_BASELINE = 0.25

_SHORT_WINDOWS = np.arange(6, 32)
_TOTAL_OUTAGE = 0.95
_BEST_SPLITS = 8
_MAJORITY_EVIDENCE = 2.0  # Two standard errors.
# Failures cluster in conversations, by an amount that cannot be measured while all runs fail.
# A conversation of n turns therefore counts as n to this power independent runs.
_CONVERSATION_EXPONENT = 2 / 3


def detect_outage(series: Series, *, earliest: int, threshold: float) -> int | None:
    """Returns the position from which most runs fail, clearly more than before, or else None."""
    level, size = series.metric.outage_rate, len(series)
    if level is None:
        return None
    splits = np.concatenate([size - _SHORT_WINDOWS, size - WINDOWS, WINDOWS, [earliest]])
    splits = splits[
        (splits >= max(earliest, MIN_BASELINE_RUNS)) & (splits <= size - _SHORT_WINDOWS[0])
    ]
    if not len(splits):
        return None
    after, found = pooled_evidence(series, splits)
    found[after <= level] = 0
    best = np.argsort(-found)[:_BEST_SPLITS]
    best = best[found[best] >= threshold / 2]
    # A sample's runs have unequal weights. A symptom, such as a turn without a tool call, may last
    # through a whole conversation of a working agent.
    by_streak = series.traffic.probability is None and series.metric.intolerable_rate is not None
    if by_streak and (split := detect_streak(series, splits[best].tolist(), threshold)):
        return split
    threshold *= SHORT_STREAK_FACTOR
    best = best[(found[best] >= threshold) & ((not by_streak) | (after[best] < _TOTAL_OUTAGE))]
    for split in splits[best].tolist():
        if has_risen(series.pooled(), slice(split), slice(split, None), threshold):
            return int(split)
    return None


def detect_outage_in_slice(series: Series, *, earliest: int, threshold: float) -> int | None:
    """Returns the position from which most of a slice's runs fail, or else None.

    A slice has few runs, so a window that misses the start by three of them can lose most of the
    evidence. Every start is tried, against a higher threshold and, unlike above, within intents.
    """
    level = series.metric.outage_rate
    splits = np.arange(max(earliest, MIN_BASELINE_RUNS), len(series) - WINDOWS[0] + 1)
    if level is None or not len(splits):
        return None
    after, found = pooled_evidence(series, splits)
    best = int(found.argmax())
    split, threshold = int(splits[best]), threshold * SHORT_STREAK_FACTOR
    if after[best] > level and has_risen(series, slice(split), slice(split, None), threshold):
        return split
    return None


def failing_from_the_start(series: Series, threshold: float) -> int | None:
    """Returns the position of the first failure if most runs fail, with no baseline, or else None.

    Where the series begins with the service's first runs, it is enough that most of them failed
    up to some point, so that such a start never becomes the baseline.
    """
    level = series.metric.intolerable_rate
    if level is None or not len(series):
        return None
    runs = np.cumsum(series.weight)
    rate = (np.cumsum(series.weight * series.x) / runs).clip(max=1)
    if series.traffic.complete_since_ns:
        rate[:-1] = 0
    if rate.max() <= level:
        return None
    turn = turn_numbers(series.traffic.conversation[series.rows])
    independent = np.cumsum((turn + 1) ** _CONVERSATION_EXPONENT - turn**_CONVERSATION_EXPONENT)
    # Unequal weights, as in a guided sample, leave fewer effective runs (Kish).
    independent *= runs**2 / np.cumsum(series.weight**2) / np.arange(1, len(series) + 1)
    passes = (
        (rate > level)
        & (independent * divergence(rate, ASSUMED_BASELINE) >= threshold)
        & (independent * divergence(rate, level) >= _MAJORITY_EVIDENCE)
    )
    if not passes.any():
        return None
    excess = series.weight * (series.x - ASSUMED_BASELINE)
    return int(np.argmin(np.cumsum(np.r_[0, excess[: passes.argmax()]])))


def end_of_outage(series: Series, start: int) -> int:
    """Returns the position after the last run of an outage that began at `start` and is over."""
    excess = (series.weight * (series.x - 0.5))[start:-1]
    return start + 1 + int(np.argmax(np.cumsum(excess)))
