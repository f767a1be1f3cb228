"""Learns a guide from one service's verdicts, and tests it on later ones before it is used."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from goldspan_stats.clustered import Floats

Indices = NDArray[np.intp]

MIN_VERDICTS = 100
MAX_VERDICTS = 2000
_MIN_OF_EACH = 8  # Of passes and of failures, among the verdicts that a guide is tested on.
# The verdicts are cut here, oldest first. A model of all before a cut is tested up to the next.
_CUTS = (0.3, 0.5, 0.7, 0.85, 1.0)
_MAX_WEIGHT = 10  # Times the median. A spent budget can make one verdict stand for thousands.
_STANDARD_ERRORS = 1.0
# How far the prior lets the configured guide, and all numbers together, move the log odds.
_GUIDE_SCALE, _NUMBERS_SCALE = 0.7, 1.8


@dataclass(frozen=True)
class Features:
    """A row for each run. NaN is a missing value."""

    guide_values: Floats  # From the configured guide, between 0 and 1.
    numbers: Floats
    terms: sparse.csr_array  # Hashed words and names. A larger entry is learnt from sooner.

    def __getitem__(self, rows: Indices) -> "Features":
        return Features(self.guide_values[rows], self.numbers[rows], self.terms[rows])


@dataclass(frozen=True)
class Verdicts:
    """Runs whose outcome is known, oldest first."""

    features: Features
    failed: Floats
    probability: Floats  # The chance that the run had of being drawn.
    conversation: Sequence[str]
    time: NDArray[np.int64]

    @property
    def weights(self) -> Floats:
        weights = 1 / self.probability
        return np.asarray(np.minimum(weights, _MAX_WEIGHT * np.median(weights)))


@dataclass(frozen=True)
class LearnedGuide:
    """A logistic regression. Like any guide's, its value is high for a run that should pass."""

    means: Floats
    slopes: Floats
    terms: Indices  # The columns that have a weight.
    term_weights: Floats
    intercept: float
    verdicts: int
    seen_until: int  # The time of the latest verdict that it was fitted to.

    def values(self, features: Features) -> Floats:
        centred = np.nan_to_num(_numbers(features) - self.means)
        odds = centred @ self.slopes + features.terms[:, self.terms] @ self.term_weights
        return np.asarray(expit(-odds - self.intercept))


@dataclass(frozen=True)
class Choice:
    """The guide to use, with values and outcomes of runs not trained on, to calibrate it."""

    guide: LearnedGuide
    values: Floats
    failed: Floats


def is_due(verdicts: int, new: int) -> bool:
    """Whether there are enough verdicts, and enough of them are new, to try for a better guide."""
    return verdicts >= MIN_VERDICTS and new >= min(verdicts, MAX_VERDICTS) / 8


def choose_guide(verdicts: Verdicts, current: LearnedGuide | None = None) -> Choice | None:
    """A new guide if it wins, else `current` while that holds up, else None for the configured one.

    To win, a new guide must rank the latest verdicts, which it has not seen, better than the
    configured guide and `current` do. Those are few, so its forerunners at the earlier cuts are
    tested too, and together they must beat the configured guide by more than a standard error.
    """
    count, failed = len(verdicts.failed), verdicts.failed
    if count < MIN_VERDICTS:
        return None
    _, first, conversation = np.unique(verdicts.conversation, True, True)
    tests = []
    for start, end in pairwise(round(cut * count) for cut in _CUTS):
        later = np.arange(start, end)
        tests.append((start, later[first[conversation[later]] >= start]))
    tested = np.concatenate([later for _, later in tests])
    failures = failed[tested].sum()
    if len(tested) < MIN_VERDICTS / 2 or min(failures, len(tested) - failures) < _MIN_OF_EACH:
        return None
    values = np.zeros(count)
    for start, later in tests:
        challenger = fit(verdicts, np.arange(start))
        values[later] = challenger.values(verdicts.features[later])

    def gain(ours: Floats, theirs: Floats, rows: Indices) -> tuple[float, float]:
        return _auroc_gain(ours[rows], theirs[rows], verdicts, rows, conversation[rows])

    configured, latest = _configured_values(verdicts), tests[-1][1]
    gains, errors = np.array([gain(values, configured, later) for _, later in tests]).T
    sizes = np.array([len(later) for _, later in tests])
    wins = gains[-1] > 0 and sizes @ gains > _STANDARD_ERRORS * np.linalg.norm(sizes * errors)
    if current:
        in_use = current.values(verdicts.features)
        unseen = np.flatnonzero(verdicts.time[first[conversation]] > current.seen_until)
        wins = wins and gain(values, in_use, np.intersect1d(latest, unseen))[0] > 0
        if not wins and gain(in_use, configured, unseen)[0] >= 0:
            return Choice(current, values[tested], failed[tested])
    return Choice(challenger, values[tested], failed[tested]) if wins else None


