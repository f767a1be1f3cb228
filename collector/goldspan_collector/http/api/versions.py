"""An agent's versions, listed and compared."""

from typing import Any

from fastapi import APIRouter

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries import versions

router = APIRouter(prefix="/api")


@router.get("/versions")
def get_versions(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep
) -> list[dict[str, Any]]:
    """Each service's versions that have production runs, newest first."""
    return versions.list_versions(collector.store, period, filters)


@router.get("/versions/compare")
def compare_versions(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    before: str | None = None,
    after: str | None = None,
) -> dict[str, Any]:
    """Two versions, by default the two newest, with a 95% interval on each difference."""
    return versions.compare(collector.store, before, after, period, filters)
