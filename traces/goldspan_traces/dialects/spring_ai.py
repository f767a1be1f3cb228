"""Spring AI, which calls every operation but a model call "framework"."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields

MARKER_KEYS = frozenset({"spring.ai.kind"})


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    match attributes["spring.ai.kind"]:
        case "tool_call":
            return {
                "kind": "tool",
                "name": get("spring.ai.tool.definition.name"),
                "call_id": get("spring.ai.tool.call.id"),
                "input": get("spring.ai.tool.call.arguments"),
                "output": get("spring.ai.tool.call.result"),
            }
        case "chat_client":
            return {"kind": "agent", "name": "chat_client"}
        case "advisor":  # Version 1 runs the tools within one call of the model's class.
            return {"kind": "step", "running_totals": True}
        case "vector_store" if get("db.operation.name") == "query":
            return {"kind": "retriever"}
    return {"kind": "step"}
