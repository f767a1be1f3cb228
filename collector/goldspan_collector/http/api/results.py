"""Every run that matches, as a stream of rows."""

from dataclasses import replace
from itertools import chain
from typing import Annotated

import orjson
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from goldspan_collector.http.dependencies import CollectorDep, SearchDep
from goldspan_collector.queries.alerts import find_alert
from goldspan_collector.queries.short_ids import full_id
from goldspan_collector.store import results, run_locations
from goldspan_collector.times import Period
from goldspan_traces import InputError

router = APIRouter(prefix="/api")


@router.get("/results")
def get_results(
    collector: CollectorDep,
    search: SearchDep,
    run_id: Annotated[list[str] | None, Query(max_length=1000)] = None,
    alert: Annotated[str, Query(description="Only this alert's examples.")] = "",
    limit: Annotated[int, Query(ge=1)] = 2**62,
) -> StreamingResponse:
    """JSON Lines: each run's tokens, cost, dimensions and scores, the latest run first."""
    if run_id or alert:
        store = collector.store
        ids = [full_id(store, each) for each in run_id or ()]
        if missing := set(ids) - run_locations.resolve(store, ids).keys():
            raise InputError(f"No run {min(missing)[:60]!r} is stored.")
        if alert:
            named = find_alert(store, alert)
            ids += [key for finding in (named.lead, *named.findings) for key in finding.examples]
        found = run_locations.resolve(store, ids).values()
        times = [each.time_ns for each in found] or [0]
        period = Period(
            max(min(times), search.period.since_ns), min(max(times) + 1, search.period.until_ns)
        )
        among = {"run_id": [each.run_id for each in found]}
        search = replace(search, period=period, origin=None, among=among)
    pages = results.pages(collector.store, search, limit)
    first = next(pages, [])  # Read now, so that a store that fails gives an error status.
    chunks = (b"".join(orjson.dumps(row) + b"\n" for row in page) for page in chain([first], pages))
    return StreamingResponse(chunks, media_type="application/jsonl")
