"""Stored traces, written back as OTLP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.alerts import find_alert
from goldspan_collector.store import Store, records, retention, selection
from goldspan_collector.store.selection import Selection
from goldspan_traces.otlp.codec import encode_json

router = APIRouter(prefix="/api")

_PAGE = 200
_EXPIRED = "has expired ([retention] content_days); only figures are left"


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
    """OTLP/JSON lines: of the traces named, an alert's examples, or the latest runs that match.

    Traces whose content has expired are left out; 410 if one was named, or if no other is left.
    """
    store = collector.store
    named = [each.lower() for each in trace_id or ()]
    if missing := set(named) - records.locations(store, named).keys():
        raise HTTPException(404, f"no trace {min(missing)[:40]!r} is stored and settled")
    if expired := _expired(store, named):
        raise HTTPException(410, f"the content of trace {min(expired)} {_EXPIRED}")
    if alert:
        found = find_alert(store, alert)
        named += [key for finding in (found.lead, *found.findings) for key in finding.examples]
        if named and _expired(store, named) == set(named):
            raise HTTPException(410, f"the content of the alert's examples {_EXPIRED}")
    pages: Iterator[Sequence[str]]
    if trace_id or alert:
        pages = iter([list(dict.fromkeys(named))[:limit]])
    else:
        chosen = Selection(period=period, filters=filters, failed=failed)
        readable = replace(chosen, period=retention.with_content(store, period))
        if not selection.keys(store, readable, 1) and selection.keys(store, chosen, 1):
            raise HTTPException(410, f"the content of every run that matches {_EXPIRED}")
        pages = _pages(store, readable, limit)
    return StreamingResponse(_lines(store, pages), media_type="application/jsonl")


def _expired(store: Store, trace_ids: Sequence[str]) -> set[str]:
    since = retention.content_since(store)
    locations = records.locations(store, trace_ids).values()
    old = {
        each.trace_id: each.minutes for each in locations if min(each.minutes, default=0) < since
    }
    return {key for key, held in records.read(store, old).items() if retention.has_expired(held)}


def _pages(store: Store, chosen: Selection, limit: int) -> Iterator[list[str]]:
    before = None
    while limit and (keys := selection.keys(store, chosen, min(limit, _PAGE), before)):
        yield [trace_id for _, trace_id in keys]
        before, limit = keys[-1], limit - len(keys)


def _lines(store: Store, pages: Iterator[Sequence[str]]) -> Iterator[str]:
    for trace_ids in pages:
        stored = records.read_by_id(store, trace_ids)
        traces = (stored.get(trace_id, ()) for trace_id in trace_ids)
        whole = (trace for trace in traces if not retention.has_expired(trace))
        yield "".join(f"{line}\n" for trace in whole for line in encode_json(trace))
