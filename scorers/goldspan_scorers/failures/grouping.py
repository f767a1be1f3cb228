"""Gives each failure the id of its mode, and keeps the number of modes bounded.

A mode's id is the fingerprint of its first failure. Free text joins the mode whose first text is
most like it, so an id never changes once it has been given.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

from goldspan_scorers.failures.failure import Failure, FailureKind
from goldspan_text.templates import PLACEHOLDER
from goldspan_text.tokens import words
from goldspan_text.turns import stem, topic_words

MAX_MODES = 1000
OTHER_SUFFIX = " (other)"  # Of the label of a mode that takes what has no room.
# A label's first modes are made at once. Later ones must recur first, so that one-off texts do
# not use up the room.
_AT_ONCE, _AT_ONCE_FREE_TEXT, _PER_LABEL = 60, 25, 150
_RECURRENCES = 3
_CANDIDATES = 500  # For each kind.
_SIMILARITY = 0.5
_COMMON = frozenset(
    (
        *("the", "a", "an", "is", "are", "was", "were", "be", "been", "it", "its", "this", "that"),
        *("of", "to", "in", "on", "at", "for", "and", "or", "with", "as", "by", "will", "has"),
        *("have", "had", "you", "your", "i", "my", "me", "we", "our", "agent", "assistant", "bot"),
        *("answer", "response", "reply", "user", "customer", "very", "really", "too", "so", "way"),
    )
)


@dataclass
class _Mode:
    id: str
    label: str
    terms: frozenset[int]  # Hashes, so that no erased text stays in memory.
    seen: int = 0


class ModeIndex:
    """The modes that are known. It is not safe to share among threads."""

    def __init__(self, known: Iterable[tuple[str, Failure]] = (), limit: int = MAX_MODES) -> None:
        """`known` holds each mode's id with its first failure."""
        self._limit = limit - len(get_args(FailureKind))  # Each kind may need its "(other)".
        self._labels: dict[str, str] = {}  # By id.
        self._sizes: Counter[str] = Counter()
        self._modes: dict[str, list[_Mode]] = defaultdict(list)  # By kind, as are the candidates.
        self._candidates: dict[str, list[_Mode]] = defaultdict(list)
        for mode_id, failure in known:
            self.add(mode_id, failure)

    def add(self, mode_id: str, failure: Failure) -> None:
        if mode_id not in self._labels:
            self._add(failure.kind, _Mode(mode_id, failure.label, _terms(failure.text)))

    def knows(self, failure: Failure) -> bool:
        return self._find(failure) is not None

    def assign(self, failure: Failure) -> tuple[str, Failure]:
        """Returns the mode's id, and the failure under that mode's label."""
        mode_id = self._find(failure) or self._admit(failure)
        if mode_id:
            return mode_id, replace(failure, label=self._labels[mode_id])
        other = replace(failure, label=failure.label + OTHER_SUFFIX, text="")
        if other.fingerprint not in self._labels and len(self._labels) >= self._limit:
            label = failure.kind.replace("_", " ").capitalize() + OTHER_SUFFIX
            other = replace(other, label=label, tool=None)
        self.add(other.fingerprint, other)
        return other.fingerprint, other

    def _find(self, failure: Failure) -> str | None:
        if (fingerprint := failure.fingerprint) in self._labels:
            return fingerprint
        nearest = _nearest(failure, self._modes[failure.kind]) if failure.free_text else None
        return nearest.id if nearest else None

    def _admit(self, failure: Failure) -> str | None:
        size, total = self._sizes[failure.label], len(self._labels)
        if size >= _PER_LABEL or total >= self._limit:
            return None
        mode = _Mode(failure.fingerprint, failure.label, _terms(failure.text))
        at_once = _AT_ONCE_FREE_TEXT if failure.free_text else _AT_ONCE
        if size >= at_once or total >= self._limit // 2:
            waiting = self._candidates[failure.kind]
            earlier = next((each for each in waiting if each.id == mode.id), None)
            if earlier := earlier or (_nearest(failure, waiting) if failure.free_text else None):
                waiting.remove(earlier)
                mode.seen = earlier.seen
            mode.seen += 1
            if mode.seen < _RECURRENCES:
                waiting[:] = [*waiting[1 - _CANDIDATES :], mode]
                return None
        self._add(failure.kind, mode)
        return mode.id

    def _add(self, kind: str, mode: _Mode) -> None:
        self._labels[mode.id] = mode.label
        self._sizes[mode.label] += 1
        if mode.terms:
            self._modes[kind].append(mode)


def _nearest(failure: Failure, modes: Iterable[_Mode]) -> _Mode | None:
    """The most similar by the cosine of their sets of words, and of equals the oldest."""
    terms, best, highest = _terms(failure.text), None, _SIMILARITY - 1e-9
    for mode in modes:
        if (mode.label == failure.label or failure.label_is_guessed) and (
            shared := len(terms & mode.terms)
        ):
            # One shared word is enough only where it is all that one of the texts says.
            if shared == 1 and min(len(terms), len(mode.terms)) > 1:
                continue
            if (similarity := shared / (len(terms) * len(mode.terms)) ** 0.5) > highest:
                best, highest = mode, similarity
    return best


def _terms(text: str) -> frozenset[int]:
    said = [word for word in words(PLACEHOLDER.sub(" ", text)) if word not in _COMMON]
    terms = []
    for word in topic_words(said):
        if len(word) > 2 and word[0] >= "\u3040":  # These scripts put no space between words.
            terms += [word[at : at + 2] for at in range(len(word) - 1)]
        else:
            terms.append(stem(word))
    return frozenset(zlib.crc32(term.encode(errors="replace")) for term in terms)
