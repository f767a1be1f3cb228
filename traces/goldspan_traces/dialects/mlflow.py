"""MLflow Tracing, in which every attribute is JSON."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.run import StepKind
from goldspan_traces.values import mapping, parsed

MARKER_KEYS = frozenset({"mlflow.spanType"})
_KINDS: dict[str, StepKind] = {
    "AGENT": "agent",
    "LLM": "llm",
    "CHAT_MODEL": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "EMBEDDING": "embedding",
}


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    kind = _KINDS.get(str(parsed(attributes["mlflow.spanType"])).upper(), "step")
    given, output = get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    fields: SpanFields = {
        "kind": kind,
        "input": given,
        "output": None if output == "null" else output,
    }
    if kind in ("llm", "embedding"):
        response = mapping(output)
        fields["model"] = response.get("model") or parsed(get("mlflow.llm.model"))
        fields["requested_model"] = mapping(given).get("model")
        fields["provider"] = parsed(get("mlflow.llm.provider"))
        fields["response"] = response or None
        fields["tools"] = get("mlflow.chat.tools") or mapping(given).get("tools")
        fields["response_id"] = response.get("id")
        fields["usage"] = provider_usage(mapping(response.get("usage"))) or provider_usage(
            mapping(get("mlflow.chat.tokenUsage"))
        )
    return fields
