"""Scores a batch of runs with the local scorers, and draws the sample for the others."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from goldspan_collector.judging.learner import GuideLearner
from goldspan_collector.judging.sampling import Sampler
from goldspan_collector.pipeline.conversations import with_earlier_turns
from goldspan_collector.pipeline.golden import GoldenSet
from goldspan_collector.store import Store
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import PendingRun, dimension_columns, score_columns
from goldspan_scorers import Case, Score
from goldspan_scorers.cases.matching import request_of
from goldspan_scorers.intent import IntentAgreement
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces.run import PRODUCTION, Run

_DRAW_COLUMNS = ("probability", "drawn", "prediction", "guide_value", "sampling_reason")
_EVERY_RUN: Row = dict.fromkeys(_DRAW_COLUMNS) | {"probability": 1.0, "drawn": True}
_NO_CHANCE: Row = dict.fromkeys(_DRAW_COLUMNS) | {"probability": 0.0, "drawn": False}

Scores = Mapping[str, Mapping[str, Row]]  # By run id and scorer.


@dataclass(frozen=True)
class Scoring:
    store: Store
    scorers: Sequence[Scorer]
    sampler: Sampler
    learner: GuideLearner
    golden: GoldenSet | None
    intents: IntentAgreement | None
    _deciding: threading.Lock = field(default_factory=threading.Lock)  # Rescoring draws too.

    def score(self, batch: list[PendingRun], earlier: Scores) -> tuple[list[PendingRun], list[Row]]:
        """The runs with their intent and case filled in, and a row for each of their scores."""
        batch = [self._with_intent(each) for each in self._with_cases(batch)]
        rows: dict[str, dict[str, Row]] = {each.run.id: {} for each in batch}
        # Local scorers come first, since they guide the sample.
        for scorer in sorted(self.scorers, key=is_deferred):
            for each, row in self._score_with(scorer, batch, rows, earlier):
                rows[each.run.id][scorer.name] = row
        for run_id, current in rows.items():
            for name, row in earlier.get(run_id, {}).items():
                current.setdefault(name, _withdrawn(row))
        stored = []
        for each in batch:
            dimensions = dimension_columns(each)
            moved = dimensions.keys() - {"written"}
            for name, row in rows[each.run.id].items():
                # A row that stands as it is stays, so that a verdict on its way still replaces it.
                is_stored = row is earlier.get(each.run.id, {}).get(name)
                if not is_stored or any(row[column] != dimensions[column] for column in moved):
                    stored.append(row | dimensions)
        return batch, stored

    def score_again(self, scorer: Scorer, batch: list[PendingRun], stored: Scores) -> list[Row]:
        """The rows of one scorer, for runs whose other scores stand."""
        scored = self._score_with(scorer, self._with_cases(batch), stored, stored)
        return [dimension_columns(each) | row for each, row in scored]

    def case(self, scorer: Scorer, case_id: str | None) -> Case | None:
        """Only for scorers that ask for one: another customer's facts are no evidence."""
        if self.golden is None or case_id is None or not scorer.needs_case:
            return None
        return self.golden.cases.get(case_id)

    def _score_with(
        self, scorer: Scorer, batch: list[PendingRun], local: Scores, earlier: Scores
    ) -> Iterator[tuple[PendingRun, Row]]:
        wanted = []
        for each in batch:
            if _applies(scorer, each):
                before = earlier.get(each.run.id, {}).get(scorer.name)
                if each.keeps_scores and before and before["cause"] != "withdrawn":
                    yield each, before
                else:
                    wanted.append(each)
        if is_deferred(scorer):
            found = self._draw(scorer, wanted, local, earlier)
        else:
            found = self._score_now(scorer, wanted)
        yield from zip(wanted, found, strict=True)

    def _score_now(self, scorer: Scorer, batch: list[PendingRun]) -> list[Row]:
        rows = []
        for each in batch:
            score = apply(scorer, each.run, self.case(scorer, each.case_id))
            features = (
                scorer.features(each.run) if scorer.features and score.status == "ok" else None
            )
            rows.append(score_columns(score, features) | _EVERY_RUN)
        if scorer.features:  # What people's labels have taught of it orders the worst runs.
            runs = [each.run for each in batch]
            values, stored = [row["value"] for row in rows], [row["features"] for row in rows]
            with self._deciding:
                for at, assigned in self.learner.assign(scorer, runs, values, stored, 1).items():
                    rows[at]["prediction"] = assigned.prediction
        return rows

    def _with_cases(self, batch: list[PendingRun]) -> list[PendingRun]:
        if self.golden is None:
            return batch
        whole = with_earlier_turns(self.store, [(each.time_ns, each.run) for each in batch])
        return [
            replace(each, run=run, case_id=match.case.id, case_similarity=match.similarity)
            if match
            else each
            for each, run, match in zip(batch, whole, self.golden.match(whole), strict=True)
        ]

    def _with_intent(self, each: PendingRun) -> PendingRun:
        if self.intents is None or each.run.intent or not (found := self.intents.predict(each.run)):
            return each
        return replace(each, run=replace(each.run, intent=found.label, intent_predicted=True))

    def _draw(
        self, scorer: Scorer, batch: list[PendingRun], local: Scores, earlier: Scores
    ) -> list[Row]:
        draws: dict[str, Row] = {}
        fresh: list[Run] = []
        for each in batch:
            run = each.run
            # A revised run keeps its draw: drawing twice would raise its chance, unrecorded.
            before = earlier.get(run.id, {}).get(scorer.name)
            if before and before["probability"] > 0:
                draws[run.id] = {column: before[column] for column in _DRAW_COLUMNS}
            elif not _why_ineligible(scorer, each):
                fresh.append(run)
        guides = [local[run.id].get(scorer.guide or "", {}).get("value") for run in fresh]
        if fresh:
            features = [_features(local[run.id]) for run in fresh]
            learned = partial(self.learner.assign, scorer, fresh, guides, features)
            with self._deciding:
                decisions = self.sampler.decide(scorer, fresh, guides, learned)
            for run, guide, decision in zip(fresh, guides, decisions, strict=True):
                draws[run.id] = {
                    "probability": decision.probability,
                    "drawn": decision.drawn,
                    "prediction": decision.prediction,
                    "guide_value": guide,
                    "sampling_reason": decision.reason,
                }
        return [_before_judging(scorer, each, draws.get(each.run.id)) for each in batch]


