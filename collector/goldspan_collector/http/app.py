"""The FastAPI application: its routers, and how errors are answered."""

import logging
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from goldspan_collector.access import Access
from goldspan_collector.collector import Collector
from goldspan_collector.http import web
from goldspan_collector.http.api import (
    alerts,
    breakdown,
    coverage,
    description,
    erasure,
    evaluations,
    export,
    failures,
    feedback,
    health,
    labels,
    panels,
    reprice,
    rescore,
    results,
    runs,
    sample,
    summary,
    usage,
    versions,
)
from goldspan_collector.http.api.metrics import Metrics, Timing
from goldspan_collector.http.guard import Guard
from goldspan_collector.http.parameters import check_api_request
from goldspan_collector.http.web import sign_in
from goldspan_collector.ingest import http_receiver
from goldspan_collector.ingest.ingest import RETRY_AFTER_SECONDS
from goldspan_collector.queries.errors import QueryError
from goldspan_collector.store import StoreError
from goldspan_collector.store.sessions import Sessions
from goldspan_scorers.scorer import encodable
from goldspan_traces import InputError

logger = logging.getLogger(__name__)


def create_app(collector: Collector, access: Access) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    app = FastAPI(title="goldspan", version=version("goldspan"), docs_url=None, redoc_url=None)
    app.state.collector = collector
    app.state.key = access.key
    app.state.sessions = Sessions(collector.store, access.key) if access.key else None
    app.add_middleware(Guard, access=access, sign_in_form=sign_in.refusal)
    metrics = Metrics(collector)
    app.add_middleware(Timing, durations=metrics.durations)  # Outermost, so it sees refusals too.
    app.add_exception_handler(InputError, _bad_input)
    app.exception_handler(QueryError)(_query_failed)
    app.exception_handler(RequestValidationError)(_invalid_request)
    app.add_exception_handler(StoreError, _store_unavailable)
    for router in (
        http_receiver.router(collector.ingest),
        health.router,
        metrics.router,
        erasure.router,
        runs.router,
        evaluations.router,
        export.router,
        panels.router,
        sample.router,
        results.router,
        feedback.router,
        reprice.router,
        rescore.router,
        alerts.router,
        failures.router,
        summary.router,
        breakdown.router,
        usage.router,
        labels.router,
        versions.router,
        coverage.router,
        *web.ROUTERS,
    ):
        app.include_router(router, dependencies=[Depends(check_api_request)])

    @cache
    def openapi() -> dict[str, Any]:
        description.complete(document := FastAPI.openapi(app), access)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    return app


def _bad_input(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": encodable(str(error))}, 400)


def _query_failed(request: Request, error: QueryError) -> Response:
    return JSONResponse({"detail": encodable(str(error))}, error.status)


def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, and fails if that is NaN or half a character."""
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"][1:] or first["loc"]))
    return JSONResponse({"detail": encodable(f"{where[:200]}: {first['msg']}")}, 422)


def _store_unavailable(request: Request, error: Exception) -> Response:
    logger.warning("The store failed on %s: %s", request.scope["route"].path, error)
    body = {"status": "unavailable", "detail": "the store does not answer; see the collector's log"}
    return JSONResponse(body, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})
