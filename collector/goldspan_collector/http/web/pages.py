"""What every page shares: its template, its headers, its forms and how it shows an error."""

import logging
from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from goldspan_collector.http.parameters import declared, refuse_unknown
from goldspan_collector.http.web import assets, formats
from goldspan_collector.http.web.scope import PageScope, filter_form, stamp
from goldspan_collector.monitor.meanings import meaning_of
from goldspan_collector.queries.errors import QueryError
from goldspan_collector.store import StoreError
from goldspan_collector.store.filters import with_slices
from goldspan_collector.times import Period
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.sql import FILTER_VARIABLES, FILTERS, SLICE_VARIABLE, USER_VARIABLE
from goldspan_text.quantities import counted
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

SCOPE = ("since", "until", *FILTER_VARIABLES)  # What a reader takes along from page to page.
_MAX_FORM_BYTES = 128 * 1024


def address(path: str, query: Mapping[str, Any] | None = None, /, **more: Any) -> str:
    """Parameters without a value are left out."""
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return f"{path}?{urlencode(given, doseq=True, safe=':', errors='replace')}" if given else path


def board_path(board_id: str) -> str:
    return "/" if board_id == DASHBOARDS[0].id else f"/dashboards/{board_id}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("goldspan_collector.http.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(show=formats.show, ago=formats.ago, content=formats.content)
_TEMPLATES.filters.update(counted=counted, with_code=formats.with_code)
_TEMPLATES.globals.update(address=address, assets=assets, boards=DASHBOARDS, board_path=board_path)
_TEMPLATES.globals.update(meaning_of=meaning_of)


def query_of(request: Request) -> dict[str, Any]:
    """The address's parameters, with all of its slices in a list."""
    query: dict[str, Any] = dict(request.query_params)
    if SLICE_VARIABLE in query:
        query[SLICE_VARIABLE] = list(filter(None, request.query_params.getlist(SLICE_VARIABLE)))
    return query


def render(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    query = query_of(request)
    page = _TEMPLATES.get_template(f"{template}.html").render(
        path=request.url.path,
        query=query,
        carried={name: query[name] for name in SCOPE if query.get(name)},
        pinned=lambda: _pinned(query, context.get("scope")),
        collector_url=str(request.base_url).rstrip("/"),
        locked=request.app.state.key is not None,
        **context,
    )
    headers = {
        "Content-Security-Policy": assets.policy(),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    # Traced text can hold half of a surrogate pair.
    return Response(page.encode(errors="replace"), status, headers, "text/html")


def _pinned(query: Mapping[str, Any], scope: PageScope | None) -> dict[str, str]:
    """The page's period in times that do not move on."""
    if scope:
        return {"since": stamp(scope.period.since_ns), "until": stamp(scope.period.until_ns)}
    period = Period.parse(query.get("since"), query.get("until") or "now")
    since = stamp(period.since_ns) if query.get("since") else ""
    return {"since": since, "until": stamp(period.until_ns)}


def _kept_form(request: Request) -> dict[str, Any]:
    """What was typed into a filter form, so that a mistake in one field loses none of it."""
    known, query = declared(request), query_of(request)
    if request.method != "GET" or SLICE_VARIABLE not in known:
        return {}
    filters = {name: query[name] for name in (*FILTERS, USER_VARIABLE) if query.get(name)}
    slices = [each for each in query.get(SLICE_VARIABLE, ()) if all(each.partition("="))]
    others = {name: query[name] for name in known if name in query and name not in SCOPE}
    return {"choices": filter_form(with_slices(filters, slices), {}), "others": others}


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise HTTPException(413, "The form is too large.")
    return dict(parse_qsl(body.decode(errors="replace")))


FormDep = Annotated[dict[str, str], Depends(_form)]


class _PageRoute(APIRoute):
    """Answers an error with a page, where the API would answer with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                if request.method == "GET" and SLICE_VARIABLE in declared(request):
                    refuse_unknown(request)
                return await handle(request)
            except HTTPException as error:
                status, cause = error.status_code, error.detail
            except QueryError as error:
                status, cause = error.status, str(error)
            except InputError as error:
                status, cause = 400, str(error)
            except RequestValidationError as error:
                first = error.errors()[0]
                status, cause = 400, f"{first['loc'][-1]}: {first['msg']}"
            except StoreError as error:
                logger.warning("The store failed on %s: %s", request.url.path, error)
                status, cause = 503, "the store does not answer; see the collector's log"
            form = _kept_form(request) if status == 400 else {}
            return render(request, "error", status, cause=cause, missing=status == 404, **form)

        return answer


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
