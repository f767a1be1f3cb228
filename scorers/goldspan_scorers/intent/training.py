"""Fitting the classifier, and calibrating it on training rows that it has not seen."""

import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from goldspan_scorers.intent.model import Classifier, ConfidenceCalibration
from goldspan_text.tfidf import Floats, Tfidf
from goldspan_text.turns import frame_words

Labels = NDArray[np.intp]  # Positions among the intents; one past the last is out of scope.

_FOLDS = 8
_ENOUGH_HELD_OUT = 1500  # Rows that pin three coefficients down; further folds only cost time.
_NEGLIGIBLE_WEIGHT = 0.002
_EMPTY_IMPORTANCE = 20
_FEW_ROWS = 1000
# What a few dozen rows cannot settle is taken from here; thousands of rows overrule it.
_PRIOR = np.array([0.0, 1.5, 4.5])
_PRIOR_SPREAD = np.array([0.5, 1.0, 1.0])
_IN_SCOPE_GIVEN_UP = 0.05
_FLOOR_LIMITS = (-0.7, -0.3)


@dataclass(frozen=True)
class HeldOut:
    """Training rows, as ranked by classifiers that were trained without them."""

    rows: Labels
    best: Labels
    evidence: Floats


def fit(texts: list[list[str]], embeddings: Floats, labels: Labels, intents: int) -> Classifier:
    """One support vector machine for each intent, against all other rows."""
    tfidf = Tfidf.fit(texts)
    blanks = _blanks(texts)
    dense = sparse.csr_matrix(np.pad(embeddings, ((0, len(blanks)), (0, 0))))
    features = sparse.hstack([tfidf.vectors(texts + blanks), dense], format="csr", dtype=np.float64)
    sizes = np.bincount(labels)
    # Rare intents count for more, but not so much that one odd row outweighs a hundred.
    importance = np.clip(np.sqrt(sizes.max() / sizes[labels]), 1, 5)
    importance = np.concatenate([importance, [_EMPTY_IMPORTANCE], np.ones(len(blanks) - 1)])
    columns = []
    bias = np.full(intents + 1, -1, dtype=np.float32)
    for intent in range(intents + 1):
        weights = np.zeros(features.shape[1], dtype=np.float32)
        if intent in labels:
            machine = LinearSVC(dual=True, tol=0.01, random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                machine.fit(features, np.pad(labels == intent, (0, len(blanks))), importance)
            weights[:], bias[intent] = machine.coef_[0], machine.intercept_[0]
        columns.append(sparse.csr_matrix(weights * (abs(weights) > _NEGLIGIBLE_WEIGHT)))
    table = sparse.vstack(columns).T.tocsr()
    terms = len(tfidf.terms)
    return Classifier(tfidf, table[:terms], table[terms:].toarray(), bias)


def hold_out(texts: list[list[str]], embeddings: Floats, labels: Labels, intents: int) -> HeldOut:
    """Cross-validation, which stops once it has enough rows."""
    found = HeldOut(labels[:0], labels[:0], np.empty((0, len(_PRIOR))))
    for kept, held in _folds(texts, labels):
        classifier = fit([texts[row] for row in kept], embeddings[kept], labels[kept], intents)
        best, evidence = classifier.rank([texts[row] for row in held], embeddings[held])
        found = HeldOut(
            np.append(found.rows, held),
            np.append(found.best, best),
            np.vstack([found.evidence, evidence]),
        )
        if len(found.rows) >= _ENOUGH_HELD_OUT:
            break
    return found


def calibrate(held: HeldOut, labels: Labels, intents: int) -> ConfidenceCalibration:
    truth = labels[held.rows]
    scores = held.evidence[truth < intents, 1]
    floor = np.quantile(scores, _IN_SCOPE_GIVEN_UP) if len(scores) else -1
    coefficients = _coefficients(held.evidence, held.best == truth)
    return ConfidenceCalibration(coefficients, float(np.clip(floor, *_FLOOR_LIMITS)))


def _blanks(texts: list[list[str]]) -> list[list[str]]:
    """Texts that belong to no intent: the empty one, and those of a small set without their topic.

    The first makes a text with nothing familiar in it score -1 everywhere, and not best for the
    largest intent. The others teach what only a large set shows: that "can you" decides nothing.
    """
    frames = {tuple(frame_words(text)) for text in texts} if len(texts) < _FEW_ROWS else set()
    return [[], *map(list, sorted(frames - {(), *map(tuple, texts)}))]


def _folds(texts: list[list[str]], labels: Labels) -> Iterator[tuple[Labels, Labels]]:
    """Rows to train on and rows to hold out. Copies of a text stay together."""
    keys = np.array([zlib.crc32(" ".join(text).encode()) for text in texts])
    _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    # Dealt out intent by intent, so that each fold holds its share of the rare ones.
    folds = (np.argsort(np.argsort(labels[first], kind="stable")) % _FOLDS)[copy_of]
    for fold in range(_FOLDS):
        kept = np.flatnonzero(folds != fold)
        # An intent's only row says nothing of how well the finished model knows that intent.
        held = np.flatnonzero((folds == fold) & np.isin(labels, labels[kept]))
        if len(held):
            yield kept, held


def _coefficients(evidence: Floats, right: Floats) -> tuple[float, ...]:
    """Logistic regression with a prior. More evidence never means less confidence."""

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        odds = evidence @ coefficients
        away = (coefficients - _PRIOR) / _PRIOR_SPREAD
        value = (np.logaddexp(0, odds) - right * odds).sum() + away @ away / 2
        return value, evidence.T @ (special.expit(odds) - right) + away / _PRIOR_SPREAD

    found = optimize.minimize(loss, _PRIOR, jac=True, bounds=[(None, None), (0, None), (0, None)])
    return tuple(found.x.tolist())
