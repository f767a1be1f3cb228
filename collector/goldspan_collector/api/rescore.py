"""Scoring stored runs again. The caller asks page by page, so that it can show progress."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector import rescoring
from goldspan_collector.api.shared import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.store.selection import Selection

router = APIRouter(prefix="/api/rescore")


@router.get("")
def estimate(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, scorer: str
) -> rescoring.Estimate:
    """How many runs lack this scorer's current version, and what scoring them would cost."""
    found = rescoring.find_scorer(collector, scorer)
    chosen = Selection(period=period, filters=filters, lacking=(found.name, found.version))
    return rescoring.estimate(collector, found, chosen)


@router.post("")
def rescore(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    scorer: str,
    after: Annotated[str | None, Query(pattern=r"^[0-8]?\d{1,18}-[0-9a-f]{32}$")] = None,
) -> dict[str, Any]:
    """Works off one page. Pass its `next` as `after`, until that is null."""
    found = rescoring.find_scorer(collector, scorer)
    chosen = Selection(period=period, filters=filters, lacking=(found.name, found.version))
    time_ns, _, trace_id = (after or "").partition("-")
    keys = rescoring.rescore_page(
        collector, found, chosen, (int(time_ns), trace_id) if after else None
    )
    return {"runs": len(keys), "next": "{}-{}".format(*keys[-1]) if keys else None}
