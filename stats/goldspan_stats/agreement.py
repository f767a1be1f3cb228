"""How far a judge agrees with people, and its rate corrected to their labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from goldspan_stats import clustered
from goldspan_stats.intervals import Estimate, combine

_UNKNOWN = Estimate(0.5, 0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class Pair:
    """A judge's verdict and a person's label on one run that was drawn at random."""

    judge_failed: bool
    person_failed: bool
    probability: float  # Of being judged and then drawn for labelling.
    group: int  # See `clustered.group_of`.


@dataclass(frozen=True)
class Agreement:
    """A figure is None while the labels say nothing about it."""

    corrected: Estimate | None = None  # The share of runs that people would fail.
    sensitivity: Estimate | None = None  # Of those, the share that the judge fails.
    specificity: Estimate | None = None  # Of the others, the share that it passes.
    kappa: Estimate | None = None


def agreement(judge_rate: Estimate, pairs: Sequence[Pair]) -> Agreement:
    """All four follow from the judge's rate and how often people fail what it fails and passes."""
    confirmed = _failed_by_people([pair for pair in pairs if pair.judge_failed])
    missed = _failed_by_people([pair for pair in pairs if not pair.judge_failed])
    # A judge that has failed nothing leaves nothing of that kind to label, and so for passes.
    if not pairs or (not confirmed and judge_rate.estimate > 0):
        return Agreement()
    if not missed and judge_rate.estimate < 1:
        return Agreement()
    parts = judge_rate, confirmed or _UNKNOWN, missed or _UNKNOWN

    def figure(function: Callable[[float, float, float], float], least: float = 0) -> Estimate:
        found = combine(function, *parts)
        return Estimate(found.estimate, max(least, found.low), min(1.0, found.high))

    some_failed = any(pair.person_failed for pair in pairs)
    some_passed = not all(pair.person_failed for pair in pairs)
    return Agreement(
        corrected=figure(_corrected),
        sensitivity=figure(_sensitivity) if some_failed else None,
        specificity=figure(_specificity) if some_passed else None,
        kappa=figure(_kappa, -1) if some_failed and some_passed else None,
    )


def cohens_kappa(caught: float, missed: float, false_alarms: float, cleared: float) -> float:
    """Agreement beyond chance, from the counts or shares of a confusion matrix."""
    bad, good = caught + missed, false_alarms + cleared
    by_chance = (caught + false_alarms) * good + (missed + cleared) * bad
    return _divide(2 * (caught * cleared - missed * false_alarms), by_chance)


def _failed_by_people(pairs: Sequence[Pair]) -> Estimate | None:
    groups = np.array([pair.group for pair in pairs], dtype=np.int64)
    weights = np.array([1 / pair.probability for pair in pairs])
    failed = weights * [pair.person_failed for pair in pairs]
    hits, totals = (np.bincount(groups, each).astype(np.float64) for each in (failed, weights))
    squares = float(np.square(weights).sum())
    if not (share := clustered.share(hits, totals, squares)):
        return None
    # The usual interval is too narrow for a handful of labels. Clopper and Pearson's is not.
    size = float(totals.sum()) ** 2 / clustered.lumpiness(totals, squares)
    fails, passes = size * share.estimate, size * (1 - share.estimate)
    low = float(betaincinv(fails, passes + 1, 0.025)) if fails > 0 else 0.0
    high = float(betaincinv(fails + 1, passes, 0.975)) if passes > 0 else 1.0
    return Estimate(share.estimate, min(low, share.low), max(high, share.high))


def _corrected(rate: float, confirmed: float, missed: float) -> float:
    return rate * confirmed + (1 - rate) * missed


def _sensitivity(rate: float, confirmed: float, missed: float) -> float:
    return _divide(rate * confirmed, _corrected(rate, confirmed, missed))


def _specificity(rate: float, confirmed: float, missed: float) -> float:
    return _divide((1 - rate) * (1 - missed), 1 - _corrected(rate, confirmed, missed))


def _kappa(rate: float, confirmed: float, missed: float) -> float:
    return cohens_kappa(
        caught=rate * confirmed,
        missed=(1 - rate) * missed,
        false_alarms=rate * (1 - confirmed),
        cleared=(1 - rate) * (1 - missed),
    )


def _divide(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0
