"""LiveKit Agents. Newer versions put `pii.` before the names of attributes that hold content."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.values import first, flag

MARKER_KEYS = frozenset({"lk.function_tool.name"})
SCOPE = "livekit-agents"
SESSION_SPAN = "agent_session"  # It calls itself a workflow, but each turn below it is a run.


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    return {
        "kind": "tool",
        "name": get("lk.function_tool.name"),
        "call_id": get("lk.function_tool.id"),
        "input": first(attributes, "lk.function_tool.arguments", "lk.pii.function_tool.arguments"),
        "output": first(attributes, "lk.function_tool.output", "lk.pii.function_tool.output"),
        "failed": flag(get("lk.function_tool.is_error")) or None,
    }
