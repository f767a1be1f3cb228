"""Puts the failures of runs and scores into modes, just before they are stored."""

import json
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from goldspan_collector.store import Store, failures
from goldspan_collector.store.client import Row
from goldspan_collector.store.failure_columns import NO_FAILURES, failure_columns
from goldspan_collector.store.scores import StoredScore
from goldspan_collector.times import DAY_SECONDS
from goldspan_scorers import Score
from goldspan_scorers.failures.failure import Failure
from goldspan_scorers.failures.grouping import WORDINGS, ModeIndex
from goldspan_scorers.failures.of_score import failures_of_score
from goldspan_scorers.scorer import Scorer

_REMEMBERED_DAYS = 30  # A mode that has not been seen for this long makes room for another.
_REFRESH_SECONDS = 10  # At most this often, an unknown failure is looked for among other workers'.


class FailureGrouper:
    """Safe to share among threads. What it knows it has read from stored runs and scores."""

    def __init__(self, store: Store, scorers: Sequence[Scorer]) -> None:
        self._store = store
        self._case_scorers = {scorer.name for scorer in scorers if scorer.needs_case}
        self._index = ModeIndex()
        self._built = self._refreshed = 0.0
        self._ungrouped_ns: int | None = None
        self._lock = threading.Lock()

    def run_columns(self, found: Sequence[Failure]) -> Row:
        return self._columns(found) | {"failures_known": True}

    def with_failures(
        self, stored: StoredScore, found: Sequence[Failure] | None = None
    ) -> StoredScore:
        """`found` are the score's failures, where the caller has them already."""
        if stored.passed is not False or stored.failures["failure_ids"]:
            return stored
        if self._ungrouped_ns is None:
            self._ungrouped_ns = failures.last_ungrouped(self._store)
        if 0 < stored.arrived_ns <= self._ungrouped_ns:  # Its run is in no share's denominator.
            return stored
        return replace(stored, failures=self._columns(self._of(stored) if found is None else found))

    def _of(self, stored: StoredScore) -> list[Failure]:
        score = Score(
            name=stored.name,
            passed=False,
            reason=stored.reason or "",
            details=json.loads(stored.details or "{}"),
        )
        of_case = stored.name in self._case_scorers
        return failures_of_score(score, of_case=of_case, is_feedback=stored.is_feedback)

    def _columns(self, found: Sequence[Failure]) -> Row:
        if not found:
            return NO_FAILURES
        with self._lock:
            now = time.time()
            if now - self._built > DAY_SECONDS:
                self._index = ModeIndex(self._stored(now - _REMEMBERED_DAYS * DAY_SECONDS))
                self._built = self._refreshed = now
            elif (
                self._store.layout.kind != "embedded"
                and now - self._refreshed > _REFRESH_SECONDS
                and not all(map(self._index.knows, found))
            ):
                for mode_id, failure in self._stored(self._refreshed - 3600):
                    self._index.add(mode_id, failure)
                self._refreshed = now
            return failure_columns([self._index.assign(failure) for failure in found])

    def _stored(self, since: float) -> list[tuple[str, Failure]]:
        return [
            (row["id"], Failure(kind=row["kind"], label=row["label"], text=row["text"]))
            for row in failures.known_modes(self._store, int(since), WORDINGS)
        ]
