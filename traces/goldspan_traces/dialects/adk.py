"""Google's Agent Development Kit, which keeps content in attributes of its own."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.values import mapping

_OWN = "gcp.vertex.agent."
MARKER_KEYS = frozenset({f"{_OWN}llm_request", f"{_OWN}tool_call_args"})


def read(attributes: dict[str, Any]) -> SpanFields:
    if f"{_OWN}tool_call_args" in attributes:
        if attributes.get("gen_ai.tool.name") == "(merged tools)":
            return {"kind": "step"}  # Repeats the results of tools that ran at once.
        return {
            "kind": "tool",
            "input": mapping(attributes[f"{_OWN}tool_call_args"]) or None,
            "output": mapping(attributes.get(f"{_OWN}tool_response")) or None,
        }
    request, response = (mapping(attributes.get(f"{_OWN}llm_{x}")) for x in ("request", "response"))
    return {
        "kind": "llm",
        "input": request.get("contents"),
        "system": mapping(request.get("config")).get("system_instruction"),
        "output": response.get("content"),
        "model": response.get("model_version"),
        "requested_model": request.get("model"),
        "response": response or None,
        "tools": mapping(request.get("config")).get("tools"),
        "usage": provider_usage(mapping(response.get("usage_metadata"))),
    }
