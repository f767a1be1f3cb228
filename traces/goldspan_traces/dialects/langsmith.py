"""LangSmith's export, whose content is in the older GenAI attributes."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.run import StepKind
from goldspan_traces.values import first, mapping

MARKER_KEYS = frozenset({"langsmith.span.kind"})
_KINDS: dict[str, StepKind] = {
    "llm": "llm",
    "tool": "tool",
    "retriever": "retriever",
    "embedding": "embedding",
}


def read(attributes: dict[str, Any]) -> SpanFields:
    kind = _KINDS.get(str(attributes["langsmith.span.kind"]).lower(), "step")
    output = attributes.get("gen_ai.completion")
    result = mapping(output)
    provider = mapping(result.get("llm_output")) or result
    return {
        "kind": kind,
        "input": attributes.get("gen_ai.prompt"),
        "output": result["output"] if result.keys() == {"output"} else output,
        "model": first(provider, "model_name", "model") if kind == "llm" else None,
        "response": provider if kind == "llm" else None,
        # The provider's own figures have the cache, which the attributes leave out.
        "usage": provider_usage(mapping(first(provider, "token_usage", "usage")))
        if kind == "llm"
        else None,
    }
