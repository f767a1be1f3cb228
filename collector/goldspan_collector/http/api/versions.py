"""An agent's versions, listed and compared."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries import versions
from goldspan_collector.store.versions import ComparedBy
from goldspan_stats.noninferiority import DEFAULT_MARGIN

router = APIRouter(prefix="/api")


@router.get("/versions")
def get_versions(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, by: ComparedBy = "version"
) -> list[dict[str, Any]]:
    """Each service's versions that have production runs, newest first."""
    return versions.list_versions(collector.store, period, filters, by)


@router.get("/versions/compare")
def compare_versions(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    before: str | None = None,
    after: str | None = None,
    by: ComparedBy = "version",
    margin: Annotated[float, Query(ge=0, lt=1)] = DEFAULT_MARGIN,
) -> dict[str, Any]:
    """Two versions, by default the two newest, with 95% intervals and a verdict."""
    return versions.compare(collector.store, before, after, period, filters, by, margin)
