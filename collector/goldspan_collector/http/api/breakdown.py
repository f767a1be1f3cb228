"""Figures for each value of a dimension."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.dimensions import check_dimension, list_dimensions
from goldspan_collector.store.breakdown import breakdown

router = APIRouter(prefix="/api")


@router.get("/breakdown")
def get_breakdown(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    by: Annotated[str, Query(min_length=1, description="One of /api/dimensions.")],
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> list[dict[str, Any]]:
    """Runs, errors, cost and rates for each value of a dimension, the most surely bad first."""
    check_dimension(collector.store, by)
    return breakdown(collector.store, by, period, filters, limit)


@router.get("/dimensions")
def get_dimensions(collector: CollectorDep, period: PeriodDep, filters: FiltersDep) -> list[str]:
    """The names that `by` and `slice` take: these runs' custom dimensions, then the built-in."""
    return list_dimensions(collector.store, period, filters)
