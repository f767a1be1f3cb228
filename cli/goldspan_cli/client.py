"""Calls to a running collector. The embedded store is locked by it, so commands go this way."""

import os
from typing import Any

import httpx2

from goldspan_traces import InputError


def call(url: str, method: str, path: str, **options: Any) -> httpx2.Response:
    """A successful response. `options` are httpx2's; parameters that are None are left out."""
    key = os.environ.get("GOLDSPAN_API_KEY", "").strip()
    headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    params = {k: v for k, v in options.pop("params", {}).items() if v is not None}
    try:
        response = httpx2.request(
            method, url.rstrip("/") + path, headers=headers, params=params, timeout=300, **options
        )
    except (httpx2.TransportError, httpx2.InvalidURL, UnicodeError) as error:
        raise InputError(
            f"no collector answers at {url} ({error}); start one with `goldspan serve`, "
            "or name another with --collector"
        ) from error
    if response.status_code == 401:
        raise InputError(f"the collector at {url} needs its key in GOLDSPAN_API_KEY")
    if not response.is_success:
        raise InputError(f"the collector answered {response.status_code}: {_detail(response)}")
    return response


def _detail(response: httpx2.Response) -> str:
    try:
        body = response.json()
        return str(body.get("detail") or body["message"])
    except (ValueError, KeyError, AttributeError):
        return response.text[:200]
