"""The test for a total outage: could the baseline's failures have made so long a streak?

Failures cluster in conversations, by an amount that cannot be measured while all runs fail. The
baseline is therefore read as a Markov chain. It gives one failure rate for the runs whose
conversation has just failed, and one for all others.
"""

import numpy as np
from scipy.special import betaln, xlogy

from goldspan_stats.drift.changes import ALARM
from goldspan_stats.drift.series import Series
from goldspan_stats.drift.traffic import MINUTE_NS, Floats, Mask

SHORT_STREAK_FACTOR = 1.4  # On the threshold. So many short windows have more chances.

_NEARLY_ALL = 0.9
# A streak must be longer for each pass in it, and for every three runs that its baseline lacks.
_LONG_STREAK, _RUNS_PER_PASS = 14, 5
# A long streak needs this evidence plus the logarithm of the baseline's size. The chance of a false
# alarm is thus spent on the young services that need it, and adds up only slowly afterwards.
_LONG_STREAK_EVIDENCE, _YOUNG_RUNS = 7.0, 50
_PRIOR_RUNS = 2
_MIN_RUNS_OF_OTHERS = 3
_ORDINARY_USER_SHARE, _ORDINARY_RUNS_IN_A_ROW = 0.25, 10
_NOBODY_SERVED_NS = 15 * MINUTE_NS


def detect_streak(series: Series, splits: list[int], threshold: float) -> int | None:
    """Returns the first of `splits` from which nearly all runs fail, beyond chance, or None."""
    splits = [split for split in splits if series.x[split:].mean() >= _NEARLY_ALL]
    if not splits:
        return None
    previous = _previous_turn(series)
    for split in splits:
        passes = int((series.x[split:] == 0).sum())
        lacking = max(_YOUNG_RUNS - int(series.rows[split]), 0)
        long = len(series) - split >= _LONG_STREAK + _RUNS_PER_PASS * passes + lacking // 3
        needed = threshold * SHORT_STREAK_FACTOR
        if long:
            spent = _LONG_STREAK_EVIDENCE + np.log(max(split, _YOUNG_RUNS))
            needed = min(needed, spent * threshold / ALARM)
        if _surprise(series, split, previous, long) >= needed and _affects_all(series, split):
            return split
    return None


def _previous_turn(series: Series) -> Floats:
    """For each run, whether the one before it in its conversation failed. NaN for a first turn."""
    conversation = series.traffic.conversation[series.rows]
    order = np.argsort(conversation, kind="stable")
    previous = np.full(len(series), np.nan)
    previous[order[1:]] = np.where(np.diff(conversation[order]), np.nan, series.x[order[:-1]])
    return previous


def _surprise(series: Series, split: int, previous: Floats, long: bool) -> float:
    """The log likelihood ratio of the later runs at their own rate to what the baseline predicts.

    The prediction is beta-binomial, so a small baseline promises little. Until it shows whether a
    conversation that has failed fails again, a short streak assumes that it well may.
    """
    x, weight = series.x[:split], series.weight[:split]
    later, rate = series.x[split:], float(series.x[split:].mean())

    def counts(rows: Mask) -> Floats:
        return np.array([(weight * x)[rows].sum(), (weight * (1 - x))[rows].sum()])

    follows, first = previous > 0, np.isnan(previous)
    fresh = counts(~follows[:split]) + 0.5
    again = counts(follows[:split]) + _PRIOR_RUNS * (fresh / fresh.sum() if long else 0.5)
    states = [(fresh, ~follows[split:]), (again, follows[split:])]
    if follows[:split].any() and (first | (previous == series.x)).all():
        # Conversations have only ever failed as a whole, so each of them counts once.
        states = [(counts(first[:split]) + 0.5, first[split:])]
    total = 0.0
    for (failed, passed), rows in states:
        bad, good = later[rows].sum(), (1 - later[rows]).sum()
        if failed / (failed + passed) < rate:
            predicted = betaln(failed + bad, passed + good) - betaln(failed, passed)
            total += xlogy(bad, rate) + xlogy(good, 1 - rate) - predicted
    return total


def _affects_all(series: Series, split: int) -> bool:
    """Whether a streak is the service's trouble, and not that of its busiest user.

    One user may be all the traffic that there is: an account that always made much of it, the
    only one at a time, or the only one for a long while.
    """
    user = series.traffic.user[series.rows]
    busiest = np.bincount(user[split:]).argmax()
    served = user[:split][series.x[:split] == 0]
    if np.count_nonzero(served == busiest) > _ORDINARY_USER_SHARE * len(served):
        return True
    others = series.x[split:][user[split:] != busiest]
    if len(others) >= _MIN_RUNS_OF_OTHERS:
        return bool(others.mean() > 0.5)
    if len(series) - split < _LONG_STREAK or not others.all():
        return False
    in_a_row = len(served) / (np.count_nonzero(np.diff(served)) + 1)
    lasted_ns = series.time_ns(-1) - series.time_ns(-_LONG_STREAK)
    return bool(in_a_row >= _ORDINARY_RUNS_IN_A_ROW or lasted_ns >= _NOBODY_SERVED_NS)
