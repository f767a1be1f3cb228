"""The FastAPI application: its routers, who may call them, and how errors are answered."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from goldspan_collector import access, web
from goldspan_collector.api import (
    alerts,
    browse,
    coverage,
    evaluations,
    export,
    labels,
    otlp,
    rescore,
    runs,
    summary,
    usage,
    versions,
)
from goldspan_collector.collector import Collector
from goldspan_collector.ingest import RETRY_AFTER_SECONDS
from goldspan_collector.store import StoreError
from goldspan_collector.web import sign_in
from goldspan_traces import InputError

logger = logging.getLogger(__name__)


def create_app(collector: Collector, key: str | None = None) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(title="goldspan", version=version("goldspan"), docs_url=None, redoc_url=None)
    app.state.collector = collector
    app.state.key = key
    app.add_middleware(_RequireKey, key=key)
    app.add_exception_handler(InputError, _bad_input)
    app.add_exception_handler(StoreError, _store_away)
    for router in (
        otlp.router(collector.ingest),
        runs.router,
        evaluations.router,
        export.router,
        rescore.router,
        alerts.router,
        summary.router,
        usage.router,
        labels.router,
        versions.router,
        browse.router,
        coverage.router,
        *web.ROUTERS,
    ):
        app.include_router(router)

    @app.get("/health")
    def health() -> dict[str, str]:
        collector.store.ping()
        return {"status": "ok"}

    return app


class _RequireKey:
    """In front of every route, so that a new one cannot be left open."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app = app
        self._key = key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] not in ("/health", sign_in.PATH)
        refusal = self._refusal(Request(scope)) if guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        key, headers = self._key, request.headers
        if key and access.is_authorized(headers.get("authorization"), key):
            return None
        if key and not access.is_session(request.cookies.get(access.COOKIE), key):
            return _unauthorized(request)
        # Any site can make a browser write here: with its cookie or, if there is no key, without.
        by_browser = key or "origin" in headers
        writes = request.method not in ("GET", "HEAD")
        if writes and by_browser and not access.is_own_origin(headers):
            return JSONResponse({"detail": "only the collector's own pages may write"}, 403)
        return None


def _unauthorized(request: Request) -> Response:
    message = "send the header `Authorization: Bearer KEY`"
    if request.url.path in otlp.PATHS:
        response = otlp.refusal(request, 401, message)
    elif "text/html" in request.headers.get("accept", ""):
        response = sign_in.refusal(request)
    else:
        response = JSONResponse({"detail": message}, 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _bad_input(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


def _store_away(request: Request, error: Exception) -> Response:
    logger.warning("The store failed on %s: %s", request.url.path, error)
    body = {"status": "unavailable", "detail": "the store does not answer; see the collector's log"}
    return JSONResponse(body, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})
