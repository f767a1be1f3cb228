"""The dashboards, and the traffic that no golden case covers."""

from typing import Any

from fastapi import HTTPException, Request, Response

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.http.web.drawing import draw, draw_groups
from goldspan_collector.http.web.failures import with_titles
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import PageScope, ScopeDep, choices, is_scripted
from goldspan_collector.queries.coverage import coverage
from goldspan_collector.queries.dimensions import check_dimension, largest_groups, list_dimensions
from goldspan_collector.queries.notices import notices
from goldspan_collector.queries.short_ids import full_id
from goldspan_collector.store import Store, queue
from goldspan_collector.times import Period, parse_time
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.context import MAX_GROUPS
from goldspan_dashboards.sql import BUDGET_VARIABLE, BY_VARIABLE, GROUP_VARIABLE, TRACE_VARIABLE

_BOARDS_WITH_VERDICTS = ("overview", "quality")
_BOARDS_WITH_NOTICES = ("overview", "quality", "cost", "health")

router = page_router()


@router.get("/")
def overview(
    request: Request, collector: CollectorDep, scope: ScopeDep, by: str = "", panel: str = ""
) -> Response:
    return dashboard(request, collector, scope, DASHBOARDS[0].id, by=by, panel=panel)


@router.get("/dashboards/{board_id}")
def dashboard(
    request: Request,
    collector: CollectorDep,
    scope: ScopeDep,
    board_id: str,
    trace: str = "",
    by: str = "",
    panel: str = "",
) -> Response:
    """With `by`, it shows one of its panels for each group, unless it is a breakdown itself."""
    board = next((each for each in DASHBOARDS if each.id == board_id), None)
    if board is None:
        raise HTTPException(404, f"There is no dashboard {board_id[:40]!r}.")
    store = collector.store
    names = list_dimensions(store, scope.period, scope.filters)
    is_breakdown = any(each.takes(BY_VARIABLE) for each in board.panels)
    if by := by or (names[0] if is_breakdown else ""):
        check_dimension(store, by)
    variables = {
        BY_VARIABLE: by,
        TRACE_VARIABLE: full_id(store, trace),
        BUDGET_VARIABLE: str(collector.config.sampling.daily_budget_usd),
    }
    context: dict[str, Any] = _context(store, scope) | {
        "by": by,
        "config_fault": collector.config_fault,
        "dimensions": list(dict.fromkeys(filter(None, [*names, by]))),
        "is_breakdown": is_breakdown,
        "takes_trace": any(each.takes(TRACE_VARIABLE) for each in board.panels),
    }
    if by and not is_breakdown:
        offered = [each for each in board.panels if each.takes(GROUP_VARIABLE)]
        shown = next((each for each in offered if each.id == (panel or each.id)), None)
        if shown is None:
            raise HTTPException(404, f"This dashboard has no panel {panel[:40]!r} to group.")
        groups, total = largest_groups(store, by, scope.period, scope.filters, MAX_GROUPS)
        drawn = draw_groups(store, shown, groups, scope, **variables)
        context |= {"offered": offered, "shown": shown, "total_groups": total}
    else:
        drawn = draw(store, board.panels, scope, **variables)
    if board.id in _BOARDS_WITH_NOTICES:
        arrival = _arrival(request, scope)
        context["notices"] = notices(collector, scope.period, arrival, scope.filters)
    off = [scorer for scorer in collector.scorers if scorer.model and scorer.unavailable]
    if off and collector.role != "receiver" and board.id in _BOARDS_WITH_VERDICTS:
        context["judge_notice"] = collector.judge_notice()
    return render(request, "board", board=board, drawn=with_titles(store, drawn), **context)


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
