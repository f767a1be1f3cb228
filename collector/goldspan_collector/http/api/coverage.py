"""The golden cases: what one expects, how much of the traffic they cover, and what is left."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.coverage import coverage
from goldspan_collector.queries.errors import NotFoundError
from goldspan_scorers.cases.case import EXPECTATIONS

router = APIRouter(prefix="/api")


@router.get("/coverage")
def get_coverage(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> dict[str, Any]:
    """Every share is one of all runs. With `sampled`, those of the clusters are estimates."""
    return coverage(collector, period, filters, limit)


@router.get("/cases/{case_id:path}")
def get_case(collector: CollectorDep, case_id: str) -> dict[str, Any]:
    """A golden case's input and expectations."""
    if not (case := collector.golden and collector.golden.cases.get(case_id)):
        raise NotFoundError(f"The collector's case file has no case {case_id[:80]!r}.")
    return {key: v for key, v in asdict(case).items() if key in ("id", "input", *EXPECTATIONS)}
