"""Calls to a running collector. The embedded store is locked by it, so commands go this way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2

from goldspan_traces import InputError


def call(url: str, method: str, path: str, **options: Any) -> httpx2.Response:
    """A successful response. `options` are httpx2's; parameters that are None are left out."""
    with stream(url, method, path, **options) as response:
        response.read()
        return response


@contextmanager
def stream(url: str, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
    """The same, with the body still to be read."""
    key = os.environ.get("GOLDSPAN_API_KEY", "").strip()
    headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    params = {k: v for k, v in options.pop("params", {}).items() if v is not None}
    target = url.rstrip("/") + path
    try:
        with _client().stream(method, target, headers=headers, params=params, **options) as reply:
            if reply.status_code == 401:
                raise InputError(f"the collector at {url} needs its key in GOLDSPAN_API_KEY")
            if not reply.is_success:
                raise InputError(f"the collector answered {reply.status_code}: {_detail(reply)}")
            yield reply
    except (httpx2.TransportError, httpx2.InvalidURL, UnicodeError) as error:
        raise InputError(
            f"no collector answers at {url} ({error}); start one with `goldspan serve`, "
            "or give its address"
        ) from error


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(timeout=httpx2.Timeout(300, connect=10))


def _detail(response: httpx2.Response) -> str:
    response.read()
    try:
        body = response.json()
        return str(body.get("detail") or body["message"])
    except (ValueError, KeyError, AttributeError):
        return response.text[:200]