def is_deferred(scorer: Scorer) -> bool:
    """Whether the scorer runs in the judge's queue, and not while the run is assembled."""
    return scorer.sampled or scorer.per_conversation or scorer.paid


def _applies(scorer: Scorer, each: PendingRun) -> bool:
    if scorer.needs_case and each.case_id is None:
        return False
    # A case's intent is that of the request; a later turn may rightly be about something else.
    if scorer.name == "expected_intent" and request_of(each.run) != each.run.input:
        return False
    return scorer.applies_to(each.run)


def _features(scores: Mapping[str, Row]) -> str | None:
    return next((row["features"] for row in scores.values() if row["features"]), None)


def _why_ineligible(scorer: Scorer, each: PendingRun) -> Score | None:
    """Why the run has no chance of being drawn, if that is so."""
    if each.run.origin != PRODUCTION:
        reason = f"only production runs are sampled, and this one's origin is {each.run.origin!r}"
        return Score.skipped(reason, cause="not_production")
    if scorer.unavailable:
        return Score.skipped(scorer.unavailable, cause="no_api_key")
    return None


def _before_judging(scorer: Scorer, each: PendingRun, draw: Row | None) -> Row:
    if draw is None:
        score = _why_ineligible(scorer, each) or Score.skipped("")
    else:
        score = Score.skipped(draw["sampling_reason"] or "", cause="not_sampled")
    row = score_columns(replace(score, name=scorer.name, version=scorer.version))
    if draw and draw["drawn"]:
        row |= {"status": "waiting", "cause": None, "reason": None}
    return row | (draw or _NO_CHANCE)


def _withdrawn(row: Row) -> Row:
    score = Score.skipped("this scorer does not apply to the revised run", cause="withdrawn")
    named = replace(score, name=row["name"], version=row["scorer_version"])
    return score_columns(named) | {column: row[column] for column in _DRAW_COLUMNS}
