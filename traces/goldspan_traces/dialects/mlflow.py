"""MLflow Tracing, in which every attribute is JSON."""

from typing import Any

from goldspan_traces.dialects.reading import Reading
from goldspan_traces.dialects.usage import provider_usage
from goldspan_traces.run import StepKind
from goldspan_traces.values import mapping, parsed

MARKS = frozenset({"mlflow.spanType"})
_KINDS: dict[str, StepKind] = {
    "AGENT": "agent",
    "LLM": "llm",
    "CHAT_MODEL": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "EMBEDDING": "embedding",
}


def read(attributes: dict[str, Any]) -> Reading:
    get = attributes.get
    kind = _KINDS.get(str(parsed(attributes["mlflow.spanType"])).upper(), "step")
    given, output = get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    reading: Reading = {
        "kind": kind,
        "input": given,
        "output": None if output == "null" else output,
    }
    if kind in ("llm", "embedding"):
        response = mapping(output)
        reading["model"] = response.get("model") or parsed(get("mlflow.llm.model"))
        reading["requested_model"] = mapping(given).get("model")
        reading["provider"] = parsed(get("mlflow.llm.provider"))
        reading["response_id"] = response.get("id")
        reading["usage"] = provider_usage(mapping(response.get("usage"))) or provider_usage(
            mapping(get("mlflow.chat.tokenUsage"))
        )
    return reading
