"""The worker: assembles the runs that have stopped receiving spans, and stores them scored."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from goldspan_collector.config import Config
from goldspan_collector.limits import Limits
from goldspan_collector.pipeline.batch import TraceRead, read_batch, read_whole, refuse
from goldspan_collector.pipeline.cardinality import CardinalityLimit
from goldspan_collector.pipeline.changes import Changes, deleted, find_changes, locate, revision
from goldspan_collector.pipeline.copies import find_copies
from goldspan_collector.pipeline.gaps import Gaps
from goldspan_collector.pipeline.scoring import Scoring
from goldspan_collector.pipeline.writing import RunWriter
from goldspan_collector.store import (
    Store,
    StoreError,
    branches,
    queue,
    records,
    rows,
    run_locations,
)
from goldspan_collector.store.queue import Receipt, Shard
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.rows import PendingRun
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

BATCH_TRACES = 1000
POLL_SECONDS = 0.5  # Each batch has a fixed cost, so steady traffic is gathered for this long.


@dataclass(frozen=True)
class _TraceWork:
    read: TraceRead
    changes: Changes
    runs: list[tuple[RunLocation, PendingRun]] = field(default_factory=list)


@dataclass(frozen=True)
class Worker:
    store: Store
    config: Config
    prices: Prices
    scoring: Scoring
    shard: Shard
    wake_judge: Callable[[], None]
    limits: Limits

    @cached_property
    def _cardinality(self) -> CardinalityLimit:
        return CardinalityLimit(self.limits)

    _gaps: Gaps = field(default_factory=Gaps)

    def step(self) -> float:
        started = time.monotonic()
        waiting = queue.settled(
            self.store,
            self.shard,
            settle_seconds=self.config.runs.settle_seconds,
            orphan_seconds=self.config.runs.orphan_seconds,
            open_seconds=self.limits.open_trace_seconds,
            limit=BATCH_TRACES,
        )
        if not waiting:
            return self._until_one_can_settle()
        reads = read_batch(self.store, waiting, self.limits)
        batch = [self._described(self._assemble(read)) for read in reads]
        self._drop_copies(batch)
        self._store(batch)
        more = len(waiting) == BATCH_TRACES or len(reads) < len(waiting)
        more = more or any(read.has_more or read.postponed for read in reads)
        return 0 if more else max(started + POLL_SECONDS - time.monotonic(), 0)

    def _until_one_can_settle(self) -> float:
        settle_seconds = self.config.runs.settle_seconds
        if settle_seconds <= POLL_SECONDS:
            return POLL_SECONDS
        left = settle_seconds - (queue.longest_wait(self.store, self.shard) or 0)
        # With no time left, the oldest receipt is that of a trace which is still getting spans.
        return min(left, self.limits.idle_worker_seconds) if left > 0 else POLL_SECONDS

    def _assemble(self, read: TraceRead) -> _TraceWork:
        try:
            work = _TraceWork(read, self._changes(read))
        except StoreError:
            raise
        except Exception as error:  # One poisonous trace must not stop the others.
            logger.exception("Could not assemble trace %s", read.location.trace_id)
            read.location = replace(read.location, fault=type(error).__name__)
            return _TraceWork(read, Changes())
        stored = {each.run_id: each for each in read.stored}
        for ready in work.changes.ready:
            try:
                if run := assemble(ready.spans.trace, self.prices, self.config.dimensions):
                    self._gaps.check(run, ready.spans.trace)
                    location = locate(read, ready, run, stored.get(run.id))
                    pending = PendingRun(
                        run=run,
                        time_ns=location.time_ns,
                        arrived_ns=location.arrived_ns,
                        written=location.written,
                        revision=revision(read, location),
                        scored_revision=location.scored_revision,
                        upstream_rate=run.upstream_rate or self.config.sampling.upstream_rate,
                    )
                    work.runs.append((location, self._limit_cardinality(pending)))
            except Exception as error:  # Nor must one run stop the others of its trace.
                logger.exception("Could not assemble run %s", ready.spans.trace.run_id)
                read.location = replace(read.location, fault=type(error).__name__)
        return work

    def _described(self, work: _TraceWork) -> _TraceWork:
        """Notes what arrived of a trace that makes no run, so that it is not taken in silence."""
        read = work.read
        if read.location.fault:
            read.location = self._gaps.left_out(self.store, read)
        elif not (work.runs or work.changes.waiting or read.stored or read.stored_count):
            read.location = self._gaps.without_run(read)
        return work

    def _changes(self, read: TraceRead) -> Changes:
        # Once earlier spans have expired, a late one alone would make a wrong run.
        if read.location.fault or has_expired(each.record for each in read.records.values()):
            return Changes()
        changes = find_changes(read)
        if changes.reaches_further:
            read_whole(self.store, read)
            return self._changes(read) if read.grouping is None else changes
        if read.has_more and not (changes.separable or read.location.has_branches):
            refuse(read)
            return Changes()
        return changes

    def _drop_copies(self, batch: Sequence[_TraceWork]) -> None:
        """A model call that two traces record counts once, in the framework's run."""
        spans = {r.spans.trace.run_id: r.spans.trace for work in batch for r in work.changes.ready}
        runs = [(spans[at.run_id], each.run) for work in batch for at, each in work.runs]
        copies = find_copies(self.store, self.prices, runs)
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
