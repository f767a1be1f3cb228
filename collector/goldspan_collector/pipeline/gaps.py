"""Notes what arrived of a trace that made no run, and logs what a service's traces lack."""

import logging
import time
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from goldspan_collector.pipeline import advice
from goldspan_collector.pipeline.batch import TraceRead
from goldspan_collector.store import Store, records, rows
from goldspan_collector.store.records import TraceLocation
from goldspan_traces import Run
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.run import PRODUCTION
from goldspan_traces.values import label

logger = logging.getLogger(__name__)

_SAMPLED_SPANS = 20
_NAMES_SHOWN = 3
_REPEAT_SECONDS = 3600
_MAX_REMEMBERED = 10_000


class Gaps:
    """Each gap is logged once an hour for a service, and not at all once a run was without it."""

    def __init__(self) -> None:
        self._next: dict[tuple[str | None, str], float] = {}

    def without_run(self, read: TraceRead) -> TraceLocation:
        """Returns the trace's location, with its service and a few words on its spans."""
        spans = (each.record for each in read.records.values() if _is_whole_span(each.record))
        sample = read_trace(islice(spans, _SAMPLED_SPANS)).spans
        if not sample:
            return read.location
        service = rows.label(label(sample[0].resource.get("service.name")))
        names = list(dict.fromkeys(f'"{span.name[:60]}"' for span in sample))[:_NAMES_SHOWN]
        arrival = ", ".join(names) + (f" from {sample[0].scope}" if sample[0].scope else "")
        # Without its root span, the trace may yet turn out to be part of a run.
        rooted = any(span.parent_id is None or span.is_entry_point for span in sample)
        if rooted and self._is_due(service, "runs"):
            text = "%s has sent spans (%s), but none has become a run so far. %s"
            logger.info(text, advice.name_of(service), arrival, advice.FOR_NO_RUNS)
        return replace(read.location, service=service, arrival=rows.label(arrival), rooted=rooted)

    def left_out(self, store: Store, read: TraceRead) -> TraceLocation:
        """Returns the location of a trace that could not be read, with its service."""
        return replace(read.location, service=rows.label(records.service_of(store, read.location)))

    def check(self, run: Run, scopes: Collection[str]) -> None:
        if run.origin != PRODUCTION:
            return
        service, name = rows.label(run.service), advice.name_of(rows.label(run.service))
        self._rule_out(service, "runs")
        if run.truncated_by and self._is_due(service, " ".join(run.truncated_by)):
            text = "%s sent incomplete spans in trace %s, so its run is truncated. %s"
            logger.warning(text, name, run.trace_id, advice.for_truncation(run.truncated_by))
        if run.error or run.cancelled or run.truncated:
            return
        if run.input is not None or run.output is not None:
            self._rule_out(service, "text")
        elif self._is_due(service, "text"):
            logger.info("%s sends runs without text. %s", name, advice.for_no_text(scopes))
        if run.input_tokens is not None or run.output_tokens is not None:
            self._rule_out(service, "usage")
        elif run.llm_calls and self._is_due(service, "usage"):
            remedy = advice.for_no_usage(scopes)
            logger.info("%s sends model calls without token counts. %s", name, remedy)

    def _is_due(self, service: str | None, gap: str) -> bool:
        now = time.monotonic()
        if now < self._next.get((service, gap), now):
            return False
        self._remember(service, gap, now + _REPEAT_SECONDS)
        return True

    def _rule_out(self, service: str | None, gap: str) -> None:
        self._remember(service, gap, float("inf"))

    def _remember(self, service: str | None, gap: str, until: float) -> None:
        if len(self._next) >= _MAX_REMEMBERED:
            self._next.clear()
        self._next[service, gap] = until


def _is_whole_span(record: Record) -> bool:
    return record.signal == "span" and bool(record.payload)  # An expired one is blank.
