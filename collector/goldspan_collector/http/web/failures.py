"""The Failures page, and a page for each failure mode."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.drawing import Drawn, draw
from goldspan_collector.http.web.pages import FormDep, page_router, render
from goldspan_collector.http.web.scope import ScopeDep, choices, is_scripted
from goldspan_collector.queries import failures
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.queries.notices import without_failure_modes
from goldspan_collector.store import Store, queue
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import parse_time
from goldspan_dashboards.boards.failures import TOP_FAILURES, share_over_time
from goldspan_scorers.failures.check import errors_of
from goldspan_traces import InputError

router = page_router()

_LISTED = 100
_EXAMPLES = 4


@router.get("/failures")
def failure_list(
    request: Request, collector: CollectorDep, scope: ScopeDep, state: str = ""
) -> Response:
    store, chosen = collector.store, Selection(period=scope.period, filters=scope.filters)
    found = failures.list_modes(store, chosen, state=state or None)
    shown = [mode for mode in found if state or mode["state"] != "ignored"][:_LISTED]
    trends = failures.trends(store, chosen, [mode["id"] for mode in shown]) if shown else {}
    return render(
        request,
        "failures",
        scope=scope,
        choices=choices(store, scope.period, scope.filters),
        modes=[_with_times(mode) | {"trend": trends[mode["id"]]} for mode in shown],
        notices=without_failure_modes(store, chosen),
        left_out=len(found) - len(shown),
        pending=queue.backlog(store).pending,
        scripted=is_scripted(store, scope.period, scope.filters),
    )


@router.get("/failures/{mode_id}")
def failure_page(
    request: Request, collector: CollectorDep, scope: ScopeDep, mode_id: str
) -> Response:
    store, chosen = collector.store, Selection(period=scope.period, filters=scope.filters)
    mode = failures.describe_mode(store, chosen, mode_id, _EXAMPLES)
    found = look_up(store, collector.prices, mode["examples"])
    others = failures.list_modes(store, chosen, limit=_LISTED)
    return render(
        request,
        "failure",
        scope=scope,
        choices=choices(store, scope.period, scope.filters),
        mode=_with_times(mode),
        notices=without_failure_modes(store, chosen),
        drawn=draw(store, [share_over_time(mode["id"])], scope),
        examples=[
            (each, exchange(each), errors_of(each.run, mode["checks"][key]) if each.run else [])
            for key in mode["examples"]
            if (each := found.get(key))
        ],
        others=[other for other in others if other["id"] != mode["id"]],
        scripted=is_scripted(store, scope.period, scope.filters),
    )


@router.post("/failures/{mode_id}")
def change(collector: CollectorDep, mode_id: str, form: FormDep) -> Response:
    state: Any = form.get("state")
    if state not in (None, *get_args(failures.Decision)):
        raise InputError("A failure mode can be made open, resolved or ignored.")
    mode_id = failures.change_mode(
        collector.store,
        mode_id,
        state=state,
        title="" if "automatic" in form else form["title"][:200] if "title" in form else None,
        merge_into="" if "unmerge" in form else form.get("merge_into"),
    )
    return RedirectResponse(f"/failures/{mode_id}", 303)


def with_titles(store: Store, drawn: Sequence[Drawn]) -> list[Drawn]:
    """A panel's query shows labels, since Grafana may read no text. The page may."""

    def titled(each: Drawn) -> Drawn:
        if each.panel is not TOP_FAILURES or not each.rows:
            return each
        chosen = Selection(period=each.scope.period, filters=each.scope.filters)
        titles = failures.titles(store, chosen, [row["id"] for row in each.rows])
        rows = [row | {"title": titles.get(row["id"], row["title"])} for row in each.rows]
        return replace(each, rows=rows)

    return list(map(titled, drawn))


def _with_times(mode: dict[str, Any]) -> dict[str, Any]:
    return mode | {f"{end}_ns": parse_time(mode[f"{end}_seen"]) for end in ("first", "last")}
