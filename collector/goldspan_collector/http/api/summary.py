"""Figures over a period."""

from typing import Any

from fastapi import APIRouter

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.notices import Notice, notices
from goldspan_collector.store import feedback, gaps, queue, records, sampling, summary
from goldspan_collector.times import ArrivalPeriod

router = APIRouter(prefix="/api")


@router.get("/backlog")
def get_backlog(collector: CollectorDep) -> queue.Backlog:
    """The work still to do. Much cheaper to poll than the summary."""
    return queue.backlog(collector.store)


@router.get("/notices")
def get_notices(collector: CollectorDep, period: PeriodDep, filters: FiltersDep) -> list[Notice]:
    """What the figures leave out, and what to turn on. The period is that of arrival."""
    return notices(collector, ArrivalPeriod(period.since_ns, period.until_ns), period, filters)


@router.get("/summary")
def get_summary(collector: CollectorDep, period: PeriodDep, filters: FiltersDep) -> dict[str, Any]:
    """Volume, tokens, cost and each scorer's failure rate, for production runs."""
    store = collector.store
    backlog = queue.backlog(store)  # Read first: once nothing is pending, the rest is complete.
    golden = collector.golden
    traffic = sampling.traffic(store, period, filters)
    return {
        "spans": records.count_spans(store, period),
        "pending": backlog.pending,
        "deferred": backlog.deferred,
        **summary.totals(store, period, filters),
        "left_out_traces": sum(
            row["traces"] for row in gaps.left_out(store, period, filters.get("service"))
        ),
        "before_upstream_sampling": traffic if traffic["estimated"] else None,
        "went_wrong": summary.went_wrong(store, period, filters),
        "rates": summary.rates(store, period, filters),
        "feedback": feedback.coverage(store, period, filters),
        "cases": golden
        and {"count": len(golden.cases), "version": golden.version, "fault": golden.fault},
    }
