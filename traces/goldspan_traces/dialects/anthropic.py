"""What the Anthropic client's own spans add to the GenAI conventions."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields

MARKER_KEYS = frozenset({"anthropic.message.stop_reason", "anthropic.tool_result.content"})


def read(attributes: dict[str, Any]) -> SpanFields:
    return {
        "stop_reason": attributes.get("anthropic.message.stop_reason"),
        "output": attributes.get("anthropic.tool_result.content"),
    }
