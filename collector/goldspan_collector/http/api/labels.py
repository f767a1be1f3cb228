"""Labelling runs, and checking a judge against the labels."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep, RunIdDep
from goldspan_collector.queries import labels
from goldspan_collector.queries.labels import JUDGE, Label

router = APIRouter(prefix="/api")


@router.post("/runs/{id}/labels", status_code=201)
def post_label(collector: CollectorDep, run_id: RunIdDep, label: Label) -> list[dict[str, Any]]:
    """Labels a run for one scorer, in place of any earlier label. Returns the run's labels.

    Without `comment`, the earlier comment stays.
    """
    if not labels.add_label(collector.store, run_id, label, collector.config.redaction):
        raise HTTPException(404, "no such run")
    return get_labels(collector, run_id)


@router.get("/runs/{id}/labels")
def get_labels(collector: CollectorDep, run_id: RunIdDep) -> list[dict[str, Any]]:
    """The run's label for each scorer that has one."""
    found = labels.labels_of(collector.store, run_id)
    if found is None:
        raise HTTPException(404, "no such run")
    return found


@router.post("/labels/queue")
def draw_queue(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    scorer: str = JUDGE,
    size: Annotated[int, Query(ge=2, le=5000)] = 100,
) -> list[dict[str, Any]]:
    """Draws `size` more judged runs at random. Returns all that wait for a label."""
    labels.draw_queue(collector.store, scorer, size, period, filters)
    return get_queue(collector, period, filters, scorer)


@router.get("/labels/queue")
def get_queue(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, scorer: str = JUDGE
) -> list[dict[str, Any]]:
    """The drawn runs that wait for a label. Label them in this order, and stop anywhere."""
    return labels.waiting(collector.store, scorer, period, filters)


@router.get("/labels/runs")
def list_labelled_runs(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    scorer: str = "",
    disagreeing: bool = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """Each label with its comment and the scorer's own verdict, on the latest runs first."""
    return labels.labelled_runs(
        collector.store,
        period,
        filters,
        scorer=scorer,
        disagreeing=disagreeing,
        limit=limit,
        offset=offset,
    )


@router.get("/labels")
def get_report(
    collector: CollectorDep, period: PeriodDep, filters: FiltersDep, scorer: str = JUDGE
) -> dict[str, Any]:
    """The scorer's sensitivity, specificity and kappa, and its rate corrected to the labels."""
    return labels.report(collector.store, scorer, period, filters)
