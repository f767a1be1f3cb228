"""Scores a batch of runs with the local scorers, and draws the sample for the others."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from goldspan_collector.feedback.scoring import FeedbackScoring
from goldspan_collector.judging.learner import GuideLearner
from goldspan_collector.judging.sampling import Sampler
from goldspan_collector.pipeline.assembler import score_locally
from goldspan_collector.pipeline.conversations import Conversations
from goldspan_collector.pipeline.failures import FailureGrouper
from goldspan_collector.pipeline.golden import GoldenSet
from goldspan_collector.store import Store
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import PendingRun, dimension_columns
from goldspan_collector.store.scores import EVERY_RUN, NO_CHANCE, Draw, StoredScore
from goldspan_scorers import Case, Score
from goldspan_scorers.cases.matching import request_of
from goldspan_scorers.intent import IntentAgreement
from goldspan_scorers.scorer import Scorer
from goldspan_traces.run import PRODUCTION, Run

Scores = Mapping[str, Mapping[str, StoredScore]]  # By run id and scorer.
_Columns = Mapping[str, Row]  # What each run's scores share with it, by run id.


@dataclass(frozen=True)
class Scoring:
    store: Store
    scorers: Sequence[Scorer]
    sampler: Sampler
    learner: GuideLearner
    golden: GoldenSet | None
    intents: IntentAgreement | None
    feedback: FeedbackScoring
    failures: FailureGrouper
    _deciding: threading.Lock = field(default_factory=threading.Lock)  # Rescoring draws too.

    def score(
        self, batch: list[PendingRun], earlier: Scores
    ) -> tuple[list[PendingRun], list[StoredScore]]:
        """Returns the runs with their intent and case filled in, and the scores to store."""
        batch = [self._with_intent(each) for each in self._with_cases(batch)]
        columns = {each.run.id: dimension_columns(each) for each in batch}
        current: dict[str, dict[str, StoredScore]] = {run_id: {} for run_id in columns}
        # Local scorers come first, since they guide the sample.
        for scorer in sorted(self.scorers, key=is_deferred):
            for score in self._score_with(scorer, batch, columns, current, earlier):
                current[score.run_id][scorer.name] = score
        changed = []
        for run_id, scores in current.items():
            before, own = earlier.get(run_id, {}), columns[run_id]
            changed += [
                _withdrawn(each, own)
                for each in before.values()
                if each.name not in scores and not each.is_feedback
            ]
            for name, score in scores.items():
                if score is not before.get(name):
                    changed.append(score)
                # An unchanged score stays, so that a verdict on its way still replaces it.
                elif any(score.run[column] != own[column] for column in own.keys() - {"written"}):
                    changed.append(replace(score, run=own))
        return batch, changed

    def score_again(
        self, scorer: Scorer, batch: list[PendingRun], stored: Scores
    ) -> list[StoredScore]:
        """Returns the scores of one scorer, for runs whose other scores stand."""
        batch = self._with_cases(batch)
        columns = {each.run.id: dimension_columns(each) for each in batch}
        return list(self._score_with(scorer, batch, columns, stored, stored))

    def case(self, scorer: Scorer, case_id: str | None) -> Case | None:
        """Only for scorers that ask for one: another customer's facts are no evidence."""
        if self.golden is None or case_id is None or not scorer.needs_case:
            return None
        return self.golden.cases.get(case_id)

    def _score_with(
        self,
        scorer: Scorer,
        batch: list[PendingRun],
        columns: _Columns,
        local: Scores,
        earlier: Scores,
    ) -> Iterator[StoredScore]:
        wanted = []
        for each in batch:
            if _applies(scorer, each):
                before = earlier.get(each.run.id, {}).get(scorer.name)
                if each.keeps_scores and before and before.cause != "withdrawn":
                    yield before
                else:
                    wanted.append(each)
        if is_deferred(scorer):
            draws = self._draw(scorer, wanted, local, earlier)
            for each in wanted:
                yield _before_judging(scorer, each, columns[each.run.id], draws.get(each.run.id))
        else:
            yield from self._score_now(scorer, wanted, columns)

    def _score_now(
        self, scorer: Scorer, batch: list[PendingRun], columns: _Columns
    ) -> list[StoredScore]:
        scores = []
        for each in batch:
            if not (local := each.scores.get(scorer.name)):
                run = replace(each.run, history=each.history) if scorer.reads_history else each.run
                local = score_locally(scorer, run, self.case(scorer, each.case_id))
            score = StoredScore.of(local.score, columns[each.run.id], EVERY_RUN, local.features)
            scores.append(self.failures.with_failures(score, local.failures))
        if scorer.features:  # What people's labels have taught of it orders the worst runs.
            runs = [each.run for each in batch]
            values, stored = [each.value for each in scores], [each.features for each in scores]
            with self._deciding:
                for at, assigned in self.learner.assign(scorer, runs, values, stored, 1).items():
                    draw = replace(EVERY_RUN, prediction=assigned.prediction)
                    scores[at] = replace(scores[at], draw=draw)
        return scores

    def _with_cases(self, batch: list[PendingRun]) -> list[PendingRun]:
        if self.golden is None:
            return batch
        timed = [(each.time_ns, each.run) for each in batch]
        known = Conversations.of_batch(self.store, timed)
        matches = self.golden.match([known.with_requests(*each) for each in timed])
        matched = [each for each, match in zip(timed, matches, strict=True) if match]
        whole = {run.id: run for run in known.completed(matched)}
        return [
            replace(
                each,
                history=whole[each.run.id].history,
                case_id=match.case.id,
                case_similarity=match.similarity,
            )
            if match
            else each
            for each, match in zip(batch, matches, strict=True)
        ]

    def _with_intent(self, each: PendingRun) -> PendingRun:
        if self.intents is None or each.run.intent or not (found := self.intents.predict(each.run)):
            return each
        return replace(each, run=replace(each.run, intent=found.label, intent_predicted=True))

    def _draw(
        self, scorer: Scorer, batch: list[PendingRun], local: Scores, earlier: Scores
    ) -> dict[str, Draw]:
        """Returns the draw of each run that has a chance, by run id."""
        draws: dict[str, Draw] = {}
        fresh: list[Run] = []
        for each in batch:
            run = each.run
            # A revised run keeps its draw: drawing twice would raise its chance, unrecorded.
            before = earlier.get(run.id, {}).get(scorer.name)
            if before and before.draw.probability > 0:
                draws[run.id] = before.draw
            elif not _why_ineligible(scorer, each):
                fresh.append(run)
        if fresh:
            guiding = [local[run.id].get(scorer.guide or "") for run in fresh]
            guides = [score.value if score else None for score in guiding]
            features = [_features(local[run.id]) for run in fresh]
            learned = partial(self.learner.assign, scorer, fresh, guides, features)
            with self._deciding:
                decisions = self.sampler.decide(scorer, fresh, guides, learned)
            for run, guide, decision in zip(fresh, guides, decisions, strict=True):
                draws[run.id] = Draw(
                    probability=decision.probability,
                    drawn=decision.drawn,
                    prediction=decision.prediction,
                    guide_value=guide,
                    sampling_reason=decision.reason,
                )
        return draws


