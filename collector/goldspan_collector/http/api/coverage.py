"""How much of the traffic the golden cases cover, and what the rest asks for."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.coverage import coverage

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
