"""Compares a short text with a growing group of texts, by the cosine of their words."""

import math
import zlib
from collections import Counter
from typing import Generic, TypeVar

from goldspan_text.templates import PLACEHOLDER
from goldspan_text.tokens import words
from goldspan_text.turns import stem, topic_words

Terms = dict[int, float]  # Weights by a word's hash, so that no erased text stays in memory.
_Key = TypeVar("_Key")

_COMMON = frozenset(
    """the a an is are was were be been it its this that of to in on at for and or with as by will
    has have had you your i my me we our they them their from but than then agent assistant bot
    chatbot answer answers answered response reply user customer very really too so way totally
    completely again still""".split()  # noqa: SIM905
)
# Complaints about anything have these, so they count for little.
_VAGUE = frozenset(
    """not wrong bad problem issue all never always keep keeps kept gave give gives said say says
    told asked ask made make why when where who much many more out up off after before other
    someone something anything please time""".split()  # noqa: SIM905
)
_VAGUE_WEIGHT = 0.4
_SAME_MEANING = {
    word: group.split()[0]
    for group in (
        "not no dont doesnt didnt isnt wasnt arent cant cannot couldnt wont wouldnt hasnt havent",
        "wrong incorrect incorrectly inaccurate false mistake mistaken",
        "bad terrible awful horrible poor useless unhelpful",
        "slow slowly sluggish forever ages",
        "rude impolite condescending disrespectful unfriendly dismissive",
        "human person representative operator",
        "invented fabricated hallucinated hallucination hallucinating",
    )
    for word in group.split()
}


def terms_of(text: str) -> Terms:
    said = [word for word in words(PLACEHOLDER.sub(" ", text)) if word not in _COMMON]
    weights: dict[str, float] = {}
    for word in topic_words([_SAME_MEANING.get(word, word) for word in said]):
        if len(word) > 2 and word[0] >= "\u3040":  # These scripts put no space between words.
            weights |= {word[at : at + 2]: 1 for at in range(len(word) - 1)}
        else:
            weights[stem(word)] = _VAGUE_WEIGHT if word in _VAGUE else 1
    return {zlib.crc32(term.encode(errors="replace")): each for term, each in weights.items()}


class Centroid:
    """The sum of some texts' terms."""

    def __init__(self) -> None:
        self.size = 0
        self._sums: Terms = {}
        self._texts: Counter[int] = Counter()  # How many have each term.
        self._length = 0.0

    def add(self, terms: Terms) -> None:
        self.size += 1
        self._texts.update(terms.keys())
        for term, weight in terms.items():
            self._sums[term] = self._sums.get(term, 0) + weight
        self._length = math.hypot(*self._sums.values())

    def unit_vector(self) -> Terms:
        return {term: weight / self._length for term, weight in self._sums.items()}

    def similarity(self, terms: Terms) -> float:
        if not (shared := terms.keys() & self._sums.keys()):
            return 0.0
        # One shared word is enough where it is all that a text says, or most of the group say it.
        is_enough = len(shared) > 1 or len(terms) == 1 or len(self._sums) == 1
        if not is_enough and self._texts[min(shared)] < max(2, self.size / 2):
            return 0.0
        product = sum(terms[term] * self._sums[term] for term in shared)
        return product / self._length / math.hypot(*terms.values())


class CentroidIndex(Generic[_Key]):
    """An inverted index, which finds the few centroids that are worth comparing with a text."""

    def __init__(self) -> None:
        self._weights: dict[int, dict[_Key, float]] = {}  # By term.

    def put(self, key: _Key, centroid: Centroid) -> None:
        """Call it again whenever the centroid has grown."""
        for term, weight in centroid.unit_vector().items():
            self._weights.setdefault(term, {})[key] = weight

    def remove(self, key: _Key, centroid: Centroid) -> None:
        for term in centroid.unit_vector():
            del self._weights[term][key]
            if not self._weights[term]:
                del self._weights[term]

    def near(self, terms: Terms, cosine: float) -> list[_Key]:
        """The keys of those with at least this cosine to the terms, give or take rounding."""
        products: dict[_Key, float] = {}
        for term, weight in terms.items():
            for key, own in self._weights.get(term, {}).items():
                products[key] = products.get(key, 0.0) + weight * own
        least = cosine * math.hypot(*terms.values()) - 1e-9
        return [key for key, product in products.items() if product > least]
