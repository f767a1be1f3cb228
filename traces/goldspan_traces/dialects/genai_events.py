"""GenAI content in log records or span events: one for each message, or one for the call."""

from collections.abc import Sequence
from typing import Any

from goldspan_traces.dialects.chunks import is_finished, join_chunks
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Event
from goldspan_traces.values import count, first, mapping, parsed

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


def read(events: Sequence[Event], dropped: bool) -> SpanFields:
    sent = [{"role": _ROLES[e.name]} | _message(_fields(e)) for e in events if e.name in _ROLES]
    choices = [(event.time_ns, _fields(event)) for event in events if event.name == "gen_ai.choice"]
    choices.sort(key=lambda pair: (pair[0], _index(pair[1])))
    return {
        "input": sent or None,
        "partial_input": (dropped and bool(sent)) or None,
        "output": _reply([fields for _, fields in choices]) if choices else None,
    }


def _reply(choices: list[dict[str, Any]]) -> Any:
    """The first of several alternatives, or all the chunks of a stream."""
    if len({_index(choice) for choice in choices}) < len(choices):
        lowest = min(map(_index, choices))  # Chunks of one alternative share its index.
        choices = [choice for choice in choices if _index(choice) == lowest]
    elif is_finished(choices[0]):
        choices = [min(choices, key=_index)]
    end = next((place for place, choice in enumerate(choices) if is_finished(choice)), len(choices))
    chunks = [_choice(choice) for choice in choices[: end + 1]]
    if len(chunks) > 1 and _index(choices[0]) == _index(choices[-1]):
        chunks[-1]["finish_reason"] = "stop"  # They are chunks even if the stream broke off.
    return join_chunks(chunks)[:1]


def _choice(fields: dict[str, Any]) -> dict[str, Any]:
    message = parsed(fields.get("message", _message(fields)))
    if not (isinstance(message, dict) and message.keys() & {"content", "parts", "tool_calls"}):
        message = {"content": fields.get("message", fields.get("content"))}
    beside = {key: fields.get(key) for key in ("tool_calls", "finish_reason")}
    return {"role": "assistant"} | beside | message


def _index(choice: dict[str, Any]) -> int:
    return count(choice.get("index")) or 0


def _message(fields: dict[str, Any]) -> dict[str, Any]:
    content = fields.get("content")  # Google's libraries put a whole message there.
    return content if isinstance(content, dict) and "parts" in content else fields


def _fields(event: Event) -> dict[str, Any]:
    carried = first(event.attributes, "gen_ai.event.content") or event.body
    return mapping(carried) or ({"content": carried} if carried else event.attributes)
