"""Calls to a running collector. The embedded store is locked by it, so commands go this way."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2

from goldspan_traces import InputError

_MARK = "goldspan-collector"  # A header of every response.
_BUSY_SECONDS = 300


class RefusalError(InputError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"The collector answered {status}: {detail}")
        self.status = status


def call(url: str, method: str, path: str, **options: Any) -> httpx2.Response:
    """Returns a successful response. `options` are httpx2's, less parameters that are None."""
    with stream(url, method, path, **options) as response:
        response.read()
        return response


def send_otlp(url: str, path: str, body: str | bytes) -> None:
    """Posts a request in JSON or protobuf, and waits while the collector applies backpressure."""
    kind = "application/json" if isinstance(body, str) else "application/x-protobuf"
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            call(url, "POST", path, content=body, headers={"Content-Type": kind})
        except RefusalError as error:
            if error.status not in (429, 503) or time.monotonic() > deadline:
                raise
            time.sleep(1)
        else:
            return


def shown(url: str) -> str:
    """An address without its user and password."""
    return re.sub(r"[^/]*@", "", url)


@contextmanager
def stream(url: str, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
    """Like `call`, but the response's body is still to be read."""
    key = os.environ.get("GOLDSPAN_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):  # The client's own error would show the key.
        raise InputError("GOLDSPAN_API_KEY has a character that an HTTP header cannot hold.")
    headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    params = {k: v for k, v in options.pop("params", {}).items() if v is not None}
    target = (url if "://" in url else f"http://{url}").rstrip("/") + path
    url = shown(url)
    try:
        with _client().stream(method, target, headers=headers, params=params, **options) as reply:
            _check(reply, url, has_key=bool(key))
            yield reply
    except (httpx2.RequestError, httpx2.InvalidURL, UnicodeError) as error:
        raise InputError(
            f"No collector answers at {url} ({error}). Start one with `goldspan serve`, or give "
            "its address with --collector."
        ) from error


def _check(reply: httpx2.Response, url: str, *, has_key: bool) -> None:
    status = reply.status_code
    if status == 401:
        problem = "refuses the key" if has_key else "needs its key"
        raise InputError(f"The collector at {url} {problem} in GOLDSPAN_API_KEY.")
    # A proxy's own refusal, such as 502 or 413, is told as it is.
    if _MARK not in reply.headers and (status < 400 or status in (404, 405)):
        raise InputError(
            f"{url} answers {status}, but not as a collector does. Check the address and any "
            "proxy before it. A collector of version 0.1 must be upgraded."
        )
    if not reply.is_success:
        raise RefusalError(status, _detail(reply))


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(timeout=httpx2.Timeout(300, connect=10))


def _detail(response: httpx2.Response) -> str:
    response.read()
    try:
        body = response.json()
        return str(body.get("detail") or body["message"])
    except (ValueError, KeyError, AttributeError):
        return response.reason_phrase
