"""Every run that matches, as a stream of rows."""

from itertools import chain
from typing import Annotated

import orjson
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from goldspan_collector.http.dependencies import CollectorDep, SearchDep
from goldspan_collector.store import results

router = APIRouter(prefix="/api")


@router.get("/results")
def get_results(
    collector: CollectorDep, search: SearchDep, limit: Annotated[int, Query(ge=1)] = 2**62
) -> StreamingResponse:
    """JSON Lines: each run's tokens, cost, dimensions and scores, the latest run first."""
    pages = results.pages(collector.store, search, limit)
    first = next(pages, [])  # Read now, so that a store that fails gives an error status.
    chunks = (b"".join(orjson.dumps(row) + b"\n" for row in page) for page in chain([first], pages))
    return StreamingResponse(chunks, media_type="application/jsonl")