def fit(verdicts: Verdicts, rows: Indices) -> LearnedGuide:
    """A ridge-penalised logistic regression, each verdict weighted by the runs it stands for."""
    from scipy.optimize import minimize  # Slow to import, and many collectors never get here.

    features, failed, weights = verdicts.features[rows], verdicts.failed[rows], verdicts.weights
    weights = weights[rows] * weights[rows].sum() / (weights[rows] ** 2).sum()
    numbers = _numbers(features)
    means = np.nansum(numbers, axis=0) / np.maximum((~np.isnan(numbers)).sum(axis=0), 1)
    centred = np.nan_to_num(numbers - means)
    width = centred.shape[1]
    scales = np.full(width, _NUMBERS_SCALE / np.sqrt(width))
    scales[0] = _GUIDE_SCALE
    scales /= centred.std(axis=0) + 0.08
    dense = np.column_stack([centred * scales, np.full(len(rows), 3.0)])
    terms = np.unique(features.terms.indices).astype(np.intp)
    design = sparse.hstack([sparse.csr_array(dense), features.terms[:, terms]], format="csr")
    transposed = design.T

    def loss(fitted: Floats) -> tuple[float, Floats]:
        odds = design @ fitted
        value = np.sum(weights * (np.logaddexp(0, odds) - failed * odds)) + np.sum(fitted**2) / 2
        return value, transposed @ (weights * (expit(odds) - failed)) + fitted

    options = {"maxiter": 60, "ftol": 1e-5}
    start = np.zeros(design.shape[1])
    fitted = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return LearnedGuide(
        means=means,
        slopes=fitted[:width] * scales,
        terms=terms,
        term_weights=fitted[width + 1 :],
        intercept=3 * float(fitted[width]),
        verdicts=len(rows),
        seen_until=int(verdicts.time[rows].max()),
    )


def _numbers(features: Features) -> Floats:
    return np.column_stack([logit(features.guide_values.clip(0.01, 0.99)), features.numbers])


def _configured_values(verdicts: Verdicts) -> Floats:
    """The configured guide at its best: calibration would turn round one that points backwards."""
    values = verdicts.features.guide_values
    scored = ~np.isnan(values)
    values = np.where(scored, values, np.median(values[scored]) if scored.any() else 0.5)
    auroc, _ = _auroc(values, verdicts.failed > 0, verdicts.weights)
    return values if auroc >= 0.5 else -values


def _auroc_gain(
    ours: Floats, theirs: Floats, verdicts: Verdicts, rows: Indices, conversation: Indices
) -> tuple[float, float]:
    """The difference in AUROC, and its standard error with each conversation as one draw."""
    failed, weights = verdicts.failed[rows] > 0, verdicts.weights[rows]
    if failed.all() or not failed.any():
        return 0.0, 0.0
    (new, new_parts), (old, old_parts) = (_auroc(each, failed, weights) for each in (ours, theirs))
    return new - old, float(np.linalg.norm(np.bincount(conversation, new_parts - old_parts)))


def _auroc(values: Floats, failed: NDArray[np.bool_], weights: Floats) -> tuple[float, Floats]:
    """The weighted AUROC, and each run's part in its error, by DeLong's method."""
    _, rank = np.unique(values, return_inverse=True)
    shares = weights / np.where(failed, weights[failed].sum(), weights[~failed].sum())
    failures, passes = (np.bincount(rank, shares * part) for part in (failed, ~failed))
    failures_below, passes_below = (np.cumsum(each) - each / 2 for each in (failures, passes))
    ordered_right = np.where(failed, 1 - passes_below[rank], failures_below[rank])
    auroc = float(np.sum(shares * ordered_right) / 2)
    return auroc, shares * (ordered_right - auroc)
