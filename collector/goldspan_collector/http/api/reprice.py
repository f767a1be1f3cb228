"""Applying prices to stored runs. The caller asks page by page, so that it can show progress."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter

from goldspan_collector.http.dependencies import AfterDep, CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.repricing import reprice_page
from goldspan_collector.queries.runs import cursor
from goldspan_collector.store import selection
from goldspan_collector.store.selection import Selection

router = APIRouter(prefix="/api")


@router.post("/reprice")
def reprice(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, after: AfterDep
) -> dict[str, Any]:
    """Prices one page of runs again. Pass its `next` as `after`, until that is null."""
    chosen = Selection(period=period, filters=filters, origin=None)
    total = None if after else selection.count(collector.store, chosen)["runs"]
    page = asdict(reprice_page(collector, chosen, after))
    last = page.pop("last")
    return page | {"total": total, "next": cursor(last) if last else None}
