"""Whether a span failed, and the type and the message of its failure."""

from typing import Any

from goldspan.attributes import EXCEPTION_MESSAGE
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Span
from goldspan_traces.values import first, label

MAX_MESSAGE_CHARACTERS = 2000
_NO_FAILURES = ("Cancel", "GeneratorExit", "Abort", "Disconnect", "Interrupt", "ParentCommand")


def has_failed(span: Span, fields: SpanFields) -> bool:
    """A call whose error was caught and recorded has failed too, although its status is unset.

    An exception alone may have been followed by a retry, so it counts only for a model call that
    has neither a reply nor any usage.
    """
    if span.failed or fields.get("failed"):
        return True
    kind = fields.get("kind")
    if kind not in ("llm", "tool") or not (error := error_type(span)):
        return False
    if any(word in error for word in _NO_FAILURES):
        return False
    gave_nothing = kind == "llm" and not fields.get("output") and not fields.get("usage")
    return bool(span.attributes.get("error.type")) or gave_nothing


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
