"""Checks the key, host and origin of every request."""

import re
from collections.abc import Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from goldspan_collector.access import SIGN_IN_PATH, Access, is_authorized, is_own_origin
from goldspan_collector.ingest import http_receiver
from goldspan_collector.store import StoreError

_FEEDBACK = re.compile(r"/api/(runs/[^/]+/)?feedback")
_FIGURES = re.compile(r"/metrics|/api/(panels|grafana)(/.*)?")
_FOREIGN_HOST = (
    "without a key, the collector answers only to localhost and to IP addresses; "
    "set GOLDSPAN_API_KEY, or start it with --no-key"
)


class Guard:
    """In front of every route, so that a new one cannot be left open."""

    def __init__(
        self, app: ASGIApp, access: Access, sign_in_form: Callable[[Request], Response]
    ) -> None:
        self._sign_in_form = sign_in_form
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] not in ("/health", SIGN_IN_PATH)
        refusal = await self._refusal(Request(scope)) if guarded else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        key, headers = self._access.key, request.headers
        authorization = headers.get("authorization")
        exports = request.scope["path"] in http_receiver.PATHS
        if not self._access.answers_to(headers.get("host")):
            if exports:
                return http_receiver.refusal(request, 403, _FOREIGN_HOST)
            return JSONResponse({"detail": _FOREIGN_HOST}, 403)
        if key and is_authorized(authorization, key):
            return None
        path = request.scope["path"]
        sends = exports or (request.method == "POST" and _FEEDBACK.fullmatch(path))
        if key and sends and self._access.may_ingest(authorization):
            return None
        if self._access.may_read_figures(authorization) and not exports:
            if request.method == "GET" and _FIGURES.fullmatch(path):
                return None
            detail = "This key reads only /metrics and the figures for Grafana."
            return JSONResponse({"detail": detail}, 403)
        try:
            if key and not await _is_signed_in(request):
                return self._unauthorized(request, exports)
        except StoreError:
            detail = "The store does not answer, so the session cannot be checked."
            return JSONResponse({"status": "unavailable", "detail": detail}, 503)
        # Any site can make a browser write here: with its cookie or, if there is no key, without.
        by_browser = key or "origin" in headers
        writes = request.method not in ("GET", "HEAD")
        if writes and by_browser and not is_own_origin(headers):
            return JSONResponse({"detail": "only the collector's own pages may write"}, 403)
        return None

    def _unauthorized(self, request: Request, exports: bool) -> Response:
        message = "send the header `Authorization: Bearer KEY`"
        if exports:
            response = http_receiver.refusal(request, 401, message)
        elif "text/html" in request.headers.get("accept", ""):
            response = self._sign_in_form(request)
        else:
            response = JSONResponse({"detail": message}, 401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response


async def _is_signed_in(request: Request) -> bool:
    sessions = request.app.state.sessions
    cookie = request.cookies.get(sessions.cookie_name, "")
    return sessions.is_genuine(cookie) and not await run_in_threadpool(sessions.has_ended, cookie)
