"""The worker: assembles the runs that have stopped receiving spans, and stores them scored."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from goldspan_collector.config import Config
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline.assembler import AssembledTrace, Assembler, changes_of
from goldspan_collector.pipeline.batch import TraceRead, read_batch, read_whole, refuse
from goldspan_collector.pipeline.cardinality import CardinalityLimit
from goldspan_collector.pipeline.changes import Changes, deleted
from goldspan_collector.pipeline.copies import find_copies
from goldspan_collector.pipeline.gaps import Gaps
from goldspan_collector.pipeline.model_names import ModelNames
from goldspan_collector.pipeline.pauses import Pauses
from goldspan_collector.pipeline.processes import AssemblyProcesses, Chunk, finish, spare_cores
from goldspan_collector.pipeline.scoring import Scoring, is_deferred
from goldspan_collector.pipeline.writing import RunWriter
from goldspan_collector.store import (
    Store,
    branches,
    queue,
    records,
    rows,
    run_locations,
)
from goldspan_collector.store.queue import Receipt, Shard
from goldspan_collector.store.rows import PendingRun
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces.assembly.copies import TracedCall
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

BATCH_TRACES = 1000
POLL_SECONDS = 0.5
_LONGEST_GATHERING = 2.0


@dataclass(frozen=True)
class _TraceWork:
    read: TraceRead
    changes: Changes
    runs: list[tuple[RunLocation, PendingRun]]


@dataclass(frozen=True)
class _Batch:
    chunks: list[Chunk]
    trace_ids: set[str]
    is_full: bool  # It left settled traces in the queue.


class Worker:
    """With a backlog, other processes assemble the next batch while it stores the current one."""

    def __init__(
        self,
        store: Store,
        config: Config,
        prices: Prices,
        scoring: Scoring,
        shard: Shard,
        wake_judge: Callable[[], None],
        limits: Limits,
    ) -> None:
        self.store, self.config, self.prices, self.scoring = store, config, prices, scoring
        self.shard, self.wake_judge, self.limits = shard, wake_judge, limits
        pure = [s for s in scoring.scorers if s.pure and not (s.needs_case or is_deferred(s))]
        self._assembler = Assembler(prices, config.dimensions, config.sampling.upstream_rate, pure)
        self._processes = AssemblyProcesses(self._assembler)
        self._cardinality, self._gaps = CardinalityLimit(limits), Gaps()
        self._models, self._pauses = ModelNames(store), Pauses()
        self._next: _Batch | None = None
        self._stored_at, self._is_behind = 0.0, False
        self.on_caught_up: Callable[[], None] = lambda: None

    def step(self) -> float:
        started = time.monotonic()
        batch, self._next = self._next, None
        # After a pause, as for a lost lease, another worker may have done what was read ahead.
        if started - self._stored_at > POLL_SECONDS:
            batch = None
        if not (batch := batch or self._begin()):
            self._note_backlog(is_behind=False)
            return self._until_one_can_settle()
        is_shared = any(chunk.shared for chunk in batch.chunks)
        following = self._begin(after=batch) if is_shared else None
        assemble = partial(self._assembler.assemble, find=self._changes)
        assembled = list(finish(batch.chunks, following.chunks if following else (), assemble))
        self._models.learn(pending for _, trace in assembled for _, pending, *_ in trace.runs)
        works = [self._described(self._work(read, trace)) for read, trace in assembled]
        self._drop_copies(works, [c for _, t in assembled for run in t.runs for c in run.calls])
        self._store(works)
        self._pauses.note(work.read for work in works)
        self._next, self._stored_at = following, time.monotonic()
        self._note_backlog(is_behind=batch.is_full or following is not None)
        if self._is_behind or any(work.read.has_more or work.read.postponed for work in works):
            return 0
        return max(started + self._gathering_seconds - time.monotonic(), 0)

    def close(self) -> None:
        self._processes.stop()

    @property
    def _gathering_seconds(self) -> float:
        """Each look at the queue has a fixed cost, so steady traffic is gathered for a while."""
        return min(max(POLL_SECONDS, self.config.runs.settle_seconds / 5), _LONGEST_GATHERING)

    def _note_backlog(self, *, is_behind: bool) -> None:
        if self._is_behind and not is_behind:
            self.on_caught_up()
        self._is_behind = is_behind
        self._processes.stop_if_idle()

    def _begin(self, after: _Batch | None = None) -> _Batch | None:
        taken = self._pauses.paused().union(after.trace_ids if after else ())
        settled = queue.settled(
            self.store,
            self.shard,
            settle_seconds=self.config.runs.settle_seconds,
            orphan_seconds=self.config.runs.orphan_seconds,
            open_seconds=self.limits.open_trace_seconds,
            limit=BATCH_TRACES + len(taken),
        )
        if not (waiting := [each for each in settled if each.trace_id not in taken][:BATCH_TRACES]):
            return None
        if after and not after.is_full and len(waiting) < BATCH_TRACES:
            return None  # The backlog is gone, so these can be gathered as usual.
        reads = read_batch(self.store, waiting, self.limits)
        is_full = len(waiting) == BATCH_TRACES or len(reads) < len(waiting)
        chunks = self._processes.begin(reads, share=bool((is_full or after) and spare_cores()))
        return _Batch(chunks, {read.location.trace_id for read in reads}, is_full)

    def _until_one_can_settle(self) -> float:
        settle_seconds = self.config.runs.settle_seconds
        if settle_seconds <= POLL_SECONDS:
            return POLL_SECONDS
        left = settle_seconds - (queue.longest_wait(self.store, self.shard) or 0)
        # With no time left, the oldest receipt is that of a trace which is still getting spans.
        return min(left, self.limits.idle_worker_seconds) if left > 0 else self._gathering_seconds

    def _work(self, read: TraceRead, trace: AssembledTrace) -> _TraceWork:
        work, fault = _TraceWork(read, trace.changes, []), trace.fault
        for location, pending, scopes, _ in trace.runs:
            named = self._models.named(pending)
            try:
                self._gaps.check(pending.run, scopes)
                work.runs.append((location, self._limit_cardinality(named)))
            except Exception as error:  # One poisonous run must not stop the others.
                logger.exception("Could not make a row of run %s", location.run_id)
                fault = type(error).__name__
        if fault:
            read.location = replace(read.location, fault=fault)
        return work

    def _described(self, work: _TraceWork) -> _TraceWork:
        """Notes what arrived of a trace that makes no run, so that it is not taken in silence."""
        read = work.read
        if read.location.fault:
            read.location = self._gaps.left_out(self.store, read)
        elif not (work.runs or work.changes.waiting or read.stored or read.overview.runs):
            read.location = self._gaps.without_run(read)
        return work

    def _changes(self, read: TraceRead) -> Changes:
        """Reads more of a trace whose new spans call for it."""
        changes = changes_of(read)
        if changes.reaches_further:
            read_whole(self.store, read)
            return self._changes(read) if read.grouping is None else changes
        if read.has_more and not (changes.separable or read.location.has_branches):
            refuse(read)
            return Changes()
        return changes

    def _drop_copies(self, batch: Sequence[_TraceWork], calls: list[TracedCall]) -> None:
        """A model call that two traces record counts once, in the framework's run."""
        own = {location.run_id for work in batch for location, _ in work.runs}
        copies = find_copies(self.store, self.prices, own, calls)
        gone = copies.stored
        for work in batch:
            work.runs[:] = [pair for pair in work.runs if pair[0].run_id not in copies.in_batch]
            gone += [each for each in work.read.stored if each.run_id in copies.in_batch]
        now = time.time_ns()
        gone = [replace(each, deleted=True, written=max(now, each.written + 1)) for each in gone]
        RunWriter(self.store, self.scoring).delete(gone, {})

    def _limit_cardinality(self, pending: PendingRun) -> PendingRun:
        columns = rows.dimension_columns(pending)
        slices = self._cardinality.slices(columns)
        changed = {name: value for name, value in slices.items() if value != columns[name]}
        return replace(pending, slices=changed) if changed else pending

    def _store(self, batch: Sequence[_TraceWork]) -> None:
        """Each write is such that doing the batch again from its receipts gives the same result."""
        store, writer = self.store, RunWriter(self.store, self.scoring)
        for work in batch:  # Until its branches are stored anew, a trace must be read whole.
            if work.read.grouping is None and work.read.records:
                work.read.location = replace(work.read.location, has_branches=False)
        records.write_locations(store, (work.read.location for work in batch))
        # These fix each run's time, and with it the key of all that follows.
        run_locations.write(store, (location for work in batch for location, _ in work.runs))
        gone = [deleted(work.read, each) for work in batch for each in work.changes.gone]
        writer.delete(gone, dict(heir for work in batch for heir in _heirs(work)))
        known = {each.run_id: each for work in batch for each in work.read.stored}
        to_judge, errors = writer.write([run for work in batch for _, run in work.runs], known)
        branches.write(
            store,
            ((e, work.read.location.written) for work in batch for e in work.changes.branches),
        )
        records.write_locations(store, filter(None, (_finished(work, errors) for work in batch)))
        queue.move(store, [each for work in batch for each in _next_receipts(work, to_judge)])
        if to_judge:
            self.wake_judge()


