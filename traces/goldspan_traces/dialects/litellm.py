"""LiteLLM's callback. Within a span of the application it writes each call's attributes onto
that span, over those of the call before; only its raw spans then tell the calls apart.
"""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.values import first, mapping, python_literal

MARKER_KEYS = frozenset({"metadata.usage_object"})
RAW_SPAN = "raw_gen_ai_request"


def read(attributes: dict[str, Any]) -> SpanFields:
    usage = mapping(python_literal(attributes["metadata.usage_object"]))
    return {"usage": provider_usage(usage), "response": {"usage": usage}}


def read_raw(attributes: dict[str, Any]) -> SpanFields:
    """The provider's request and response, as `llm.<provider>.<field>`."""
    fields = {key.split(".", 2)[-1]: attributes[key] for key in attributes if key[:4] == "llm."}
    if not fields:
        return {}
    usage = mapping(python_literal(fields.get("usage")))
    content = python_literal(fields.get("content"))
    return {
        "kind": "embedding" if "data" in fields else "llm",
        "input": python_literal(first(fields, "messages", "input")),
        "output": python_literal(first(fields, "choices", "output"))
        or (content and {"role": "assistant", "content": content}),
        "model": fields.get("model"),
        "response_id": fields.get("id"),
        "tools": python_literal(fields.get("tools")),
        "response": {"usage": usage, "service_tier": fields.get("service_tier")},
        "usage": provider_usage(usage),
    }
