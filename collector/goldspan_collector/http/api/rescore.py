"""Scoring stored runs again. The caller asks page by page, so that it can show progress."""

from typing import Any

from fastapi import APIRouter

from goldspan_collector.http.dependencies import (
    AfterDep,
    CollectorDep,
    FiltersDep,
    PeriodDep,
)
from goldspan_collector.queries import rescoring
from goldspan_collector.queries.runs import cursor
from goldspan_collector.store.selection import Selection

router = APIRouter(prefix="/api/rescore")


@router.get("")
def estimate(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, scorer: str
) -> rescoring.RescoreEstimate:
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
    after: AfterDep,
) -> dict[str, Any]:
    """Works off one page. Pass its `next` as `after`, until that is null."""
    found = rescoring.find_scorer(collector, scorer)
    chosen = Selection(period=period, filters=filters, lacking=(found.name, found.version))
    keys = rescoring.rescore_page(collector, found, chosen, after)
    return {"runs": len(keys), "next": cursor(keys[-1]) if keys else None}
