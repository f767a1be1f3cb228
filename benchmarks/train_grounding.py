"""Rebuilds the grounding classifier's shipped weights, from train parts only.

OMP_NUM_THREADS=1 python benchmarks/train_grounding.py DATA [--out FILE]
"""

import argparse
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from grounding_data import Example, airline_turns, read_set
from scipy.optimize import brentq
from simulated_support import simulated_examples
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from goldspan_scorers.grounding.comparison import EvidenceComparison, compare
from goldspan_scorers.grounding.model import (
    ANSWER_FEATURES,
    SHIPPED,
    SIGNS,
    Model,
    answer_features,
    logistic,
)
from goldspan_scorers.grounding.text import normalise, words
from goldspan_scorers.grounding.training import fit_answer

PUBLIC = ("ragtruth", "d2t", "begin", "summedits", "halueval")
# The weight of each word, in the sets that mark what is unsupported.
WORD_WEIGHTS = {"ragtruth": 1, "d2t": 2.5, "simulated": 1.5, "airline": 1.2}
# The weight of each whole set. Those with planted or model-made errors count for little.
SET_WEIGHTS = {"ragtruth": 2, "d2t": 0.7, "begin": 0.7, "summedits": 0.15, "halueval": 0.15}
SET_WEIGHTS |= {"simulated": 1, "airline": 0.6}

Compared = list[tuple[Example, EvidenceComparison]]


def training_sets(data: Path) -> dict[str, Compared]:
    sets = {name: read_set(data, name, "train") for name in PUBLIC}
    sets["simulated"] = simulated_examples(2000)
    turns = airline_turns(data, "train")
    sets["airline"] = [Example(run=run, grounded=True, spans=()) for run in turns]
    compared = {name: compare_all(examples) for name, examples in sets.items()}
    # The airline turns have no labels: those with no wrong figure are taken to be grounded.
    compared["airline"] = [
        pair for pair in compared["airline"] if not any(f.wrong for f in pair[1].findings)
    ]
    return compared


def compare_all(examples: list[Example]) -> Compared:
    pairs = ((example, compare(example.run)) for example in examples)
    return [(example, found) for example, found in pairs if isinstance(found, EvidenceComparison)]


def fit(sets: Mapping[str, Compared]) -> Model:
    model = fit_words(sets)
    rows = [(name, *pair) for name in sets for pair in sets[name]]
    features = np.array([answer_features(c, model.word_risks(c.words)) for _, _, c in rows])
    failed = np.array([not example.grounded for _, example, _ in rows])
    weights = np.array([SET_WEIGHTS[name] / len(sets[name]) for name, _, _ in rows])
    # Each set gets an intercept of its own while the slopes are fitted. Otherwise they would learn
    # to tell the sets apart, whose shares of failures differ, and not to rank the rows of one.
    in_set = 10.0 * np.array([[name == each for each in sets] for name, _, _ in rows])
    ranking, one_line = features[:, : len(SIGNS) - 1], features[:, len(SIGNS) - 1]
    # Plain overlap transfers better than its weight in a free fit would say.
    prior = np.array([0.5 * (name == "novel_words") for name in (*SIGNS[:-1], *sets, "bias")])
    fitted = fit_answer(np.hstack([ranking, in_set]), failed, weights, prior, pull=0.05)
    slopes = fitted[: ranking.shape[1]]

    def intercept(part: np.ndarray) -> float:
        logits = ranking[part] @ slopes
        return brentq(lambda at: weights[part] @ (logistic(logits + at) - failed[part]), -10, 10)

    # The last sign hardly varies within a set, so it is an intercept for runs of its kind.
    bias = intercept(one_line == 0)
    slopes = np.append(slopes, max(intercept(one_line == 1) - bias, 0))
    unused = np.zeros(len(ANSWER_FEATURES) - len(SIGNS))
    return replace(model, answer=np.concatenate([slopes, unused, [bias]]))


def fit_words(sets: Mapping[str, Compared]) -> Model:
    rows = [(name, *pair) for name in WORD_WEIGHTS for pair in sets.get(name, [])]
    features = np.vstack([found.words for _, _, found in rows], dtype=np.float32)
    labels = [label for _, example, found in rows for label in word_labels(example, found)]
    weights = np.concatenate([np.full(len(c.words), WORD_WEIGHTS[name]) for name, _, c in rows])
    options = {"alpha": 0.003, "batch_size": 1024, "learning_rate_init": 0.005, "max_iter": 12}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Stopped early.
        networks = [
            MLPClassifier((16,), random_state=seed, **options).fit(features, labels, weights)
            for seed in range(6)
        ]
    # Side by side they make one wider network, whose logit is the mean of theirs.
    hidden = np.hstack([np.vstack([net.coefs_[0], net.intercepts_[0]]) for net in networks])
    bias = sum(net.intercepts_[1] for net in networks)
    output = np.append([net.coefs_[1] for net in networks], bias) / len(networks)
    return Model(hidden, output, np.zeros(0))


def word_labels(example: Example, found: EvidenceComparison) -> list[bool]:
    """For each word that is compared, whether it lies in a marked span."""
    labels, answer = [], example.run.output or ""
    for finding in found.findings:
        claim = finding.claim
        sentence = answer[claim.start : claim.end]
        marked = [
            [len(words(normalise(sentence[: max(0, edge - claim.start)]))) for edge in span]
            for span in example.spans or ()
        ]
        labels += [any(start <= at < end for start, end in marked) for at in finding.positions]
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds grounding/ and trajectories/")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    options = parser.parse_args()
    model = fit(training_sets(options.data))
    model.save(options.out)
    print(f"Wrote {options.out}:", dict(zip(SIGNS, model.answer.round(2).tolist(), strict=False)))


if __name__ == "__main__":
    main()
