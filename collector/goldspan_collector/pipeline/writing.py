"""Scores assembled runs and stores them, in an order that a crash at any point cannot spoil."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from goldspan_collector.pipeline.scoring import Scoring
from goldspan_collector.store import Store, StoreError, rows, run_locations, runs, scores
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import PendingRun
from goldspan_collector.store.run_locations import RunLocation
from goldspan_collector.store.schema.run_tables import FEEDBACK, LABELS, RUNS, SCORES
from goldspan_collector.store.scores import StoredScore
from goldspan_collector.store.table import Table
from goldspan_traces.run_ids import root_id_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunWriter:
    store: Store
    scoring: Scoring

    def write(
        self, pending: list[PendingRun], known: Mapping[str, RunLocation]
    ) -> tuple[set[str], dict[str, Exception]]:
        """Returns the runs that wait for a sampled scorer, and those that could not be stored.

        A batch that fails is bisected until the failing runs are found.
        """
        try:
            return self._write(pending, known), {}
        except StoreError:
            raise
        except Exception as error:
            if not pending:
                raise
            if len(pending) == 1:
                logger.exception("Could not score or store run %s", pending[0].run.id)
                return set(), {pending[0].run.id: error}
        first, second = (self.write(pending[half::2], known) for half in (0, 1))
        return first[0] | second[0], first[1] | second[1]

    def delete(self, gone: Sequence[RunLocation], heirs: Mapping[str, RunLocation]) -> None:
        """Takes runs out of every figure. Their labels go to the runs that have their spans now."""
        if not gone:
            return
        written = {each.run_id: each.written for each in gone}
        for table, found in (
            (RUNS, runs.find_runs(self.store, gone).values()),
            (SCORES, runs.find_rows(self.store, SCORES, gone)),
            (FEEDBACK, runs.find_feedback(self.store, gone)),
        ):
            self._insert(table, [runs.deletion(table, r, written[r["run_id"]]) for r in found])
        labels = [
            row | {"time": heir.time_ns, "run_id": heir.run_id, "root_id": root_id_of(heir.run_id)}
            for row in runs.find_labels(self.store, gone)
            if row["passed"] is not None and (heir := heirs.get(row["run_id"]))
        ]
        self._insert(LABELS, labels)
        run_locations.write(self.store, gone)

    def _write(self, pending: list[PendingRun], known: Mapping[str, RunLocation]) -> set[str]:
        locations = [known[each.run.id] for each in pending if each.run.id in known]
        earlier_runs = runs.find_runs(self.store, locations)
        earlier_scores = scores.find(self.store, locations)
        changed = []
        for each in pending:
            row = earlier_runs.get(each.run.id, {})
            if row.get("revision") != each.revision:
                same = row.get("scored_revision") == each.scored_revision
                changed.append(replace(each, keeps_scores=True) if same else each)
        changed, new_scores = self.scoring.score(changed, earlier_scores)
        earlier = [score for each in earlier_scores.values() for score in each.values()]
        feedback = _feedback_rows(pending, changed, earlier_runs)
        self._insert(FEEDBACK, feedback + self._moved_feedback(feedback, locations))
        new_scores += self.scoring.feedback.score(feedback)
        self._insert(SCORES, [s.to_row() for s in new_scores] + _withdrawn(earlier, new_scores))
        failures = self.scoring.failures.run_columns
        # Last, so that a run whose revision is stored has all its scores.
        self._insert(
            RUNS,
            [
                rows.dimension_columns(e) | rows.run_columns(e) | failures(e.failures)
                for e in changed
            ],
        )
        return {score.run_id for score in new_scores + earlier if score.status == "waiting"}

    def _moved_feedback(self, current: list[Row], locations: list[RunLocation]) -> list[Row]:
        """Deletions for the feedback that has turned out to be about another run."""
        keys = {runs.key_of(FEEDBACK, row) for row in current}
        return [
            runs.deletion(FEEDBACK, row, 0)
            for row in runs.find_feedback(self.store, locations)
            if runs.key_of(FEEDBACK, row) not in keys
        ]

    def _insert(self, table: Table, found: list[Row]) -> None:
        """Rows that were read back have more columns than new ones, and deletions have fewer."""
        for _, alike in groupby(sorted(found, key=len), key=len):
            self.store.insert(table, list(alike))


def _feedback_rows(
    pending: list[PendingRun], changed: list[PendingRun], stored: Mapping[str, Row]
) -> list[Row]:
    """Feedback takes the columns of its run as that is stored, with its intent and its case."""
    scored, found = {each.run.id: each for each in changed}, []
    for each in (each for each in pending if each.run.feedback):
        row = rows.dimension_columns(scored[id_]) if (id_ := each.run.id) in scored else stored[id_]
        shared = {name: row[name] for name in rows.SHARED_COLUMNS} | {"written": each.written}
        found += [shared | own for own in rows.feedback_columns(each.run)]
    return found


def _withdrawn(earlier: list[StoredScore], current: list[StoredScore]) -> list[Row]:
    """Deletions for the scores of feedback that a run no longer has."""
    kept = {(score.run_id, score.name) for score in current}
    gone = (each for each in earlier if each.is_feedback and (each.run_id, each.name) not in kept)
    return [runs.deletion(SCORES, score.to_row(), 0) for score in gone]
