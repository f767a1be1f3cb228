"""Gives each failure the id of its mode, and keeps the number of modes bounded.

A mode's id is the fingerprint of its first failure. Free text joins the mode whose first wordings
are most like it, so an id never changes once it has been given.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import get_args

from goldspan_scorers.failures.failure import Failure, FailureKind, without_category
from goldspan_text.centroids import Centroid, CentroidIndex

MAX_MODES = 1000
WORDINGS = 20  # How many of a mode's first wordings stand for it.
OTHER_SUFFIX = " (other)"  # Of the label of a mode that takes what has no room.
# A label's first modes are made at once. Later ones must recur first, so that one-off texts do
# not use up the room.
_AT_ONCE, _PER_LABEL = 60, 150
_RECURRENCES = 3
_CANDIDATES = 500  # For each kind.
# An agent's claims share the words of its trade, so they must be more alike than complaints.
_SIMILARITY, _CLAIM_SIMILARITY = 0.33, 0.45


@dataclass(eq=False)
class _Mode:
    id: str
    label: str
    wordings: Centroid = field(default_factory=Centroid)
    seen: int = 0  # While it is a candidate.
    number: int = field(default_factory=count().__next__)  # The older has the lower one.


class _Similar:
    """The modes of one kind, or its candidates, indexed by their labels and wordings."""

    def __init__(self) -> None:
        self._by_label: dict[str, CentroidIndex[_Mode]] = defaultdict(CentroidIndex)

    def put(self, mode: _Mode) -> None:
        self._by_label[mode.label].put(mode, mode.wordings)

    def remove(self, mode: _Mode) -> None:
        self._by_label[mode.label].remove(mode, mode.wordings)

    def nearest(self, failure: Failure) -> _Mode | None:
        """For free text, the most similar mode that is similar enough, and of equals the oldest."""
        if not failure.free_text:
            return None
        terms, best = failure.terms, None
        highest = _CLAIM_SIMILARITY if failure.kind == "unsupported_claim" else _SIMILARITY
        near = [
            mode
            for label, index in self._by_label.items()
            if label == failure.label or failure.label_is_guessed
            for mode in index.near(terms, highest)
        ]
        for mode in sorted(near, key=lambda mode: mode.number):
            if (similarity := mode.wordings.similarity(terms)) > highest:
                best, highest = mode, similarity
        return best


class ModeIndex:
    """The modes that are known. It is not safe to share among threads."""

    def __init__(self, known: Iterable[tuple[str, Failure]] = ()) -> None:
        """`known` holds the first failures of each mode, with its id."""
        self._limit = MAX_MODES - len(get_args(FailureKind))  # Each kind may need its "(other)".
        self._by_id: dict[str, _Mode] = {}
        self._by_fingerprint: dict[str, _Mode] = {}
        self._sizes: Counter[str] = Counter()  # By label.
        self._modes: dict[str, _Similar] = defaultdict(_Similar)  # By kind, as are the next two.
        self._candidates: dict[str, _Similar] = defaultdict(_Similar)
        self._waiting: dict[str, dict[str, _Mode]] = defaultdict(dict)  # The candidates by id.
        for mode_id, failure in known:
            self.add(mode_id, failure)

    def add(self, mode_id: str, failure: Failure) -> None:
        if not (mode := self._by_id.get(mode_id)):
            mode = self._by_id[mode_id] = _Mode(mode_id, failure.label)
            self._sizes[without_category(mode.label)] += 1
        if mode.wordings.size < WORDINGS and failure.fingerprint not in self._by_fingerprint:
            self._by_fingerprint[failure.fingerprint] = mode
            mode.wordings.add(failure.terms)
            self._modes[failure.kind].put(mode)

    def knows(self, failure: Failure) -> bool:
        return self._find(failure) is not None

    def assign(self, failure: Failure) -> tuple[str, Failure]:
        """Returns the mode's id, and the failure under that mode's label."""
        if mode := self._find(failure):
            failure = failure if failure.label == mode.label else replace(failure, label=mode.label)
        elif not self._is_admitted(failure):
            failure = self._as_other(failure)
        mode_id = mode.id if mode else failure.fingerprint
        self.add(mode_id, failure)
        return mode_id, failure

    def _find(self, failure: Failure) -> _Mode | None:
        fingerprint = failure.fingerprint
        mode = self._by_id.get(fingerprint) or self._by_fingerprint.get(fingerprint)
        return mode or self._modes[failure.kind].nearest(failure)

    def _is_admitted(self, failure: Failure) -> bool:
        size, total = self._sizes[without_category(failure.label)], len(self._by_id)
        if size >= _PER_LABEL or total >= self._limit:
            return False
        if size < _AT_ONCE and total < self._limit // 2:
            return True
        waiting, similar = self._waiting[failure.kind], self._candidates[failure.kind]
        if earlier := waiting.get(failure.fingerprint) or similar.nearest(failure):
            similar.remove(waiting.pop(earlier.id))
            candidate = _Mode(earlier.id, earlier.label, earlier.wordings, earlier.seen + 1)
        else:
            candidate = _Mode(failure.fingerprint, failure.label, seen=1)
        if candidate.seen >= _RECURRENCES:
            return True
        candidate.wordings.add(failure.terms)
        waiting[candidate.id] = candidate
        similar.put(candidate)
        if len(waiting) > _CANDIDATES:
            similar.remove(waiting.pop(next(iter(waiting))))
        return False

    def _as_other(self, failure: Failure) -> Failure:
        other = replace(failure, label=without_category(failure.label) + OTHER_SUFFIX, text="")
        if other.fingerprint in self._by_id or len(self._by_id) < self._limit:
            return other
        label = failure.kind.replace("_", " ").capitalize() + OTHER_SUFFIX
        return replace(other, label=label, tool=None)
