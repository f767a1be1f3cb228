"""Learns a guide for each service and scorer from stored verdicts and people's labels.

Guides live in memory only. Each process learns them again at its start, and drops one as soon as a
run that it learnt from is erased or expires, so nothing learnt outlasts its source.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goldspan_collector.judging.features import RunSummary, features_of, summarise
from goldspan_collector.store import Store, guides, retention
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import label as stored_label
from goldspan_scorers.scorer import Scorer
from goldspan_stats.learning import MAX_VERDICTS, LearnedGuide, Verdicts, choose_guide, is_due
from goldspan_stats.sampling import Guide
from goldspan_traces import Run

logger = logging.getLogger(__name__)

_STEP_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 30
_COUNT_SECONDS = 20
_MIN_UNSCORED = 10
_MAX_SHARE_OF_TIME = 0.02  # For counting verdicts, which reads more as the store grows.

Key = tuple[str, str]  # A scorer's name and a service.


@dataclass(frozen=True)
class AdoptedGuide:
    model: LearnedGuide
    calibration: Guide
    knows_unscored: bool  # Whether it has seen runs that the configured guide did not score.
    # The runs that the model or its calibration learnt from.
    trace_ids: NDArray[np.bytes_]
    oldest_arrival: int


class Assignment(NamedTuple):
    prediction: float  # The chance that the run fails.
    probability: float  # The chance that it is drawn.
    verdicts: int  # Those that the guide was fitted to.


class GuideLearner:
    """One thread calls `step`. One other at a time calls `assign`, and never waits for it."""

    def __init__(self, store: Store, scorers: Sequence[Scorer]) -> None:
        self._store = store
        self._scorers = {scorer.name: scorer for scorer in scorers if _can_be_learnt(scorer)}
        # Whose guide the labels for each scorer teach. With the judge off, people still label
        # `hallucination`, and `grounding` asks the same question.
        self._taught = {name: name for name in self._scorers}
        if "grounding" in self._scorers:
            self._taught.setdefault("hallucination", "grounding")
        self._guides: dict[Key, AdoptedGuide] = {}
        self._counts: dict[Key, int] = {}  # The verdicts and labels at each guide's last attempt.
        self._should_count = False  # An idle collector has no use for a better guide.
        self._due: list[tuple[Key, int]] = []
        self._count_at = 0.0
        self._content_since = 0
        self._learning = threading.Lock()

    def assign(
        self,
        scorer: Scorer,
        runs: Sequence[Run],
        guide_values: Sequence[float | None],
        features: Sequence[str | None],
        rate: float,
    ) -> dict[int, Assignment]:
        """By position, an assignment for each of the runs whose service has a learned guide."""
        if scorer.name not in self._scorers:
            return {}
        self._should_count, guides_in_use = True, self._guides.copy()
        by_service: dict[str, list[int]] = defaultdict(list)
        for at, run in enumerate(runs):
            service = stored_label(run.service) or ""
            guide = guides_in_use.get((scorer.name, service))
            if guide and (guide.knows_unscored or guide_values[at] is not None):
                by_service[service].append(at)
        found = {}
        for service, held in by_service.items():
            guide = guides_in_use[scorer.name, service]
            summaries = [summarise(runs[at], guide_values[at], features[at]) for at in held]
            values = guide.model.values(features_of(summaries))
            conversations = conversations_of(scorer, [runs[at] for at in held])
            assigned = np.array(guide.calibration.assign(values, rate, conversations)).tolist()
            for at, prediction, probability in zip(held, *assigned, strict=True):
                found[at] = Assignment(prediction, probability, guide.model.verdicts)
        return found

    def step(self) -> float:
        """Learns one guide at most, so that erasures and a shutdown never wait for many."""
        with self._learning:
            self._forget()
            if not self._due and self._should_count and time.monotonic() >= self._count_at:
                self._find_due()
            if not self._due:
                return _STEP_SECONDS
            started = time.monotonic()
            self._learn(*self._due.pop())
            # However many services there are, learning takes a tenth of the time at most.
            return min(9 * (time.monotonic() - started), _LONGEST_PAUSE_SECONDS)

    def catch_up(self) -> None:
        """Does at once all that the coming steps would."""
        with self._learning:
            self._forget()
            self._find_due()
            while self._due:
                self._learn(*self._due.pop())

    def _forget(self) -> None:
        if not self._guides:
            return
        erased = np.array(list(guides.erased_traces(self._store)), np.bytes_)
        content_since = retention.content_since(self._store)
        for key, guide in list(self._guides.items()):
            is_erased = len(erased) and np.isin(guide.trace_ids, erased).any()
            if is_erased or guide.oldest_arrival < content_since:
                del self._guides[key]
                self._counts.pop(key, None)
                self._should_count, self._count_at = True, 0
                logger.info("Dropped the guide of %s for %r: some of its runs are gone.", *key)

    def _find_due(self) -> None:
        started = time.monotonic()
        versions = {name: each.version for name, each in self._scorers.items() if each.sampled}
        labels = guides.standing_labels(self._store, self._taught)
        content_since = retention.content_since(self._store)
        counts = guides.counts(self._store, versions, labels, content_since)
        if content_since != self._content_since:  # New verdicts may only have replaced old ones.
            self._counts, self._content_since = {}, content_since
        self._should_count = False
        self._due = [
            (key, count)
            for key, count in counts.items()
            if is_due(count, abs(count - self._counts.get(key, 0)))
        ]
        now = time.monotonic()
        self._count_at = now + max(_COUNT_SECONDS, (now - started) / _MAX_SHARE_OF_TIME)

    def _learn(self, key: Key, count: int) -> None:
        rows = self._read(self._scorers[key[0]], key[1])
        self._counts[key] = count
        current = self._guides.get(key)
        choice = choose_guide(_verdicts(rows), current.model if current else None) if rows else None
        if choice is None:
            if self._guides.pop(key, None):
                logger.info("Dropped the guide of %s for %r: it no longer wins.", *key)
            return
        calibration = Guide()
        trace_ids = np.array([row["trace_id"] for row in rows], np.bytes_)
        oldest = min(row["arrived_at"] for row in rows)
        if current and choice.guide is current.model:
            calibration, oldest = current.calibration, min(oldest, current.oldest_arrival)
            trace_ids = np.union1d(trace_ids, current.trace_ids)
        else:
            message = "Adopted a guide of %s for %r, learnt from %d verdicts and labels."
            logger.info(message, *key, choice.guide.verdicts)
        calibration.learn(choice.values, choice.failed)
        knows_unscored = sum(row["guide_value"] is None for row in rows) >= _MIN_UNSCORED
        self._guides[key] = AdoptedGuide(
            choice.guide, calibration, knows_unscored, trace_ids, oldest
        )

    def _read(self, scorer: Scorer, service: str) -> list[Row]:
        """The latest runs with a known outcome, oldest first. A label overrules a verdict."""
        store, name = self._store, scorer.name
        labels = guides.standing_labels(store, self._taught)
        scores = guides.scores(
            store,
            name,
            scorer.version if scorer.sampled else None,
            service,
            [label["time_ns"] for (taught, _), label in labels.items() if taught == name],
            retention.content_since(store),
            MAX_VERDICTS,
        )
        summaries = guides.summaries(store, [row["time_ns"] for row in scores])
        erased, rows = guides.erased_traces(store), []
        for row in reversed(scores):
            label, summary = labels.get((name, row["run_id"])), summaries.get(row["run_id"])
            if summary and (label or row["is_verdict"]) and row["trace_id"] not in erased:
                rows.append(row | summary | _outcome(scorer, row, label))
        return rows


def conversations_of(scorer: Scorer, runs: Sequence[Run]) -> list[str] | None:
    """Each run's conversation, if the scorer judges whole ones."""
    return [run.session_id or run.id for run in runs] if scorer.per_conversation else None


def _can_be_learnt(scorer: Scorer) -> bool:
    """Sampled scorers get a guide. So does `grounding`, from labels, to order the worst runs."""
    if scorer.sampled:
        return scorer.guide != "" and not scorer.unavailable
    return scorer.features is not None


def _outcome(scorer: Scorer, score: Row, label: Mapping[str, float] | None) -> Row:
    found = {"guide_value": score["guide_value" if scorer.sampled else "value"]}
    if label:
        found["passed"] = label["person_passed"]
    if label and not score["is_verdict"]:  # A run that someone picked stands for itself alone.
        found["probability"] = label["queue_chance"] or 1.0
    return found


def _verdicts(rows: Sequence[Row]) -> Verdicts:
    fields = ("guide_value", "features", "input", "output", "intent", "tool_names", "tool_errors")
    return Verdicts(
        features=features_of([RunSummary(*(row[field] for field in fields)) for row in rows]),
        failed=np.array([not row["passed"] for row in rows], np.float64),
        probability=np.array([row["probability"] for row in rows]),
        conversation=[row["session_id"] or row["run_id"] for row in rows],
        time=np.array([row["time_ns"] for row in rows], np.int64),
    )
