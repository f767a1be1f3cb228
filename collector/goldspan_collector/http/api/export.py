"""Stored runs and traces, written back as OTLP."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.alerts import find_alert
from goldspan_collector.queries.short_ids import full_id
from goldspan_collector.store import Store, records, retention, run_locations, selection
from goldspan_collector.store.run_locations import RunLocation
from goldspan_collector.store.selection import Selection
from goldspan_traces.dialects.registry import read_span
from goldspan_traces.otlp.codec import encode_json
from goldspan_traces.otlp.record import Record
from goldspan_traces.run_ids import root_id_of

router = APIRouter(prefix="/api")

_EXPIRED = "has expired ([retention] content_days); only figures are left"
_Ids = Annotated[list[str] | None, Query(max_length=1000)]


@router.get("/export")
def export(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    trace_id: _Ids = None,
    run_id: _Ids = None,
    alert: str | None = None,
    failed: str | None = None,
    limit: Annotated[int, Query(ge=1)] = 2**62,
) -> StreamingResponse:
    """OTLP/JSON lines: of the traces or runs named, an alert's examples, or the latest that match.

    Those whose content has expired are left out; 410 if one was named, or if no other is left.
    """
    store = collector.store
    found: Iterable[Sequence[Record]]
    if trace_id or run_id or alert:
        named = _named(
            store, *([full_id(store, key) for key in ids or ()] for ids in (trace_id, run_id))
        )
        found = [*named, *(_examples(store, alert) if alert else ())][:limit]
    else:
        chosen = Selection(period=period, filters=filters, failed=failed)
        readable = replace(chosen, period=retention.with_content(store, period))
        if not selection.keys(store, readable, 1) and selection.keys(store, chosen, 1):
            raise HTTPException(410, f"The content of every run that matches {_EXPIRED}.")
        found = _matching(store, readable, limit, collector.limits.page_runs)
    whole = (each for each in found if not retention.has_expired(each))
    lines = ("".join(f"{line}\n" for line in encode_json(each)) for each in whole)
    return StreamingResponse(lines, media_type="application/jsonl")


def _named(store: Store, ids: list[str], run_ids: list[str]) -> list[list[Record]]:
    """Either list takes either id. They differ for a run whose id is that of its trace."""
    exact = run_locations.find(store, run_ids)
    trace_ids = [key for key in ids if not root_id_of(key)]
    trace_ids += [key for key in run_ids if not (root_id_of(key) or key in exact)]
    run_ids = [key for key in (*run_ids, *ids) if key not in trace_ids]
    traces, runs = records.read_by_id(store, trace_ids), _runs(store, run_ids, set())
    for what, wanted, found in (("trace", trace_ids, traces), ("run", run_ids, runs)):
        if missing := set(wanted) - found.keys():
            raise HTTPException(404, f"No {what} {min(missing)[:60]!r} is stored and settled.")
        if expired := [key for key in wanted if retention.has_expired(found[key])]:
            raise HTTPException(410, f"The content of {what} {min(expired)} {_EXPIRED}.")
    return [*(traces[key] for key in dict.fromkeys(trace_ids)), *runs.values()]


def _examples(store: Store, alert_id: str) -> list[list[Record]]:
    alert = find_alert(store, alert_id)
    ids = [key for finding in (alert.lead, *alert.findings) for key in finding.examples]
    found = list(_runs(store, ids, set()).values())
    if found and all(map(retention.has_expired, found)):
        raise HTTPException(410, f"The content of the alert's examples {_EXPIRED}.")
    return found


def _matching(store: Store, chosen: Selection, limit: int, page: int) -> Iterator[list[Record]]:
    before, written = None, set[str]()
    while limit and (keys := selection.keys(store, chosen, min(limit, page), before)):
        found = _runs(store, [run_id for _, run_id in keys], written)
        yield from (found[run_id] for _, run_id in keys if run_id in found)
        before, limit = keys[-1], limit - len(keys)


def _runs(store: Store, ids: Sequence[str], written: set[str]) -> dict[str, list[Record]]:
    """`written` notes the spans above runs, so that one which groups many is exported once."""
    locations = run_locations.resolve(store, ids)
    stored = run_locations.read_records(store, locations.values())
    return {key: _exported(each, stored[each.run_id], written) for key, each in locations.items()}


def _exported(location: RunLocation, stored: list[Record], written: set[str]) -> list[Record]:
    """A run's records, with the spans above it that say no more than whom it served.

    A caller's span would be a run of its own in the file, and a job's failure the run's.
    """
    if not location.above_ids or retention.has_expired(stored):
        return stored
    left_out = set(location.above_ids)
    for span in run_locations.spans_of(location, stored).above:
        if span.failed or any(value is not None for value in read_span(span).values()):
            break
        if (key := location.trace_id + span.span_id) not in written:
            written.add(key)
            left_out.remove(span.span_id)
    return [record for record in stored if record.id.hex() not in left_out]
