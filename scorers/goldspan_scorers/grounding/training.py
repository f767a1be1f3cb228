"""Refits the model to labelled rows, and measures the new one on rows that it did not see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from goldspan_scorers.grounding.comparison import compare
from goldspan_scorers.grounding.features import Floats
from goldspan_scorers.grounding.model import SIGNS, Model, answer_features, logistic
from goldspan_scorers.grounding.sources import sources_of
from goldspan_scorers.offline.labelled import Labelled
from goldspan_scorers.score import Score
from goldspan_traces import InputError

Flags = NDArray[np.bool_]

FOLDS = 5
_FEWEST_OF_A_LABEL = 10
_PRIOR_ROWS = 4  # How hard each weight is pulled to the old one, in rows' worth of loss.
_AUROC_SLACK = 0.01


@dataclass(frozen=True)
class Quality:
    auroc: float
    balanced_accuracy: float
    log_loss: float


@dataclass(frozen=True)
class Refit:
    model: Model  # Fitted to all the rows.
    rows: int
    skipped: int  # With no label, or nothing to judge.
    before: Quality
    after: Quality  # Each row as predicted by a model that did not see its source.
    wins: bool


def refit(base: Model, rows: Sequence[Labelled]) -> Refit:
    """A row's `probability`, if it has one, is its chance of having been sampled."""
    used, vectors = [], []
    for row in rows:
        if row.passed is not None and not isinstance(found := compare(row.run), Score):
            used.append(row)
            vectors.append(answer_features(found, base.word_risks(found.words)))
    features = np.array(vectors)
    failed = np.array([not row.passed for row in used], dtype=bool)
    weights = np.array([1 / _probability(row) for row in used])
    keys = [row.source_id or "\n".join(sources_of(row.run)) for row in used]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    sources = np.array([numbers[key] for key in keys], dtype=int)
    _check_enough(failed, sources, len(rows))

    def fit(part: NDArray[np.intp]) -> Model:
        pull = _PRIOR_ROWS / len(part)
        answer = fit_answer(features[part], failed[part], weights[part], base.answer, pull)
        return replace(base, answer=answer)

    old, new = np.array([base.grounded(row) for row in features]), np.zeros(len(used))
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    for seen, held_out in folds.split(features, failed, sources):
        new[held_out] = list(map(fit(seen).grounded, features[held_out]))
    before, after = quality(old, failed, weights), quality(new, failed, weights)
    # The gain must be more than its standard error, with each source counted as one draw.
    gains = np.bincount(sources, weights * (_losses(old, failed) - _losses(new, failed)))
    is_clear = gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains))
    wins = bool(is_clear and after.auroc >= before.auroc - _AUROC_SLACK)
    return Refit(fit(np.arange(len(used))), len(used), len(rows) - len(used), before, after, wins)


def fit_answer(
    features: Floats, failed: Flags, weights: Floats, prior: Floats, pull: float
) -> Floats:
    """A logistic regression drawn towards `prior`. No sign of trouble can count as good."""
    design = np.column_stack([features, np.ones(len(features))])
    shares = weights / weights.sum()
    pulls = np.append(np.full(features.shape[1], pull), pull / 100)

    def loss(fitted: Floats) -> tuple[float, Floats]:
        logits, moved = design @ fitted, fitted - prior
        value = shares @ (np.logaddexp(0, logits) - failed * logits) + pulls @ moved**2
        return value, design.T @ (shares * (logistic(logits) - failed)) + 2 * pulls * moved

    bounds = [(0 if at < len(SIGNS) else None, None) for at in range(len(prior))]
    return np.asarray(minimize(loss, prior, jac=True, bounds=bounds).x)


def quality(grounded: Floats, failed: Flags, weights: Floats) -> Quality:
    right = (grounded < 0.5) == failed
    recalls = [np.average(right[part], weights=weights[part]) for part in (failed, ~failed)]
    return Quality(
        auroc=float(roc_auc_score(failed, -grounded, sample_weight=weights)),
        balanced_accuracy=float(np.mean(recalls)),
        log_loss=float(np.average(_losses(grounded, failed), weights=weights)),
    )


def _losses(grounded: Floats, failed: Flags) -> Floats:
    return np.asarray(-np.log(np.where(failed, 1 - grounded, grounded).clip(1e-6)))


def _probability(row: Labelled) -> float:
    given = row.values.get("probability")
    try:
        probability = 1.0 if given in (None, "") else float(given)
    except (TypeError, ValueError):
        probability = math.nan
    if not 1e-9 < probability <= 1:
        raise InputError(
            f"Row {row.id} has a 'probability' of {str(given)[:40]!r}. "
            "It is the chance that the row was sampled, so it must be over 0 and at most 1."
        )
    return probability


def _check_enough(failed: Flags, sources: NDArray[np.intp], total: int) -> None:
    bad, good, distinct = int(failed.sum()), int((~failed).sum()), len(set(sources.tolist()))
    if min(bad, good) < _FEWEST_OF_A_LABEL or distinct < FOLDS:
        raise InputError(
            f"Training needs {_FEWEST_OF_A_LABEL} grounded and {_FEWEST_OF_A_LABEL} hallucinated "
            f"rows from {FOLDS} or more sources, each with a context, a claim and a "
            f"'hallucinated' label. Of {total} rows there are {good} and {bad}, from {distinct}."
        )
