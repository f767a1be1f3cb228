"""Makes a score of the latest feedback that a run has under each name."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from goldspan_collector.feedback.grading import FeedbackConfig, FeedbackGrader
from goldspan_collector.pipeline.failures import FailureGrouper
from goldspan_collector.store import Store, feedback, scores
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import SHARED_COLUMNS
from goldspan_collector.store.scores import EVERY_RUN, StoredScore

logger = logging.getLogger(__name__)

MAX_NAMES = 100  # Each is a rate, a monitor and a series of /metrics.
_PAGE = 5000


class FeedbackScoring:
    def __init__(
        self,
        store: Store,
        config: Mapping[str, FeedbackConfig],
        scorers: Collection[str],
        failures: FailureGrouper,
    ) -> None:
        self._failures = failures
        self._store, self._config, self._scorers = store, config, scorers
        self._versions: dict[str, str] = {}  # By name: the rules that its stored scores follow.

    def score(self, rows: Sequence[Row]) -> list[StoredScore]:
        """Takes rows of the feedback table that have just been stored."""
        return list(self._scores(rows, self._graders())) if rows else []

    def catch_up(self) -> float:
        """Grades the feedback that was stored under other rules, or by version 0.1."""
        self._graders()
        return 24 * 3600

    def score_name(self, name: str) -> str:
        """Feedback must not replace the verdicts of a scorer that has its name."""
        return f"{name}_feedback" if name in self._scorers else name

    def _graders(self) -> dict[str, FeedbackGrader]:
        graders = {}
        for name, seen in feedback.values_seen(self._store, list(self._config), MAX_NAMES):
            config = self._config.get(name, FeedbackConfig())
            graders[name] = grader = FeedbackGrader.of(name, config, seen)
            if self._versions.get(name) != grader.version:
                self._regrade(name, grader)
        return graders

    def _regrade(self, name: str, grader: FeedbackGrader) -> None:
        after, score_name = "", self.score_name(name)
        while rows := feedback.ungraded(
            self._store, name, score_name, grader.version, after, _PAGE
        ):
            # This replaces the score of the same assembly, and never that of a later one.
            later = [row | {"written": row["written"] + 1} for row in rows]
            scores.insert(self._store, self._scores(later, {name: grader}))
            after = rows[-1]["run_id"]
        self._versions[name] = grader.version

    def _scores(
        self, rows: Sequence[Row], graders: Mapping[str, FeedbackGrader]
    ) -> Iterator[StoredScore]:
        said = (row for row in rows if row["value"] is not None or row["label"] is not None)
        by_time = sorted(said, key=lambda row: row["given_ns"])
        for row in {(row["run_id"], row["name"]): row for row in by_time}.values():
            if (grader := graders.get(row["name"])) is None:
                logger.warning("Feedback gets no score past its first %d names.", MAX_NAMES)
                continue
            score = grader.grade(row["value"], row["label"])
            score = replace(
                score,
                name=self.score_name(row["name"]),
                version=grader.version,
                reason=row["comment"] or score.reason,
                details={key: row[key] for key in ("value", "label") if row[key] is not None}
                | ({"problem": score.reason} if score.reason and row["comment"] else {}),
            )
            shared = {key: row[key] for key in SHARED_COLUMNS}
            yield self._failures.with_failures(StoredScore.of(score, shared, EVERY_RUN))
