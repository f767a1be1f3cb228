"""The type and the message of a span's failure."""

from typing import Any

from goldspan.attributes import EXCEPTION_MESSAGE
from goldspan_traces.otlp.span import Span
from goldspan_traces.values import first, label

MAX_MESSAGE_CHARACTERS = 2000


def error_type(span: Span) -> str | None:
    return label(span.attributes.get("error.type")) or label(_exception(span).get("exception.type"))


def error_message(span: Span) -> str | None:
    """The exception's message, else the status description. It is content, like a prompt."""
    message = (
        label(_exception(span).get("exception.message"))
        or label(first(span.attributes, EXCEPTION_MESSAGE, "exception.message", "error.message"))
        or span.status_message
    )
    return message.strip()[:MAX_MESSAGE_CHARACTERS] or None


def _exception(span: Span) -> dict[str, Any]:
    """The attributes of the last exception that the span recorded."""
    return next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
