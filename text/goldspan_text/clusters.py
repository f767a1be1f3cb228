"""Grouping requests by topic, to show what the traffic that no golden case covers is about."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from goldspan_text.segmentation import segment
from goldspan_text.tfidf import Tfidf
from goldspan_text.tokens import NUMBER
from goldspan_text.turns import stem, topic_words, wording

MAX_TEXTS = 3000  # Comparing all pairs is quadratic, so more than this are sampled.
_SIMILARITY = 0.12  # The least mean similarity between two groups that are joined.
_SMOOTHING = 5
_TERMS = 4
_EXAMPLES = 3


@dataclass(frozen=True)
class Cluster:
    share: float  # Of all the texts given.
    terms: tuple[str, ...]  # The most telling first.
    members: tuple[int, ...]  # Positions among the texts, the most typical first.
    examples: tuple[int, ...]  # The first few members that differ in wording.


def cluster_texts(texts: Sequence[str], max_texts: int = MAX_TEXTS) -> list[Cluster]:
    """Groups of similar texts, the largest first. A text like no other is a group of its own.

    Of more than `max_texts`, a seeded sample is grouped: shares are then estimates, and only
    sampled texts are members.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:max_texts])
    topics = segment([topic_words(wording(texts[position])) for position in sample])
    stems = [[stem(word) for word in topic] for topic in topics]
    # Weighed by distinct wording, or a flood of one request would make its own words worthless.
    distinct = list(dict.fromkeys(map(tuple, stems)))
    vectors = Tfidf.fit(distinct, smoothing=_SMOOTHING).vectors(stems)
    everywhere = Counter(word for text in stems for word in set(text))
    clusters = []
    for rows in _groups(vectors):
        group = vectors[rows]
        typicality = np.asarray((group @ group.T).sum(axis=1)).ravel()
        ranked = rows[np.argsort(-typicality, kind="stable")]
        wordings: dict[tuple[str, ...], int] = {}
        for row in ranked:
            wordings.setdefault(tuple(stems[row]), int(sample[row]))
        clusters.append(
            Cluster(
                share=len(rows) / len(sample),
                terms=_key_terms([topics[row] for row in ranked], everywhere),
                members=tuple(sample[ranked].tolist()),
                examples=tuple(wordings.values())[:_EXAMPLES],
            )
        )
    return sorted(clusters, key=lambda cluster: (-cluster.share, min(cluster.members)))


def _groups(vectors: sparse.csr_matrix) -> list[NDArray[np.intp]]:
    # Imported late: they would slow the start of every command that can score.
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    count = vectors.shape[0]
    if count < 2:
        return [np.arange(count)] if count else []
    distances = np.maximum(1 - squareform((vectors @ vectors.T).toarray(), checks=False), 0)
    labels = hierarchy.fcluster(hierarchy.average(distances), 1 - _SIMILARITY, "distance")
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _key_terms(topics: list[list[str]], everywhere: Counter[str]) -> tuple[str, ...]:
    """Words that are common in the group and, as far as may be, rare outside it."""
    spellings = {stem(word): word for topic in reversed(topics) for word in topic}
    inside = Counter(word for topic in topics for word in dict.fromkeys(map(stem, topic)))
    common = [word for word in inside if NUMBER not in word and inside[word] >= len(topics) / 5]
    common.sort(key=lambda word: -inside[word] * (inside[word] / everywhere[word]) ** 0.5)
    return tuple(spellings[word] for word in common[:_TERMS])
