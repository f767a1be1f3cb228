"""How right a router is, and how much of the traffic it can take off the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from goldspan_scorers.intent.router import OUT_OF_SCOPE_CONFIDENCE, Prediction
from goldspan_stats.intervals import wilson
from goldspan_text.intent_names import OUT_OF_SCOPE, intent_key
from goldspan_text.tfidf import Floats
from goldspan_traces import InputError

BASELINE = "TF-IDF(100) with naive Bayes"
_THRESHOLDS = [step / 100 for step in range(100)]
_BINS = 10
_CONFUSIONS = 5

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Point:
    """The router answers where its confidence reaches `threshold`, and a model does the rest.

    All rows count, and an out-of-scope row that the router answers is a wrong answer.
    """

    threshold: float
    coverage: float  # The share of rows that need no model.
    accuracy: float | None  # On those rows.
    low: float  # The accuracy's 95% interval.
    high: float
    cost_per_1000_usd: float  # Of the model calls that are left, for 1,000 queries.


@dataclass(frozen=True)
class Detection:
    """How well out-of-scope rows are told from the others."""

    rows: int
    recall: float | None
    false_alarms: float | None  # The share of in-scope rows that are called out of scope.
    auroc: float | None  # Of the confidence.


@dataclass(frozen=True)
class Confusion:
    intent: str
    predicted: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class RouterEvaluation:
    rows: int
    accuracy: float | None  # In-scope rows only: the likeliest intent is right, however unsure.
    low: float  # Its 95% interval.
    high: float
    accuracy_with_oos: float | None  # All rows, with "oos" as one more label to get right.
    calibration_error: float | None  # The mean gap between confidence and accuracy, in ten bins.
    out_of_scope: Detection
    confusions: tuple[Confusion, ...]  # The commonest.
    wanted_accuracy: float
    recommended: Point | None  # The most coverage at that accuracy, refusing what is out of scope.
    curve: tuple[Point, ...]


def evaluate(
    predictions: Sequence[Prediction],
    intents: Sequence[str],
    *,
    wanted_accuracy: float,
    call_cost_usd: float,
) -> RouterEvaluation:
    pairs = list(zip(predictions, map(intent_key, intents), strict=True))
    inside = np.array([intent != OUT_OF_SCOPE for _, intent in pairs], dtype=bool)
    right = np.array([intent_key(p.intent) == intent for p, intent in pairs], dtype=bool) & inside
    flagged = np.array([p.out_of_scope for p in predictions], dtype=bool)
    confidence = np.array([p.confidence for p in predictions])
    curve = tuple(
        _point(threshold, right[confidence >= threshold], len(pairs), call_cost_usd)
        for threshold in (_THRESHOLDS if pairs else ())
    )
    safe = (p for p in curve if p.threshold > OUT_OF_SCOPE_CONFIDENCE)
    good = [p for p in safe if p.accuracy is not None and p.accuracy >= wanted_accuracy]
    mistakes = Counter(
        (intent, p.intent)
        for intent, p, wrong in zip(intents, predictions, inside & ~right, strict=True)
        if wrong
    )
    low, high = wilson(int(right.sum()), int(inside.sum()))
    return RouterEvaluation(
        rows=len(pairs),
        accuracy=_mean(right[inside]),
        low=low,
        high=high,
        accuracy_with_oos=_mean(np.where(flagged, ~inside, right)),
        calibration_error=_calibration_error(confidence, right),
        out_of_scope=_detection(inside, flagged, confidence),
        confusions=tuple(Confusion(*pair, n) for pair, n in mistakes.most_common(_CONFUSIONS)),
        wanted_accuracy=wanted_accuracy,
        # Of thresholds that answer the same rows the highest, since the lower ones are untested.
        recommended=max(good, key=lambda point: (point.coverage, point.threshold), default=None),
        curve=curve,
    )


def _point(threshold: float, right: Flags, rows: int, call_cost_usd: float) -> Point:
    coverage = len(right) / rows
    low, high = wilson(int(right.sum()), len(right))
    cost = round(1000 * call_cost_usd * (1 - coverage), 6)
    return Point(threshold, coverage, _mean(right), low, high, cost)


def _detection(inside: Flags, flagged: Flags, confidence: Floats) -> Detection:
    both = inside.any() and not inside.all()
    return Detection(
        rows=int((~inside).sum()),
        recall=_mean(flagged[~inside]),
        false_alarms=_mean(flagged[inside]),
        auroc=float(roc_auc_score(inside, confidence)) if both else None,
    )


def _calibration_error(confidence: Floats, right: Flags) -> float | None:
    if not len(right):
        return None
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None


def predict_baseline(
    training_texts: Sequence[str], intents: Sequence[str], texts: Sequence[str]
) -> list[Prediction]:
    """The predictions of the usual first attempt at a classifier, as the mark to beat."""
    model = make_pipeline(TfidfVectorizer(max_features=100), MultinomialNB())
    try:
        model.fit(training_texts, [intent_key(intent) for intent in intents])
    except ValueError as error:
        raise InputError(f"{BASELINE} cannot be trained: {error}") from error
    chances = model.predict_proba(texts)
    best = map(str, model.classes_[chances.argmax(axis=1)])
    return [
        Prediction(intent, float(confidence), intent == OUT_OF_SCOPE)
        for intent, confidence in zip(best, chances.max(axis=1), strict=True)
    ]
