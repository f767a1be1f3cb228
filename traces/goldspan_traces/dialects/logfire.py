"""Logfire's instrumentations of OpenAI, Anthropic and the OpenAI Agents SDK."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.values import mapping, parsed

MARKER_KEYS = frozenset({"request_data", "logfire.msg_template", "events"})


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    template = str(get("logfire.msg_template"))
    if template.startswith("Function: "):
        return {"kind": "tool", "name": get("name"), "input": get("input"), "output": get("output")}
    if template.startswith(("Agent run: ", "OpenAI Agents trace")):
        return {"kind": "agent", "name": get("name")}
    if isinstance(events := parsed(get("events")), list):
        return _from_events([event for event in events if isinstance(event, dict)])
    request, response = mapping(get("request_data")), mapping(get("response_data"))
    if not request:
        return {}
    return {
        "input": None if "gen_ai.input.messages" in attributes else request,
        "output": None
        if "gen_ai.output.messages" in attributes
        else response.get("message") or response.get("combined_chunk_content"),
        "requested_model": request.get("model"),
        "tools": request.get("tools"),
        "response": response or None,
        "usage": provider_usage(mapping(response.get("usage"))),
    }


def _from_events(events: list[dict[str, Any]]) -> SpanFields:
    """The older GenAI events as one attribute, which pydantic-ai wrote too. The reply is last."""
    cut = len(events)
    while cut and (
        events[cut - 1].get("event.name") == "gen_ai.choice"
        or events[cut - 1].get("role") == "assistant"
    ):
        cut -= 1
    return {"input": events[:cut] or None, "output": events[cut:] or None}
