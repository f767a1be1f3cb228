"""Finding the golden case that asks for the same thing as a production conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from goldspan_scorers.case import Case
from goldspan_scorers.tfidf import NUMBER, Tfidf, words
from goldspan_scorers.turns import COURTESY, GRAMMAR, is_request, request_words, user_turns
from goldspan_traces import InputError, Run

DEFAULT_THRESHOLD = 0.7
_BATCH = 256
_NOISE = COURTESY | GRAMMAR | {NUMBER, "id"}


@dataclass(frozen=True)
class Match:
    case: Case
    similarity: float  # From 0 to 1, which is the same request in the same words.


def request_of(run: Run) -> str | None:
    """The first thing that the user asked for in the run's conversation, if anything."""
    return next(filter(is_request, user_turns(run)), None)


def topic_words(text: str) -> list[str]:
    """The words that say what a text asks for: no ids, amounts, courtesies or bare grammar."""
    return [word for word in request_words(text) if word not in _NOISE] or words(text)


class CaseIndex:
    """Golden cases, searchable by their input. Safe to share between threads."""

    def __init__(self, cases: Iterable[Case], threshold: float = DEFAULT_THRESHOLD) -> None:
        if not 0 <= threshold <= 1:
            raise InputError(f"the matching threshold must be from 0 to 1, not {threshold}")
        self._cases = tuple(cases)
        self._threshold = threshold
        inputs = [topic_words(case.input) for case in self._cases]
        self._tfidf = Tfidf.fit(inputs, smoothing=5)
        self._vectors = self._tfidf.vectors(inputs).T.tocsr()

    def nearest(self, texts: Sequence[str]) -> list[Match | None]:
        """For each text its most similar case, or None if none reaches the threshold."""
        if not self._cases:
            return [None] * len(texts)
        matches: list[Match | None] = []
        for at in range(0, len(texts), _BATCH):
            vectors = self._tfidf.vectors([topic_words(text) for text in texts[at : at + _BATCH]])
            for row in (vectors @ self._vectors).toarray():
                best = row.argmax()
                similarity = round(float(row[best]), 4)
                close = similarity > 0 and similarity >= self._threshold
                matches.append(Match(self._cases[best], similarity) if close else None)
        return matches
