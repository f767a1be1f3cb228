"""The baggage that marks evaluation traffic, and the proof that its sender holds the key.

Anyone can send a baggage header, and a marked run stays out of the figures and away from the judge.
A proof is `EXPIRY.DIGEST`, with one more digest for each further key. The expiry is in Unix
seconds, and a digest is the HMAC-SHA256 of `goldspan.origin ORIGIN EXPIRY`, in hex.
"""

import functools
import logging
import os
import time
from collections.abc import Mapping

from opentelemetry import baggage, context
from opentelemetry.context import Context
from opentelemetry.util.re import parse_env_headers

from goldspan import attributes

log = logging.getLogger("goldspan")

PROOF_SECONDS = 6 * 3600  # Baggage travels on to whatever the agent calls, so a proof must lapse.
_MARKED_HERE = context.create_key("goldspan-origin")  # Unlike baggage, it is in no header.


def baggage_for(origin: str) -> dict[str, str]:
    """The mark, with a proof for each key in the environment. An agent may hold any of them."""
    entries = {attributes.ORIGIN: origin}
    headers = (os.environ.get(f"OTEL_EXPORTER_OTLP_{each}HEADERS") for each in ("TRACES_", ""))
    keys = [
        *(os.environ.get(name, "").strip() for name in ("GOLDSPAN_INGEST_KEY", "GOLDSPAN_API_KEY")),
        *(key_in(parse_env_headers(each, liberal=True)) for each in headers if each),
    ]
    expiry = str(int(time.time()) + PROOF_SECONDS)
    if digests := [_digest(key, origin, expiry) for key in dict.fromkeys(keys) if key]:
        entries[attributes.ORIGIN_PROOF] = ".".join([expiry, *digests])
    return entries


def mark(origin: str, otel_context: Context | None = None) -> Context:
    """A context whose spans and outgoing requests have this origin."""
    marked = context.set_value(_MARKED_HERE, origin, otel_context)
    for name, value in baggage_for(origin).items():
        marked = baggage.set_baggage(name, value, marked)
    return marked


def claimed(otel_context: Context) -> str | None:
    origin = baggage.get_baggage(attributes.ORIGIN, otel_context)
    return str(origin) if origin else None


def believed(otel_context: Context, key: str | None) -> str | None:
    """The origin in the baggage, unless there is a key and no proof made from it."""
    origin = claimed(otel_context)
    if not origin or not key or context.get_value(_MARKED_HERE, otel_context) == origin:
        return origin
    proof = str(baggage.get_baggage(attributes.ORIGIN_PROOF, otel_context) or "")
    expiry, *digests = proof.split(".")
    is_time = expiry.isascii() and expiry.isdigit() and len(expiry) < 20
    if is_time and int(expiry) > time.time() and _is_among(_digest(key, origin, expiry), digests):
        return origin
    _warn_once()
    return None


def key_in(headers: Mapping[str, str]) -> str | None:
    """The key of an exporter's Authorization header."""
    return headers.get("authorization", "").strip().split(" ", 1)[-1].strip() or None


def _is_among(expected: str, digests: list[str]) -> bool:
    import hmac

    return any(hmac.compare_digest(expected, each) for each in digests if each.isascii())


def _digest(key: str, origin: str, expiry: str) -> str:
    import hmac  # It loads OpenSSL, which would be a quarter of our import time.

    message = f"{attributes.ORIGIN} {origin} {expiry}".encode(errors="replace")
    return hmac.digest(key.encode(errors="replace"), message, "sha256").hex()


@functools.cache
def _warn_once() -> None:
    log.warning(
        "A request has the baggage goldspan.origin without a valid proof, so its run counts as "
        "production traffic. If it is your own evaluation, set GOLDSPAN_INGEST_KEY there to the "
        "key that this process sends spans with."
    )