def is_deferred(scorer: Scorer) -> bool:
    """Whether the scorer runs in the judge's queue, and not while the run is assembled."""
    return scorer.sampled or scorer.per_conversation or scorer.paid


def _applies(scorer: Scorer, each: PendingRun) -> bool:
    if scorer.needs_case and each.case_id is None:
        return False
    # A case's intent is that of the request; a later turn may rightly be about something else.
    if (
        scorer.request_only
        and request_of(replace(each.run, history=each.history)) != each.run.input
    ):
        return False
    return scorer.applies_to(each.run)


def _features(scores: Mapping[str, StoredScore]) -> str | None:
    return next((score.features for score in scores.values() if score.features), None)


def _why_ineligible(scorer: Scorer, each: PendingRun) -> Score | None:
    """Why the run has no chance of being drawn, if that is so."""
    if each.run.origin != PRODUCTION:
        reason = f"only production runs are sampled, and this one's origin is {each.run.origin!r}"
        return Score.skipped(reason, cause="not_production")
    if scorer.unavailable:
        return Score.skipped(scorer.unavailable, cause="no_api_key")
    return None


def _before_judging(
    scorer: Scorer, each: PendingRun, columns: Row, draw: Draw | None
) -> StoredScore:
    name, version = scorer.name, scorer.version
    if draw is None:
        score = _why_ineligible(scorer, each) or Score.skipped("")
    elif not draw.drawn:
        score = Score.skipped(draw.sampling_reason or "", cause="not_sampled")
    else:
        return StoredScore(
            run=columns, draw=draw, name=name, scorer_version=version, status="waiting"
        )
    return StoredScore.of(replace(score, name=name, version=version), columns, draw or NO_CHANCE)


def _withdrawn(before: StoredScore, columns: Row) -> StoredScore:
    score = Score.skipped("this scorer does not apply to the revised run", cause="withdrawn")
    named = replace(score, name=before.name, version=before.scorer_version)
    return StoredScore.of(named, columns, before.draw)
