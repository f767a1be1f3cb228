"""The labelling queue. It shows nothing that a scorer said of a run, which would sway the label."""

from typing import Annotated, Any

from fastapi import HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep, RunIdDep
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.pages import SCOPE, FormDep, address, page_router, query_of, render
from goldspan_collector.http.web.scope import any_scripted, is_scripted
from goldspan_collector.queries import labels
from goldspan_collector.queries.labels import JUDGE, Label
from goldspan_collector.queries.runs import find_run
from goldspan_collector.store import Store, browse
from goldspan_collector.store.client import Row
from goldspan_traces import InputError, run_ids

router = page_router()

_DRAW = 50
_LISTED = 50
_MAX_COMMENT_CHARS = 10_000
_RunId = Annotated[str, Query(pattern=f"^({run_ids.PATTERN})?$")]


@router.get("/labels")
def queue_page(
    request: Request,
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    scorer: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
    saved: _RunId = "",
    again: _RunId = "",
    drawn: bool = False,
) -> Response:
    store = collector.store
    scorers = browse.scorers(store, period)
    scorer = scorer or next((s for s in (JUDGE, "grounding", *scorers) if s in scorers), "")
    waiting = labels.waiting(store, scorer, period, filters) if scorer else []
    run_id = again or (waiting[skip % len(waiting)]["id"] if waiting else None)
    found = find_run(collector, run_id) if run_id else None
    report = labels.report(store, scorer, period, filters) if scorer else None
    lacks_verdicts = report and not report["judge"]["n"]
    return render(
        request,
        "labels",
        scorer=scorer,
        scorers=sorted({*scorers, scorer} - {""}),
        waiting=len(waiting),
        skip=skip,
        run_id=run_id,
        run=found and found.run,
        exchange=found and exchange(found, blind=True),
        saved=_label(store, saved, scorer),
        standing=_label(store, run_id, scorer),
        report=report,
        no_verdict=lacks_verdicts and labels.why_no_verdict(store, scorer, period, filters),
        has_judge=JUDGE in scorers,
        draw=_DRAW,
        just_drawn=drawn,
        scripted=any_scripted([found]) if found else is_scripted(store, period, filters),
    )


@router.get("/labels/runs")
def labelled_page(
    request: Request,
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    scorer: str = "",
    disagreeing: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    store = collector.store
    place: dict[str, Any] = {"disagreeing": disagreeing, "limit": _LISTED, "offset": offset}
    listed = labels.labelled_runs(store, period, filters, scorer=scorer, **place)
    scripted = is_scripted(store, period, filters)
    return render(request, "labelled", **listed, **place, scripted=scripted)


@router.post("/labels/draw")
def draw(
    request: Request, collector: CollectorDep, period: PeriodDep, filters: FiltersDep, scorer: str
) -> Response:
    labels.draw_queue(collector.store, scorer, _DRAW, period, filters)
    return RedirectResponse(_queue(request, drawn="1"), 303)


@router.post("/labels/{id}")
def save(request: Request, collector: CollectorDep, run_id: RunIdDep, form: FormDep) -> Response:
    """From the queue, whose place is in the address, or from the run's own page."""
    scorer, verdict, comment = form.get("scorer", ""), form.get("verdict"), form.get("comment")
    if verdict not in ("pass", "fail") or not 0 < len(scorer) <= 256:
        raise InputError("A label needs a scorer, and a verdict of pass or fail.")
    if len(comment or "") > _MAX_COMMENT_CHARS:
        raise InputError(f"A comment has at most {_MAX_COMMENT_CHARS:,} characters.")
    label = Label(scorer=scorer, passed=verdict == "pass")
    # An empty field erases a comment only if the form showed that comment.
    if comment or form.get("comment_shown") == scorer:
        label = label.model_copy(update={"comment": comment})
    if not labels.add_label(collector.store, run_id, label, collector.config.redaction):
        raise HTTPException(404, "There is no such run.")
    queued = "scorer" in request.query_params
    following = _queue(request, saved=run_id) if queued else f"/runs/{run_id}#labels"
    return RedirectResponse(following, 303)


def _label(store: Store, run_id: str | None, scorer: str) -> Row | None:
    given = labels.labels_of(store, run_id) if run_id else None
    return next((label for label in given or () if label["scorer"] == scorer), None)


def _queue(request: Request, **more: str) -> str:
    place = {name: query_of(request).get(name) for name in (*SCOPE, "scorer", "skip")}
    return address("/labels", place, **more)
