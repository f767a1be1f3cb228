"""The list of runs."""

from fastapi import Request, Response

from goldspan_collector.http.dependencies import (
    AfterDep,
    CollectorDep,
    FiltersDep,
    SearchDep,
)
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import choices, is_scripted
from goldspan_collector.queries.runs import list_runs
from goldspan_collector.store import browse, panels, queue, retention
from goldspan_dashboards.boards.quality import FEEDBACK_VALUES

router = page_router()


@router.get("/runs")
def run_list(
    request: Request,
    collector: CollectorDep,
    search: SearchDep,
    filters: FiltersDep,
    after: AfterDep,
) -> Response:
    store, period = collector.store, search.period
    listed = list_runs(collector.store, search, after)
    first_time = not listed["runs"] and browse.newest(store) is None
    given = {row["part"] for row in panels.rows(store, FEEDBACK_VALUES, period, filters)}
    return render(
        request,
        "runs",
        **listed,
        choices=choices(store, period, filters),
        scorers=sorted({*browse.scorers(store, period), search.failed} - {""}),
        feedback=sorted({*given, "=".join(search.feedback or ())} - {""}),
        scripted=is_scripted(store, period, filters),
        errors=search.errors,
        content_since=retention.content_since(store),
        first_time=first_time,
        pending=queue.backlog(store).pending if first_time else 0,
    )
