"""Runs the sampled scorers on their own threads, so that the worker never waits for them."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial

from goldspan_collector.config import Config
from goldspan_collector.judging.health import RETRIED_CAUSES, JudgeHealth
from goldspan_collector.judging.retries import Retries
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline.conversations import Conversations
from goldspan_collector.pipeline.scoring import Scoring
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import Store, StoreError, queue, run_locations, scores
from goldspan_collector.store.erasure import is_listed
from goldspan_collector.store.group_commit import GroupCommit
from goldspan_collector.store.queue import Receipt, Shard
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.run_locations import RunLocation
from goldspan_collector.store.scores import StoredScore
from goldspan_scorers import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.record import Record
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

_MOST_ATTEMPTS = 8  # For a run that still fails while the judge works for others.
_HELD = 400  # Runs in memory at once.
_HELD_BYTES = 64 * 2**20
_STORE_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class _JudgedRun:
    rows: list[StoredScore]  # Those that are still to be stored.
    again_in: float | None  # Seconds until the rest of the run's scores can be tried.


@dataclass(frozen=True)
class _Source:
    location: RunLocation
    records: list[Record]


class Judging:
    def __init__(
        self,
        store: Store,
        config: Config,
        prices: Prices,
        scoring: Scoring,
        shard: Shard,
        limits: Limits,
    ) -> None:
        self._retry_seconds = limits.judge_retry_seconds
        self._store = store
        self._quiet_seconds = config.runs.conversation_quiet_seconds
        self._prices = prices
        self._scoring = scoring
        self._scorers = {scorer.name: scorer for scorer in scoring.scorers}
        self._shard = shard
        self._pool = Pool("judge", config.judge.concurrency)
        self._held: dict[str, tuple[list[Receipt], Future[_JudgedRun]]] = {}
        self._paid = GroupCommit[StoredScore]("paid verdicts", partial(scores.insert, store))
        # The latest verdicts. A job's span may name the user of a run while it is being judged.
        # The run's waiting row is then written anew, and must not be paid for again.
        self._given: dict[tuple[str, str, str, int], Score] = {}
        self._closing = threading.Event()
        self.health = JudgeHealth(store, scoring.scorers)
        self.retries = Retries(store, shard, self._scorers, self.health, scoring.sampler)

    def step(self) -> float:
        self.retries.step()
        size = sum(_size(receipts) for receipts, _ in self._held.values())
        if len(self._held) <= _HELD // 2 and size <= _HELD_BYTES // 2:
            self._take(_HELD_BYTES - size)
        if not self._held:
            self.health.report()
            return 2
        wait([future for _, future in self._held.values()], timeout=0.25)
        self._store_finished()
        self.health.report()
        return 0

    def close(self, timeout: float) -> None:
        """Keeps what was paid for: calls in flight get a moment to finish, and none starts."""
        self._held = {key: held for key, held in self._held.items() if not held[1].cancel()}
        self._pool.close()
        self._closing.set()
        wait([future for _, future in self._held.values()], timeout=timeout)
        self._store_finished()

    def _take(self, free_bytes: int) -> None:
        waiting = queue.for_judge(
            self._store, self._shard, limit=_HELD - len(self._held), but=self._held
        )
        due = {}
        for key, receipts in waiting.items():
            if free_bytes > 0:
                due[key] = receipts
                free_bytes -= _size(receipts)
        if not due:
            return
        found = scores.find(self._store, run_locations.find(self._store, due).values())
        # Looked up anew, so that they hold every span of the revision whose scores wait.
        locations = run_locations.find(self._store, due)
        stored = run_locations.read_records(self._store, locations.values())
        rows = {key: list(filter(self._is_open, found[key].values())) for key in locations}
        conversations = self._conversations([row for each in rows.values() for row in each])
        for key, receipts in due.items():
            # A run that was joined to another, or erased, has no scores left to give.
            source = _Source(locations[key], stored[key]) if key in locations else None
            judge = partial(self._judge, rows.get(key, []), source, conversations)
            self._held[key] = receipts, self._pool.submit(judge)

    def _conversations(self, rows: list[StoredScore]) -> Conversations:
        whole = {name for name, s in self._scorers.items() if s.reads_history}
        timed = [(r.time_ns, r.session_id) for r in rows if r.session_id and r.name in whole]
        return Conversations.read(self._store, timed, later=True)

    def _store_finished(self) -> None:
        finished = {key: held for key, held in self._held.items() if held[1].done()}
        rows, moved = [], []
        for (first, *others), future in finished.values():
            outcome = future.result()
            rows += outcome.rows
            delay = outcome.again_in
            moved.append(
                first.at("monitoring") if delay is None else first.at("judging", delay=delay)
            )
            moved += [receipt.at("done") for receipt in others]
        # If these fail the verdicts stay held, so that they are not paid for again.
        scores.insert(self._store, rows)
        queue.move(self._store, moved)
        for row in filter(self._is_open, rows):
            self.retries.note_stored_failure(row.name)
        for key in finished:
            del self._held[key]
        for old in list(self._given)[:-_HELD]:
            del self._given[old]

    def _judge(
        self, rows: list[StoredScore], source: _Source | None, known: Conversations
    ) -> _JudgedRun:
        if source is None:
            return _JudgedRun([], None)
        verdicts, delays = [], []
        for row in rows:
            scorer = self._scorers.get(row.name)
            quiet_in = self._quiet_seconds - (time.time_ns() - row.arrived_ns) / 1e9
            if scorer and scorer.per_conversation and row.session_id and quiet_in > 0:
                delays.append(quiet_in)
                continue
            try:
                score = self._attempt(scorer, source, row, known)
            except StoreError as error:  # The run's verdicts so far are kept.
                logger.warning("The judge will try run %s again: %s", row.run_id, error)
                delays.append(self._retry_seconds[0])
                continue
            if score.cause == "over_budget" and row.status == "error":
                continue  # A retry keeps its error, and is queued again when there is budget.
            version = scorer.version if scorer else row.scorer_version
            verdict = row.after_attempt(replace(score, name=row.name, version=version))
            verdict = self._with_failures(verdict)
            if not (score.cost_usd and self._keep(verdict)) or self._is_open(verdict):
                verdicts.append(verdict)
            if score.cause == "unavailable" and verdict.attempts <= len(self._retry_seconds):
                delays.append(self._retry_seconds[verdict.attempts - 1])
        return _JudgedRun(verdicts, min(delays, default=None))

    def _with_failures(self, verdict: StoredScore) -> StoredScore:
        """Waits for the store, since a verdict that is dropped would be paid for again."""
        while True:
            try:
                return self._scoring.failures.with_failures(verdict)
            except StoreError:
                if self._closing.wait(_STORE_PAUSE_SECONDS):
                    return verdict

    def _attempt(
        self, scorer: Scorer | None, source: _Source, row: StoredScore, known: Conversations
    ) -> Score:
        """Scores the run, and accounts for the calls that this took."""
        key = row.run_id, row.name, row.scorer_version, source.location.scored_revision
        if given := self._given.get(key):
            return given
        try:
            score = self._score(scorer, source, row, known)
        except StoreError:
            raise
        except BaseException as error:  # Trying again would fail again, for ever.
            logger.exception("Could not judge run %s", row.run_id)
            score = Score.error(f"{type(error).__name__}: see the log", cause="exception")
        if scorer is None or scorer.name not in self.health.scorers:
            return score
        self._charge(scorer, row.run_id, score)
        if score.status == "ok":
            self._given[key] = score
        return self._recorded(scorer, row, score)

    def _recorded(self, scorer: Scorer, row: StoredScore, score: Score) -> Score:
        """Tells the judge's health of the score, and gives up on a run that alone keeps failing."""
        works = self.health.scorers[scorer.name].verdicts_in_a_row > 0
        self.health.record(scorer.name, row.run_id, score)
        if works and score.cause in RETRIED_CAUSES and row.attempts + 1 >= _MOST_ATTEMPTS:
            reason = f"the judge works for other runs, but not for this one: {score.reason}"
            return replace(score, reason=reason, cause="gave_up")
        return score

    def _is_open(self, row: StoredScore) -> bool:
        may_succeed = row.status == "error" and row.cause in RETRIED_CAUSES
        return row.status == "waiting" or may_succeed

    def _keep(self, verdict: StoredScore) -> bool:
        """Stores a verdict before this thread pays for another, so a crash costs one at most."""
        while True:
            try:
                self._paid.write([verdict])
            except StoreError:
                if self._closing.wait(_STORE_PAUSE_SECONDS):
                    return False
            else:
                return True

    def _score(
        self, scorer: Scorer | None, source: _Source, row: StoredScore, known: Conversations
    ) -> Score:
        if scorer is None or scorer.unavailable:
            return Score.error("the scorer was turned off before this run's turn", cause="disabled")
        # A judge is shown nothing that was erased while it waited here.
        erased = (scorer.paid or scorer.sampled) and is_listed(self._store, row.run_id)
        run = None
        if not (erased or has_expired(source.records)):
            run = assemble(run_locations.spans_of(source.location, source.records), self._prices)
        if run is None:
            return Score.error("the run's spans are no longer stored", cause="expired")
        run = replace(run, dimensions={**row.run["dimensions"], **run.dimensions})
        if scorer.per_conversation and known.went_on(row.time_ns, run):
            reason = "the conversation went on, and is judged at its last turn"
            return Score.skipped(reason, cause="not_last_turn")
        if scorer.reads_history:
            run = known.completed([(row.time_ns, run)])[0]
        if scorer.paid and not self._scoring.sampler.may_spend(scorer):
            # An error, not a skip: the verdict is missing, and the rate is reweighted for it.
            return Score.error("the day's budget was spent first", cause="over_budget")
        run = replace(run, intent=run.intent or row.intent)
        return apply(scorer, run, self._scoring.case(scorer, row.case_id))

    def _charge(self, scorer: Scorer, run_id: str, score: Score) -> None:
        cost_usd, calls = score.cost_usd, score.details.get("calls", 0)
        try:
            self._scoring.sampler.charge(scorer, run_id, cost_usd, calls)
        except StoreError as error:  # Losing the verdict too would mean paying twice.
            logger.warning("A call that cost $%s is missing from the spend: %s", cost_usd, error)


def _size(receipts: list[Receipt]) -> int:
    return sum(receipt.size for receipt in receipts)
