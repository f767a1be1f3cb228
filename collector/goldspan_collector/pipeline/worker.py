"""The worker: assembles traces that have stopped receiving spans, and stores scored runs."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from goldspan_collector.config import Config
from goldspan_collector.pipeline.batch import TraceBatch, read_batch
from goldspan_collector.pipeline.cardinality import CardinalityLimit
from goldspan_collector.pipeline.scoring import Scoring
from goldspan_collector.store import Store, StoreError, queue, records, rows, runs
from goldspan_collector.store.client import Row
from goldspan_collector.store.queue import Receipt, SettledTrace, Shard
from goldspan_collector.store.records import TraceLocation
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.rows import PendingRun
from goldspan_collector.store.schema.tables import FEEDBACK, RUNS, SCORES
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.split import split_trace
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

BATCH_TRACES = 1000
POLL_SECONDS = 0.5  # Each batch has a fixed cost, so steady traffic is gathered for this long.
_LONGEST_REST_SECONDS = 5
# A run that claims to start this long after it arrived is placed at its arrival.
_MAX_CLOCK_LEAD_NS = 3600 * 10**9


@dataclass(frozen=True)
class Worker:
    store: Store
    config: Config
    prices: Prices
    scoring: Scoring
    shard: Shard
    wake_judge: Callable[[], None]
    _cardinality: CardinalityLimit = field(default_factory=CardinalityLimit)

    def step(self) -> float:
        started = time.monotonic()
        waiting = queue.settled(
            self.store,
            self.shard,
            settle_seconds=self.config.runs.settle_seconds,
            orphan_seconds=self.config.runs.orphan_seconds,
            limit=BATCH_TRACES,
        )
        if not waiting:
            return self._until_one_can_settle()
        batch = read_batch(self.store, waiting)
        self._work(batch)
        more = len(waiting) == BATCH_TRACES or len(batch.traces) < len(waiting)
        return 0 if more else max(started + POLL_SECONDS - time.monotonic(), 0)

    def _until_one_can_settle(self) -> float:
        settle_seconds = self.config.runs.settle_seconds
        if settle_seconds <= POLL_SECONDS:
            return POLL_SECONDS
        left = settle_seconds - (queue.longest_wait(self.store, self.shard) or 0)
        # With no time left, the oldest receipt is that of a trace which is still getting spans.
        return min(left, _LONGEST_REST_SECONDS) if left > 0 else POLL_SECONDS

    def _work(self, batch: TraceBatch) -> None:
        locations, stored = dict(batch.locations), batch.records
        pending_runs: dict[str, PendingRun] = {}
        incomplete: set[str] = set()
        for settled in batch.traces:
            key = settled.trace_id
            # Once earlier spans have expired, a late one alone would make a wrong run.
            if key not in stored or has_expired(stored[key]):
                continue
            try:
                trace = read_trace(stored[key])
                # A trace that is a run already need not wait for its root span again.
                complete = all(each.complete for each in split_trace(trace).runs)
                if not (settled.overdue or locations[key].time_ns or complete):
                    incomplete.add(key)
                elif run := assemble(trace, self.prices):
                    time_ns = locations[key].time_ns or _time(
                        run.start_ns, locations[key].arrived_ns
                    )
                    locations[key] = replace(locations[key], time_ns=time_ns)
                    pending = PendingRun(
                        run=run,
                        time_ns=time_ns,
                        arrived_ns=locations[key].arrived_ns,
                        written=locations[key].written,
                        revision=_revision(stored[key]),
                        upstream_rate=run.upstream_rate or self.config.sampling.upstream_rate,
                    )
                    pending_runs[key] = self._limit_cardinality(pending)
            except Exception as error:  # One poisonous trace must not stop the others.
                logger.exception("Could not assemble trace %s", key)
                locations[key] = _with_error(locations[key], error)

        # Written first, since it fixes each run's time, and with it the key of all that follows.
        records.write_locations(self.store, locations.values())
        to_judge, errors = self._write_bisecting(list(pending_runs.values()), batch.earlier)
        for key in errors:
            del pending_runs[key]
        records.write_locations(
            self.store, (_with_error(locations[key], errors[key]) for key in errors)
        )
        moved = [
            receipt
            for settled in batch.traces
            for receipt in _next_receipts(
                settled, pending_runs.get(settled.trace_id), incomplete, to_judge
            )
        ]
        queue.move(self.store, moved)
        if to_judge:
            self.wake_judge()

    def _limit_cardinality(self, pending: PendingRun) -> PendingRun:
        columns = rows.dimension_columns(pending)
        slices = self._cardinality.slices(columns)
        changed = {name: value for name, value in slices.items() if value != columns[name]}
        return replace(pending, slices=changed) if changed else pending

    def _write_bisecting(
        self, pending_runs: list[PendingRun], known: list[TraceLocation]
    ) -> tuple[set[str], dict[str, Exception]]:
        """Like `_write`, but bisects a batch that fails until the failing runs are found."""
        try:
            return self._write(pending_runs, known), {}
        except StoreError:
            raise
        except Exception as error:
            if not pending_runs:
                raise
            if len(pending_runs) == 1:
                logger.exception("Could not score or store trace %s", pending_runs[0].run.trace_id)
                return set(), {pending_runs[0].run.trace_id: error}
        first, second = (self._write_bisecting(pending_runs[half::2], known) for half in (0, 1))
        return first[0] | second[0], first[1] | second[1]

    def _write(self, pending_runs: list[PendingRun], known: list[TraceLocation]) -> set[str]:
        """Scores and stores what has changed. Returns the traces that wait for a sampled scorer."""
        earlier_runs = runs.find_runs(self.store, known)
        earlier_scores = runs.find_scores(self.store, known)
        changed = [
            each
            for each in pending_runs
            if earlier_runs.get(each.run.trace_id, {}).get("revision") != each.revision
        ]
        changed, scores = self.scoring.score(changed, earlier_scores)
        feedback = [
            rows.dimension_columns(each) | columns
            for each in pending_runs
            for columns in rows.feedback_columns(each.run)
        ]
        run_rows = [rows.dimension_columns(each) | rows.run_columns(each) for each in changed]
        self.store.insert(FEEDBACK, feedback)
        self.store.insert(SCORES, scores)
        # Last, so that a run whose revision is stored has all its scores.
        self.store.insert(RUNS, run_rows)
        earlier: list[Row] = [row for each in earlier_scores.values() for row in each.values()]
        return {row["trace_id"] for row in scores + earlier if row["status"] == "waiting"}


def _with_error(location: TraceLocation, error: Exception) -> TraceLocation:
    return replace(location, fault=type(error).__name__, written=location.written + 1)


def _time(start_ns: int, arrived_ns: int) -> int:
    return start_ns if 0 < start_ns <= arrived_ns + _MAX_CLOCK_LEAD_NS else arrived_ns


def _revision(stored: Iterable[Record]) -> int:
    """Hashes a trace's content. A resend or added feedback leaves the hash unchanged."""
    # The size tells a span from a fuller version of it.
    keys = sorted((r.signal, r.id, len(r.payload)) for r in stored if r.signal in ("span", "log"))
    return int.from_bytes(blake2b(repr(keys).encode(), digest_size=8).digest())


def _next_receipts(
    settled: SettledTrace, pending: PendingRun | None, incomplete: set[str], to_judge: set[str]
) -> list[Receipt]:
    if pending is None:
        stage: queue.Stage = "incomplete" if settled.trace_id in incomplete else "done"
        return [receipt.at(stage) for receipt in settled.receipts]
    stream = rows.dimension_columns(pending)
    latest, *others = sorted(settled.receipts, key=lambda receipt: -receipt.arrived_ns)
    latest = replace(latest, service=stream["service"], environment=stream["environment"])
    moved = [latest.at("monitoring"), *(receipt.at("done") for receipt in others)]
    return [*moved, latest.for_judge()] if settled.trace_id in to_judge else moved
