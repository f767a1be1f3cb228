"""Finding the golden case that asks for the same thing as a production conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy import sparse

from goldspan_scorers.cases.case import Case
from goldspan_text.tfidf import Floats, Tfidf
from goldspan_text.turns import is_request, stem, topic_words, user_turns, wording
from goldspan_traces import InputError, Run

DEFAULT_THRESHOLD = 0.79  # Chosen by benchmarks/matching.py.
_SMOOTHING = 5  # Three cases cannot say which words are common.
_BATCH = 256


@dataclass(frozen=True)
class Match:
    case: Case
    similarity: float  # From 0 to 1, which is the same request in the same words.


def request_of(run: Run) -> str | None:
    """The first thing that the user asked for in the run's conversation, if anything."""
    return next(filter(is_request, user_turns(run)), None)


class CaseIndex:
    """Golden cases, searchable by their input. Safe to share between threads."""

    def __init__(self, cases: Iterable[Case], threshold: float = DEFAULT_THRESHOLD) -> None:
        if not 0 <= threshold <= 1:
            raise InputError(f"The matching threshold must be from 0 to 1, not {threshold}.")
        self._cases = tuple(cases)
        self._threshold = threshold
        # Cases may differ in an id alone, such as a known order and an unknown one.
        self._by_input = {_plain(case.input): case for case in reversed(self._cases)}
        topics, wordings = _views([case.input for case in self._cases])
        self._topics = Tfidf.fit(topics, smoothing=_SMOOTHING)
        self._wordings = Tfidf.fit(wordings, smoothing=_SMOOTHING, pairs=False)
        self._columns = self._vectors(topics, wordings).T.tocsr() / 2

    def nearest(self, texts: Sequence[str]) -> list[Match | None]:
        """For each text its most similar case, or None if none reaches the threshold."""
        if not self._cases:
            return [None] * len(texts)
        matches: list[Match | None] = []
        for at in range(0, len(texts), _BATCH):
            batch = texts[at : at + _BATCH]
            similarities = (self._vectors(*_views(batch)) @ self._columns).toarray()
            matches += map(self._best, batch, similarities)
        return matches

    def _vectors(self, topics: list[list[str]], wordings: list[list[str]]) -> sparse.csr_matrix:
        halves = [self._topics.vectors(topics), self._wordings.vectors(wordings)]
        return sparse.hstack(halves, format="csr")

    def _best(self, text: str, similarities: Floats) -> Match | None:
        if same := self._by_input.get(_plain(text)):
            return Match(same, 1.0)
        best = similarities.argmax()
        similarity = round(float(similarities[best]), 4)
        close = similarity > 0 and similarity >= self._threshold
        return Match(self._cases[best], similarity) if close else None


def _views(texts: Sequence[str]) -> tuple[list[list[str]], list[list[str]]]:
    """Each text's topic and its whole wording, which count for half of a similarity each.

    By topic alone, "call me Bob" is "call Bob for me". By wording alone, "I'd like a refund" is far
    from "please refund this".
    """
    said = [wording(text) for text in texts]
    return (
        [[stem(word) for word in topic_words(text)] for text in said],
        [[stem(word) for word in text] for text in said],
    )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")
