"""The dashboards, and the traffic that no golden case covers."""

from typing import Any

from fastapi import HTTPException, Request, Response

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.http.web.drawing import draw
from goldspan_collector.http.web.failures import with_titles
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import PageScope, ScopeDep, choices, is_scripted
from goldspan_collector.queries.coverage import coverage
from goldspan_collector.queries.dimensions import check_dimension, list_dimensions
from goldspan_collector.queries.notices import notices
from goldspan_collector.queries.short_ids import full_id
from goldspan_collector.store import Store, queue
from goldspan_collector.times import Period, parse_time
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.sql import BUDGET_VARIABLE, BY_VARIABLE, TRACE_VARIABLE

_BOARDS_WITH_VERDICTS = ("overview", "quality")
_BOARDS_WITH_NOTICES = ("overview", "quality", "cost", "health")

router = page_router()


@router.get("/")
def overview(request: Request, collector: CollectorDep, scope: ScopeDep) -> Response:
    return dashboard(request, collector, scope, DASHBOARDS[0].id)


@router.get("/dashboards/{board_id}")
def dashboard(
    request: Request,
    collector: CollectorDep,
    scope: ScopeDep,
    board_id: str,
    trace: str = "",
    by: str = "",
) -> Response:
    board = next((each for each in DASHBOARDS if each.id == board_id), None)
    if board is None:
        raise HTTPException(404, f"there is no dashboard {board_id[:40]!r}")
    store = collector.store
    takes_trace = any(panel.kind == "waterfall" for panel in board.panels)
    variables = {
        TRACE_VARIABLE: full_id(store, trace),
        BUDGET_VARIABLE: str(collector.config.sampling.daily_budget_usd),
    }
    context = _context(store, scope)
    if any(panel.takes(BY_VARIABLE) for panel in board.panels):
        names = list_dimensions(store, scope.period, scope.filters)
        check_dimension(store, by := by or names[0])
        variables[BY_VARIABLE] = by
        context |= {"by": by, "dimensions": list(dict.fromkeys([*names, by]))}
    drawn = with_titles(store, draw(store, board.panels, scope, **variables))
    if board.id in _BOARDS_WITH_NOTICES:
        arrival = _arrival(request, scope)
        context["notices"] = notices(collector, scope.period, arrival, scope.filters)
    off = [scorer for scorer in collector.scorers if scorer.model and scorer.unavailable]
    if off and collector.role != "receiver" and board.id in _BOARDS_WITH_VERDICTS:
        context["judge_notice"] = collector.judge_notice()
    return render(request, "board", board=board, drawn=drawn, takes_trace=takes_trace, **context)


@router.get("/coverage")
def coverage_page(request: Request, collector: CollectorDep, scope: ScopeDep) -> Response:
    found = coverage(collector, scope.period, scope.filters)
    context = _context(collector.store, scope)
    return render(request, "coverage", coverage=found, golden=collector.golden, **context)


def _arrival(request: Request, scope: PageScope) -> Period:
    """The default period follows the runs, but a trace that made none may have come at any time."""
    if request.query_params.get("since") or request.query_params.get("until"):
        return scope.period
    return Period(min(scope.period.since_ns, parse_time("1d")))


def _context(store: Store, scope: PageScope) -> dict[str, Any]:
    return {
        "scope": scope,
        "choices": choices(store, scope.period, scope.filters),
        "scripted": is_scripted(store, scope.period, scope.filters),
        "pending": queue.backlog(store).pending if scope.newest_ns is None else 0,
    }
