"""Who may use the collector."""

import hmac
import os
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

KEY_VARIABLE = "GOLDSPAN_API_KEY"
COOKIE = "goldspan_session"
SESSION_SECONDS = 7 * 86_400


def key_from_environment() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def is_authorized(authorization: str | None, key: str | None) -> bool:
    """Whether an Authorization header holds the key. Without a key, everyone may."""
    if key is None:
        return True
    scheme, _, given = (authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())


def new_session(key: str) -> str:
    """A cookie's value: when it expires, signed with the key. A new key ends every session."""
    return _signed(str(int(time.time()) + SESSION_SECONDS), key)


def is_session(cookie: str | None, key: str) -> bool:
    expires = (cookie or "").partition(".")[0]
    genuine = hmac.compare_digest((cookie or "").encode(), _signed(expires, key).encode())
    return genuine and int(expires) > time.time()


def is_own_origin(headers: Mapping[str, str]) -> bool:
    """Whether a browser says that one of our own pages made the request."""
    if site := headers.get("sec-fetch-site"):  # Right even behind a proxy that rewrites Host.
        return site == "same-origin"
    try:
        return urlsplit(headers.get("origin", "")).netloc.lower() == headers["host"].lower()
    except (KeyError, ValueError):
        return False


def _signed(expires: str, key: str) -> str:
    return f"{expires}.{hmac.digest(key.encode(), f'session {expires}'.encode(), 'sha256').hex()}"
