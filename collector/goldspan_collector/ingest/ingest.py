"""Decodes, redacts and stores an OTLP request, for HTTP and gRPC alike."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from goldspan_collector.feedback import responses
from goldspan_collector.ingest.backpressure import Backpressure
from goldspan_collector.ingest.drop_reports import drop_reports
from goldspan_collector.limits import Limits
from goldspan_collector.store import Store, records, rows
from goldspan_collector.store.client import Row
from goldspan_collector.store.gaps import NO_TRACE_ID
from goldspan_collector.store.group_commit import GroupCommit
from goldspan_collector.store.schema.tables import INGEST
from goldspan_traces.otlp import codec
from goldspan_traces.redaction.redactor import Redactor

MAX_BODY_BYTES = 64 * 2**20  # Before and after decompression, as OTLP recommends.
RETRY_AFTER_SECONDS = 1  # Exporters drop a batch at once if told to wait past their deadline.
_COUNTED = ("accepted", "rejected", "refused_requests")
_UNTRACED = "an event without a trace id belongs to no run, and is not stored"
_MAX_SERVICES = 1000  # Whose log records without a trace id are counted by name between writes.


class Ingest:
    def __init__(self, store: Store, redactor: Redactor, limits: Limits) -> None:
        self._store = store
        self.redactor = redactor
        self._counts: Counter[tuple[str | None, str]] = Counter()  # By reason and column.
        self._stored: Counter[tuple[str | None, str]] = Counter()
        self._untraced: Counter[str | None] = Counter()  # By service, since they were stored.
        self._counting = threading.Lock()
        self._records = GroupCommit(
            "the received spans", partial(records.write, store), limits.commit_seconds
        )
        self.backpressure = Backpressure(limits)  # A request is admitted before its body is read.
        self.on_write: Callable[[], None] | None = None
        self.on_wait: Callable[[], None] | None = None  # An evaluation event waits for its run.

    @property
    def bytes_in_flight(self) -> int:
        return self.backpressure.bytes

    def receive(self, body: bytes, kind: codec.Kind, *, json: bool = False) -> Message:
        """Stores a request durably, and returns the reply. Raises InputError or StoreError."""
        batch = codec.decode(body, kind=kind, json=json)
        redacted = [self.redactor.record(record) for record in batch.records]
        redacted, waiting = responses.place(self._store, redacted)
        if waiting and self.on_wait:
            self.on_wait()
        self._records.write(redacted)
        self._store.insert(INGEST, drop_reports(redacted))
        if self.on_write:
            self.on_write()
        self._count(None, "accepted", len(batch.records))
        self._count("invalid", "rejected", batch.rejected)
        if kind == "logs":
            logs = ExportLogsServiceResponse()
            self._count_untraced(batch.untraced)
            if rejected := batch.rejected + batch.untraced_events:
                logs.partial_success.rejected_log_records = rejected
                logs.partial_success.error_message = batch.message or _UNTRACED
            return logs
        traces = ExportTraceServiceResponse()
        if batch.rejected:
            traces.partial_success.rejected_spans = batch.rejected
            traces.partial_success.error_message = batch.message
        return traces

    def count_refusal(self, reason: str) -> None:
        """Exporters log a refusal at best, so it has to show on our side."""
        self._count(reason, "refused_requests", 1)

    def totals(self) -> Counter[tuple[str | None, str]]:
        """Counts by reason and column since the process began. They only grow."""
        with self._counting:
            return +self._counts

    def store_counts(self) -> None:
        counts = self.totals() - self._stored
        with self._counting:
            untraced = +self._untraced
        by_reason: list[Row] = [
            {"reason": reason, **{column: counts[reason, column] for column in _COUNTED}}
            for reason in {reason for reason, _ in counts} - {NO_TRACE_ID}
        ]
        nothing = dict.fromkeys(_COUNTED, 0)
        by_service: list[Row] = [
            nothing | {"reason": NO_TRACE_ID, "rejected": count, "service": service}
            for service, count in untraced.items()
        ]
        self._store.insert(INGEST, [row | {"service": None} for row in by_reason] + by_service)
        self._stored += counts
        with self._counting:
            self._untraced -= untraced

    def _count_untraced(self, by_service: Counter[str]) -> None:
        for service, count in by_service.items():
            self._count(NO_TRACE_ID, "rejected", count)
            with self._counting:
                has_room = len(self._untraced) < _MAX_SERVICES
                self._untraced[rows.label(service or None) if has_room else None] += count

    def _count(self, reason: str | None, column: str, count: int) -> None:
        with self._counting:
            self._counts[reason, column] += count
