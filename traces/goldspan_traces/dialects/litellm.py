"""LiteLLM's callback. Within a span of the application it writes each call's attributes onto
that span, over those of the call before; only its raw spans then tell the calls apart.
"""

import ast
import json
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.values import first, mapping, parsed

MARKER_KEYS = frozenset({"metadata.usage_object"})
RAW_SPAN = "raw_gen_ai_request"
_MAX_LITERAL = 1 << 20


def read(attributes: dict[str, Any]) -> SpanFields:
    return {"usage": provider_usage(mapping(_literal(attributes["metadata.usage_object"])))}


def read_raw(attributes: dict[str, Any]) -> SpanFields:
    """The provider's request and response, as `llm.<provider>.<field>`."""
    fields = {key.split(".", 2)[-1]: attributes[key] for key in attributes if key[:4] == "llm."}
    if not fields:
        return {}
    usage = provider_usage(mapping(_literal(fields.get("usage"))))
    content = _literal(fields.get("content"))
    return {
        "kind": "embedding" if "data" in fields else "llm",
        "input": _literal(first(fields, "messages", "input")),
        "output": _literal(first(fields, "choices", "output"))
        or (content and {"role": "assistant", "content": content}),
        "model": fields.get("model"),
        "response_id": fields.get("id"),
        "usage": usage,
    }


def _literal(value: Any) -> Any:
    """LiteLLM writes lists and dictionaries as Python prints them."""
    if not isinstance(value, str) or len(value) > _MAX_LITERAL or not value.startswith(("[", "{")):
        return value
    try:
        return parsed(json.dumps(ast.literal_eval(value)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        return None
