"""Gets the verdicts of the sampled scorers, apart from the worker, which never waits for them."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from goldspan_collector.config import Config
from goldspan_collector.conversations import went_on, with_earlier_turns
from goldspan_collector.scoring import Scoring
from goldspan_collector.store import Store, StoreError, queue, records, runs
from goldspan_collector.store.client import Row
from goldspan_collector.store.queue import Receipt, Shard
from goldspan_collector.store.rows import score_columns
from goldspan_collector.store.schema import SCORES
from goldspan_scorers import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run
from goldspan_traces.assemble import assemble
from goldspan_traces.prices import Prices
from goldspan_traces.record import Record
from goldspan_traces.span import read_trace

logger = logging.getLogger(__name__)

# After the judge's own quick retries. Meanwhile the score shows the error.
RETRY_SECONDS = (5, 30, 300, 1800)
_HELD = 400  # Runs in memory at once.


@dataclass(frozen=True)
class _Outcome:
    rows: list[Row]
    again_in: float | None  # Seconds until the rest of the run's scores can be tried.


class Judging:
    def __init__(
        self, store: Store, config: Config, prices: Prices, scoring: Scoring, shard: Shard
    ) -> None:
        self._store = store
        self._quiet_seconds = config.runs.conversation_quiet_seconds
        self._prices = prices
        self._scoring = scoring
        self._scorers = {scorer.name: scorer for scorer in scoring.scorers}
        self._shard = shard
        self._pool = ThreadPoolExecutor(config.judge.concurrency, thread_name_prefix="judge")
        self._held: dict[str, tuple[list[Receipt], Future[_Outcome]]] = {}

    def step(self) -> float:
        if len(self._held) <= _HELD // 2:
            self._take()
        if not self._held:
            return 2
        wait([future for _, future in self._held.values()], timeout=0.25)
        self._store_finished()
        return 0

    def close(self, timeout: float) -> None:
        """Keeps what was paid for: calls in flight get a moment to finish, and none starts."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._held = {key: held for key, held in self._held.items() if not held[1].cancelled()}
        wait([future for _, future in self._held.values()], timeout=timeout)
        self._store_finished()

    def _take(self) -> None:
        due = queue.for_judge(
            self._store, self._shard, limit=_HELD - len(self._held), but=self._held
        )
        if not due:
            return
        places = records.places(self._store, due)
        scores = runs.find_scores(self._store, places.values())
        stored = records.read(self._store, {key: place.minutes for key, place in places.items()})
        for key, receipts in due.items():
            rows = [row for row in scores[key].values() if _is_open(row)]
            self._held[key] = receipts, self._pool.submit(self._judge, rows, stored.get(key, []))

    def _store_finished(self) -> None:
        finished = {key: held for key, held in self._held.items() if held[1].done()}
        rows, moved = [], []
        for key, ((first, *others), future) in finished.items():
            try:
                outcome = future.result()
            except Exception:
                logger.exception("Could not judge trace %s, and will try again", key)
                outcome = _Outcome([], RETRY_SECONDS[0])
            rows += outcome.rows
            delay = outcome.again_in
            moved.append(
                first.at("monitoring") if delay is None else first.at("judging", delay=delay)
            )
            moved += [receipt.at("done") for receipt in others]
        # If these fail the verdicts stay held, so that they are not paid for again.
        self._store.insert(SCORES, rows)
        queue.move(self._store, moved)
        for key in finished:
            del self._held[key]

    def _judge(self, rows: list[Row], stored: list[Record]) -> _Outcome:
        run = assemble(read_trace(stored), self._prices) if rows and stored else None
        verdicts, delays = [], []
        for row in rows:
            scorer = self._scorers.get(row["name"])
            quiet_in = self._quiet_seconds - (time.time_ns() - row["arrived"]) / 1e9
            if scorer and scorer.per_conversation and row["session_id"] and quiet_in > 0:
                delays.append(quiet_in)
                continue
            score = self._score(scorer, run, row)
            if scorer and scorer.paid:
                self._charge(scorer, row["trace_id"], score.cost_usd)
            attempts = row["attempts"] + 1
            # One step up: a verdict replaces its waiting row, but never a later revision's.
            verdict = row | {"written": row["written"] + 1, "attempts": attempts}
            version = scorer.version if scorer else row["scorer_version"]
            verdicts.append(
                verdict | score_columns(replace(score, name=row["name"], version=version))
            )
            if _is_open(verdicts[-1]):
                delays.append(RETRY_SECONDS[attempts - 1])
        return _Outcome(verdicts, min(delays, default=None))

    def _score(self, scorer: Scorer | None, run: Run | None, row: Row) -> Score:
        if scorer is None or scorer.unavailable:
            return Score.error("the scorer was turned off before this run's turn", cause="disabled")
        if run is None:
            return Score.error("the run's spans are no longer stored", cause="expired")
        if scorer.per_conversation and went_on(self._store, row["time"], run):
            reason = "the conversation went on, and is judged at its last turn"
            return Score.skipped(reason, cause="not_last_turn")
        if scorer.per_conversation or scorer.needs_case:
            (run,) = with_earlier_turns(self._store, [(row["time"], run)])
        if scorer.paid and not self._scoring.sampler.may_spend():
            # An error, not a skip: the verdict is missing, and the rate is reweighted for it.
            return Score.error("the day's budget was spent first", cause="over_budget")
        run = replace(run, intent=run.intent or row["intent"])
        return apply(scorer, run, self._scoring.case(scorer, row["case_id"]))

    def _charge(self, scorer: Scorer, trace_id: str, cost_usd: float | None) -> None:
        try:
            self._scoring.sampler.charge(scorer, trace_id, cost_usd)
        except StoreError as error:  # Losing the verdict too would mean paying twice.
            logger.warning("A call that cost $%s is missing from the spend: %s", cost_usd, error)


def _is_open(row: Row) -> bool:
    retry = row["cause"] == "unavailable" and row["attempts"] <= len(RETRY_SECONDS)
    return bool(row["status"] == "waiting" or retry)
