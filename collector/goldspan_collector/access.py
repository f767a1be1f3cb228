"""Who may use the collector."""

import hmac
import os

KEY_VARIABLE = "GOLDSPAN_API_KEY"


def key_from_environment() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def is_authorized(authorization: str | None, key: str | None) -> bool:
    """Whether an Authorization header holds the key. Without a key, everyone may."""
    if key is None:
        return True
    scheme, _, given = (authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())
