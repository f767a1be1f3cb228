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
from goldspan_collector.store.schema.tables import FEEDBACK, LABELS, RUNS, SCORES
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
        self._insert(FEEDBACK, self._feedback(pending, locations))
        self._insert(SCORES, [score.to_row() for score in new_scores])
        # Last, so that a run whose revision is stored has all its scores.
        self._insert(RUNS, [rows.dimension_columns(e) | rows.run_columns(e) for e in changed])
        earlier = [score for each in earlier_scores.values() for score in each.values()]
        return {score.run_id for score in new_scores + earlier if score.status == "waiting"}

    def _feedback(self, pending: list[PendingRun], locations: list[RunLocation]) -> list[Row]:
        """The runs' feedback, and deletions for what has turned out to be about another run."""
        current = [
            rows.dimension_columns(each) | columns
            for each in pending
            for columns in rows.feedback_columns(each.run)
        ]
        keys = {runs.key_of(FEEDBACK, row) for row in current}
        return current + [
            runs.deletion(FEEDBACK, row, 0)
            for row in runs.find_feedback(self.store, locations)
            if runs.key_of(FEEDBACK, row) not in keys
        ]

    def _insert(self, table: Table, found: list[Row]) -> None:
        """Rows that were read back have more columns than new ones, and deletions have fewer."""
        for _, alike in groupby(sorted(found, key=len), key=len):
            self.store.insert(table, list(alike))
