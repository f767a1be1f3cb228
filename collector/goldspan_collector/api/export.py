"""Stored traces, written back as OTLP."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from goldspan_collector.api.shared import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.store import Store, alerts, records, selection
from goldspan_collector.store.selection import Selection
from goldspan_traces.otlp import encode_json

router = APIRouter(prefix="/api")

_PAGE = 200


@router.get("/export")
def export(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    trace_id: Annotated[list[str] | None, Query(max_length=1000)] = None,
    alert: str | None = None,
    failed: str | None = None,
    limit: Annotated[int, Query(ge=1)] = 2**62,
) -> StreamingResponse:
    """OTLP/JSON lines: of the traces named, an alert's examples, or the latest runs that match."""
    store = collector.store
    named = [each.lower() for each in trace_id or ()]
    if missing := set(named) - records.places(store, named).keys():
        raise HTTPException(404, f"no trace {min(missing)[:40]!r} is stored and settled")
    if alert:
        found = alerts.find(store, alert)
        if found is None:
            raise HTTPException(404, f"there is no alert {alert[:40]!r}")
        named += [key for finding in (found.lead, *found.findings) for key in finding.examples]
    pages: Iterator[Sequence[str]]
    if trace_id or alert:
        pages = iter([list(dict.fromkeys(named))[:limit]])
    else:
        pages = _pages(store, Selection(period=period, filters=filters, failed=failed), limit)
    return StreamingResponse(_lines(store, pages), media_type="application/jsonl")


def _pages(store: Store, chosen: Selection, limit: int) -> Iterator[list[str]]:
    before = None
    while limit and (keys := selection.page(store, chosen, min(limit, _PAGE), before)):
        yield [trace_id for _, trace_id in keys]
        before, limit = keys[-1], limit - len(keys)


def _lines(store: Store, pages: Iterator[Sequence[str]]) -> Iterator[str]:
    for trace_ids in pages:
        stored = records.read_by_id(store, trace_ids)
        traces = (stored.get(trace_id, ()) for trace_id in trace_ids)
        yield "".join(f"{line}\n" for trace in traces for line in encode_json(trace))
