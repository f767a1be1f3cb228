"""Authentication: API keys, and the checks on a request's host and origin."""

import base64
import hmac
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from goldspan_traces import InputError

KEY_VARIABLE = "GOLDSPAN_API_KEY"
INGEST_KEY_VARIABLE = "GOLDSPAN_INGEST_KEY"
FIGURES_KEY_VARIABLE = "GOLDSPAN_FIGURES_KEY"
SIGN_IN_PATH = "/sign-in"


@dataclass(frozen=True, kw_only=True)
class Access:
    key: str | None = field(default=None, repr=False)
    ingest_key: str | None = field(default=None, repr=False)  # Sends traces, and reads nothing.
    figures_key: str | None = field(default=None, repr=False)  # Reads figures, and no text.
    any_host: bool = False  # Whether, without a key, it answers to a public name too.

    @classmethod
    def from_environment(cls, host: str, *, no_key: bool = False) -> "Access":
        names = KEY_VARIABLE, INGEST_KEY_VARIABLE, FIGURES_KEY_VARIABLE
        key, ingest_key, figures_key = keys = [os.environ.get(n, "").strip() or None for n in names]
        for name, value in zip(names, keys, strict=True):
            if value and not (value.isascii() and value.isprintable()):
                raise InputError(
                    f"{name} must be one line of ASCII, since it is sent in an HTTP header."
                )
        if ingest_key and key in (None, ingest_key):
            raise InputError(
                f"{INGEST_KEY_VARIABLE} only limits who may send traces. Also set {KEY_VARIABLE}, "
                "to a different value, so that reading needs a key."
            )
        if figures_key and (key is None or figures_key in (key, ingest_key)):
            raise InputError(
                f"{FIGURES_KEY_VARIABLE} only limits what Grafana and Prometheus may read. Also "
                f"set {KEY_VARIABLE}, and give each key a different value."
            )
        if not (key or no_key or _is_loopback(host)):
            raise InputError(
                f"On {host!r}, other machines could read every conversation. "
                f"Set {KEY_VARIABLE}, or pass --no-key."
            )
        return cls(key=key, ingest_key=ingest_key, figures_key=figures_key, any_host=no_key)

    def may_ingest(self, authorization: str | None) -> bool:
        keys = (self.key, self.ingest_key) if self.ingest_key else (self.key,)
        given = _as_bearer(authorization or "")
        return any(is_authorized(given, key) for key in keys)

    def may_read_figures(self, authorization: str | None) -> bool:
        return self.figures_key is not None and is_authorized(authorization, self.figures_key)

    def answers_to(self, host_header: str | None) -> bool:
        """Whether this Host header is accepted. Without a key, this prevents DNS rebinding."""
        if self.key or self.any_host or host_header is None:
            return True
        try:
            name = (urlsplit(f"//{host_header}").hostname or "").removesuffix(".")
        except ValueError:
            return False
        # Nobody can register these, and an address is not looked up at all.
        return f".{name}".endswith((".localhost", ".internal")) or _address(name) is not None


def is_authorized(authorization: str | None, key: str | None) -> bool:
    """Whether an Authorization header holds the key. Without a key, everyone may."""
    if key is None:
        return True
    scheme, _, given = (authorization or "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())


def is_own_origin(headers: Mapping[str, str]) -> bool:
    """Whether a browser says that one of our own pages made the request."""
    if site := headers.get("sec-fetch-site"):  # Right even behind a proxy that rewrites Host.
        return site == "same-origin"
    try:
        return urlsplit(headers.get("origin", "")).netloc.lower() == headers["host"].lower()
    except (KeyError, ValueError):
        return False


def _as_bearer(authorization: str) -> str:
    """Langfuse's SDK sends its secret key as the password of a Basic header."""
    scheme, _, login = authorization.partition(" ")
    if scheme.lower() != "basic":
        return authorization
    try:
        return f"Bearer {base64.b64decode(login).decode().partition(':')[2]}"
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
