"""Which runs a sampled scorer sees: more of those that its guide is unsure of."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from goldspan_stats.clustered import Floats

# This part of the rate is spread evenly, so a guide's blind spot is still sampled, and no verdict
# weighs more than four times what it would in a uniform sample.
FLOOR = 0.25
_MIN_VERDICTS = 40
_MIN_OF_EACH = 3
_KNOTS = 41
_RECENT = 1000
_UNHURRIED = 0.75  # The rate is whole while the budget left is at least this share of the day left.
_STEEPNESS = 16


@dataclass(frozen=True)
class Calibration:
    """A guide's value -> the chance that the judge fails the run, as a line through points."""

    values: Floats
    chances: Floats

    def predict(self, guide_values: Floats) -> Floats:
        """NaN, for a run that the guide did not score, stays NaN."""
        chances = np.interp(guide_values, self.values, self.chances)
        return np.where(np.isnan(guide_values), np.nan, chances)


class Guide:
    """What is known of a guide on one stream of runs: its calibration, and its recent values."""

    def __init__(self) -> None:
        self._calibration: Calibration | None = None
        self._recent: Floats = np.empty(0)
        self._last_turns: dict[int, float] = {}  # By the hash of a conversation, the oldest first.

    def learn(self, guide_values: Floats, failed: Floats) -> None:
        self._calibration = calibrate(guide_values, failed)

    def assign(
        self, guide_values: Floats, rate: float, conversations: Sequence[str] | None = None
    ) -> tuple[Floats, Floats]:
        """Predictions and probabilities for new runs: none and `rate`, until it is calibrated.

        Give each run's conversation if only the turn that proves to be its last is judged. The
        probabilities then average `rate` over last turns, and suit a rate that uses no predictions.
        """
        n = len(guide_values)
        if conversations is None:
            self._recent = np.concatenate([self._recent[-_RECENT:], guide_values])
        else:
            self._note_turns(conversations, guide_values)
        if self._calibration is None:
            return np.full(n, np.nan), np.full(n, float(rate))
        predictions, recent = map(self._calibration.predict, (guide_values, self._recent))
        expected = None if conversations is None else float(recent.mean())
        return predictions, probabilities(predictions, recent, rate, expected)

    def _note_turns(self, conversations: Sequence[str], guide_values: Floats) -> None:
        for key, value in zip(map(hash, conversations), guide_values.tolist(), strict=True):
            self._last_turns.pop(key, None)
            self._last_turns[key] = value
        for key in list(self._last_turns)[:-_RECENT]:
            del self._last_turns[key]
        self._recent = np.fromiter(self._last_turns.values(), float)


def draw(key: str) -> float:
    """A number in [0, 1) that is the same for a key everywhere. Drawn is `draw < probability`."""
    digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=8, person=b"draw").digest()
    return (int.from_bytes(digest) >> 11) / 2**53


def calibrate(guide_values: Floats, failed: Floats) -> Calibration | None:
    """Logistic regression of earlier verdicts on the guide's rank; None while they are too few.

    Ranks make the guide's own scale irrelevant. The verdicts need no weights, because they were
    drawn by the guide's value, on which the fit is conditional.
    """
    n, failures = len(failed), failed.sum()
    if n < _MIN_VERDICTS or min(failures, n - failures) < _MIN_OF_EACH:
        return None
    ordered = np.sort(guide_values)
    knots = np.unique(ordered[np.linspace(0, n - 1, _KNOTS).astype(int)])
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    scores = ndtri(np.clip(ranks / (2 * n), 0.01, 0.99))
    features = np.interp(guide_values, knots, scores)

    # A slope that chance could explain is shrunk to nothing, so a useless guide costs little.
    evidence = np.dot(features - features.mean(), failed) ** 2
    noise = n * features.var() * failed.var()
    if evidence <= 2 * noise or len(knots) == 1:
        return Calibration(knots[:1], np.array([failures / n]))
    intercept, slope = _logistic(features, failed, penalty=0.5 + 8 * noise / (evidence - noise))
    return Calibration(knots, expit(intercept + slope * scores))


def probabilities(
    predictions: Floats, recent: Floats, rate: float, expected: float | None = None
) -> Floats:
    """Each run's chance of being drawn, scaled to average `rate` over the `recent` predictions.

    A run without a prediction (NaN) gets `rate` itself. A run's chance grows with how far its
    verdict is likely to be from its prediction or, for a rate that uses none, from `expected`.
    """
    doubts = np.sort(_doubt(recent[~np.isnan(recent)], expected))
    if not len(doubts) or rate in (0, 1):
        return np.full(len(predictions), float(rate))
    floor = FLOOR * rate
    # What the most doubtful runs cannot take, being capped at 1, goes to the others. With any
    # other number of runs capped than the right one, the scale comes out smaller.
    capped = np.arange(len(doubts))[::-1]
    scale = np.max(((rate - floor) * len(doubts) - capped * (1 - floor)) / np.cumsum(doubts))
    guided = np.minimum(1.0, floor + scale * _doubt(predictions, expected))
    return np.where(np.isnan(predictions), rate, guided)


def pace(budget_left: float, day_left: float, demand: float, usual: float | None = None) -> float:
    """The factor on the rate that makes a budget last the day, from the shares left of both.

    It is 1 until spending is well ahead of the clock, then falls steeply but smoothly, and settles
    where money and time run out together. Given the `usual` factor of a day that used up its
    budget, it starts from that instead. `demand` is the share of the budget that the runs in hand
    would cost at the full rate: they get one factor, which allows for their own cost.
    """
    on_schedule = _UNHURRIED**-_STEEPNESS if usual is None else usual

    def after_paying(factor: float) -> float:
        ahead = max(budget_left - factor * demand, 0.0) / day_left
        return on_schedule * ahead**_STEEPNESS

    if after_paying(1.0) >= 1:
        return 1.0
    from scipy.optimize import brentq  # Slow to import, and most days never get here.

    factor = float(brentq(lambda factor: after_paying(factor) - factor, 0, 1))
    return factor if factor >= 1e-4 else 0.0  # One verdict cannot speak for that many runs.


def _doubt(predictions: Floats, expected: float | None) -> Floats:
    offset = 0 if expected is None else predictions - expected
    return np.sqrt(np.maximum(predictions * (1 - predictions) + offset**2, 1e-12))


def _logistic(features: Floats, outcomes: Floats, penalty: float) -> Floats:
    """Intercept and slope by Newton's method, with a ridge penalty on the slope."""
    design = np.column_stack([np.ones(len(features)), features])
    ridge = np.diag([1e-6, penalty])
    fit = np.array([np.log(outcomes.mean() / (1 - outcomes.mean())), 0.0])
    for _ in range(50):
        chances = expit(design @ fit)
        curvature = (design.T * (chances * (1 - chances))) @ design + ridge
        step = np.linalg.solve(curvature, design.T @ (outcomes - chances) - ridge @ fit)
        fit += step / max(1.0, np.abs(step).max())  # A full step can overshoot on rare failures.
        if np.abs(step).max() < 1e-4:
            break
    return fit
