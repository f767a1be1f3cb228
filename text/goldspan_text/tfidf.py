"""Short texts as TF-IDF vectors of words, word pairs and pieces of words.

scikit-learn's vectorisers are not used, for two reasons. They drop the terms that they have not
seen, so that a text with one familiar word looks wholly familiar; and they cost several
milliseconds a call, which a router pays on every request.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Tfidf:
    terms: NDArray[np.int64]  # Hashes, sorted. Even for words and pairs, odd for pieces.
    idf: NDArray[np.float32]  # One for each term, and a last one for any unseen term.
    pairs: bool = True  # Whether the order of words counts.

    @classmethod
    def fit(
        cls, texts: Sequence[Sequence[str]], *, smoothing: float = 1, pairs: bool = True
    ) -> "Tfidf":
        """Takes each text as its words. More `smoothing` keeps the weights of few texts even."""
        terms, seen = np.unique(_count(texts, pairs)[1], return_counts=True)
        idf = 1 + np.log((len(texts) + smoothing) / (np.append(seen, 0) + smoothing))
        return cls(terms, idf.astype(np.float32), pairs)

    def vectors(self, texts: Sequence[Sequence[str]]) -> sparse.csr_matrix:
        """A row for each text: of length 1, less the share of it that is unseen terms."""
        rows, terms, counts = _count(texts, self.pairs)
        columns = np.searchsorted(self.terms, terms)
        known = columns < len(self.terms)
        known[known] = self.terms[columns[known]] == terms[known]
        weights = (1 + np.log(counts)) * self.idf[np.where(known, columns, -1)]
        halves = 2 * rows + terms % 2  # Words and pieces weigh the same, however many there are.
        weights /= np.sqrt(2 * np.bincount(halves, weights**2))[halves]
        starts = np.searchsorted(rows[known], np.arange(len(texts) + 1))
        return sparse.csr_matrix(
            (weights[known].astype(np.float32), columns[known], starts),
            shape=(len(texts), len(self.terms)),
        )


def _count(texts: Sequence[Sequence[str]], pairs: bool) -> tuple[NDArray[np.int64], ...]:
    """The row, the term and the count of each distinct term of each text."""
    hashes: list[int] = []
    sizes = []
    for text in texts:
        before = len(hashes)
        for word in text:
            hashes += _word_terms(word)
        if pairs:
            hashes += (2 * _hash(f"{first} {second}") for first, second in pairwise(text))
        sizes.append(len(hashes) - before)
    rows = np.repeat(np.arange(len(texts)), np.array(sizes, dtype=np.int64))
    keys, counts = np.unique(rows << 33 | np.array(hashes, dtype=np.int64), return_counts=True)
    return keys >> 33, keys & (1 << 33) - 1, counts


@lru_cache(maxsize=4096)
def _word_terms(word: str) -> tuple[int, ...]:
    padded = f" {word} "
    pieces = (
        padded[at : at + size] for size in range(2, 6) for at in range(len(padded) - size + 1)
    )
    return 2 * _hash(word), *(2 * _hash(piece) + 1 for piece in pieces)


def _hash(term: str) -> int:
    return zlib.crc32(term.encode())
