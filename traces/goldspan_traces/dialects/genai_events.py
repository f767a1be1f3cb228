"""GenAI content in log records or span events: one for each message, or one for the call."""

from collections.abc import Sequence
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Event
from goldspan_traces.values import first, mapping, parsed

CALL_EVENT = "gen_ai.client.inference.operation.details"
_DETAILS = (CALL_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion")
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def details(events: Sequence[Event]) -> dict[str, Any]:
    """The attributes that were sent in events instead of on the span."""
    return {
        key: value
        for event in events
        if event.name in _DETAILS
        for source in (mapping(event.body), event.attributes)
        for key, value in source.items()
    }


def read(events: Sequence[Event]) -> SpanFields:
    sent, choices = [], []
    for event in events:
        if event.name in _ROLES:
            sent.append({"role": _ROLES[event.name]} | _fields(event))
        elif event.name == "gen_ai.choice":
            fields = _fields(event)
            message = parsed(fields.get("message", fields))
            if not (isinstance(message, dict) and message.keys() & {"content", "tool_calls"}):
                message = {"content": fields.get("message", fields.get("content"))}
            choices.append({"role": "assistant", "tool_calls": fields.get("tool_calls")} | message)
    return {"input": sent or None, "output": choices[:1] or None}


def _fields(event: Event) -> dict[str, Any]:
    carried = first(event.attributes, "gen_ai.event.content") or event.body
    if fields := mapping(carried):
        content = fields.get("content")  # Google's libraries put a whole message there.
        return content if isinstance(content, dict) and "parts" in content else fields
    return {"content": carried} if carried else event.attributes
