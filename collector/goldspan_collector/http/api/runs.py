"""The list of runs, single runs with their scores, and verdicts as training data."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from goldspan_collector.http.dependencies import AfterDep, CollectorDep, SearchDep, ShortRunIdDep
from goldspan_collector.queries import runs

router = APIRouter(prefix="/api")


@router.get("/runs")
def list_runs(
    collector: CollectorDep,
    search: SearchDep,
    after: AfterDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, Any]:
    """The latest runs first. Pass `next` as `after`, until that is null."""
    return runs.list_runs(collector.store, search, after, limit)


@router.get("/runs/{id}")
def get_run(collector: CollectorDep, run_id: ShortRunIdDep) -> dict[str, Any]:
    """A run, once it is assembled. A trace id finds the earliest run of its trace."""
    found = runs.find_run(collector, run_id)
    return runs.describe(found) | runs.callees(collector.store, found.row)


@router.get("/verdicts")
def get_verdicts(
    collector: CollectorDep,
    scorer: str = "hallucination",
    limit: Annotated[int, Query(ge=1, le=20_000)] = 5000,
) -> Response:
    """A scorer's latest verdicts as labelled rows, in JSON Lines, to train or calibrate on."""
    lines = (json.dumps(row) + "\n" for row in runs.labelled_verdicts(collector, scorer, limit))
    return Response("".join(lines), media_type="application/jsonl")