def _heirs(work: _TraceWork) -> Iterator[tuple[str, RunLocation]]:
    """For each run that is gone, the run that has its first span now."""
    if work.changes.gone:
        holder = {key: location for location, _ in work.runs for key in location.record_ids}
        for each in work.changes.gone:
            if heir := holder.get(next(iter(each.record_ids), "")):
                yield each.run_id, heir


def _finished(work: _TraceWork, errors: Mapping[str, Exception]) -> records.TraceLocation | None:
    """The trace's location, if storing its runs has changed it."""
    before = work.read.location
    failed = (errors[location.run_id] for location, _ in work.runs if location.run_id in errors)
    fault = next((type(error).__name__ for error in failed), before.fault)
    has_branches = before.has_branches or bool(work.changes.branches)
    if (fault, has_branches) == (before.fault, before.has_branches):
        return None
    services = (run.run.service for location, run in work.runs if location.run_id in errors)
    before = replace(before, service=rows.label(next(services, before.service)))
    return replace(before, fault=fault, has_branches=has_branches, written=before.written + 1)


def _next_receipts(work: _TraceWork, to_judge: set[str]) -> Iterator[Receipt]:
    read, settled = work.read, work.read.settled
    taken = [each for each in settled.receipts if settled.overdue or not settled.is_fresh(each)]
    streams = {
        (columns["service"], columns["environment"])
        for columns in (rows.dimension_columns(run) for _, run in work.runs)
    }
    for receipt in taken:
        if waiting := _waiting(work, receipt):
            if receipt.stage == "received" or waiting != receipt.record_ids:
                yield replace(receipt, record_ids=waiting).at("incomplete")
        elif streams:
            service, environment = streams.pop()
            stream = replace(receipt, record_ids="", service=service, environment=environment)
            yield stream.at("monitoring")
        else:
            yield replace(receipt, record_ids="").at("done")
    latest = max(settled.receipts, key=lambda receipt: receipt.arrived_ns)
    for service, environment in streams:
        yield latest.further("monitoring", service=service, environment=environment)
    for location, run in work.runs:
        if location.run_id in to_judge:
            columns = rows.dimension_columns(run)
            size = sum(len(read.records[key].record.payload) for key in location.record_ids)
            stream_of = {name: columns[name] for name in ("root_id", "service", "environment")}
            yield latest.further("judging", size=size, **stream_of)
    yield from _postponed(latest, read)


def _waiting(work: _TraceWork, receipt: Receipt) -> str:
    """The receipt's records whose runs are not ready, as a receipt holds them."""
    read, waiting = work.read, work.changes.waiting
    unread = read.grouping is not None and receipt.stage == "incomplete"
    if not (waiting or unread):
        return ""
    ids = receipt.ids or waiting  # Version 0.1 listed no records.
    return "".join(key for key in ids if key in waiting or (unread and key not in read.records))


def _postponed(latest: Receipt, read: TraceRead) -> Iterator[Receipt]:
    entries = sorted(read.postponed, key=lambda entry: entry.branch)
    most = min(queue.RECORDS_IN_A_RECEIPT, read.limits.trace_spans // 3)  # Well within one read.
    for at in range(0, len(entries), most):
        chunk = entries[at : at + most]
        ids, size = "".join(entry.id for entry in chunk), sum(entry.size for entry in chunk)
        yield latest.further("received", record_ids=ids, size=size)
