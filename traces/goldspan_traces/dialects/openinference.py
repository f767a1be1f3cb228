"""OpenInference: Arize's instrumentations of OpenAI, LangChain, LlamaIndex, CrewAI and others."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage, provider_usage
from goldspan_traces.run import StepKind
from goldspan_traces.values import first, mapping, unflatten

MARKER_KEYS = frozenset({"openinference.span.kind", "input.value", "output.value"})
_KINDS: dict[str, StepKind] = {
    "AGENT": "agent",
    "LLM": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "EMBEDDING": "embedding",
}


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    named = get("openinference.span.kind")
    kind = None if named is None else _KINDS.get(str(named).upper(), "step")
    fields: SpanFields = {"kind": kind, "input": get("input.value"), "output": get("output.value")}
    if kind == "tool":
        fields["name"] = get("tool.name")
        if "raw_output" in (wrapped := mapping(get("output.value"))):  # LlamaIndex's ToolOutput.
            fields["output"] = wrapped["raw_output"]
            fields["failed"] = wrapped.get("is_error") is True
        metadata = mapping(get("metadata"))
        fields["call_id"] = first(attributes, "tool_call.id", "tool.id") or metadata.get(
            "lc_tool_call_id"
        )
    elif kind == "agent":
        fields["name"] = get("agent.name")
    elif kind == "retriever":
        fields["documents"] = unflatten(attributes, "retrieval.documents.")
    elif kind in ("llm", "embedding"):
        fields.update(_model_call(attributes))
    return fields


def _model_call(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    usage = make_usage(
        get("llm.token_count.prompt"),
        get("llm.token_count.completion"),
        get("llm.token_count.prompt_details.cache_read"),
        get("llm.token_count.prompt_details.cache_write"),
        total=get("llm.token_count.total"),
    )
    response = mapping(get("output.value"))
    if usage is None and "messages" in response and "tools" in response:
        return {"kind": "step"}  # LlamaIndex also marks the method that only builds the request.
    return {
        "input": _messages(attributes, "llm.input_messages.") or get("input.value"),
        "output": _messages(attributes, "llm.output_messages.") or get("output.value"),
        "model": first(
            attributes, "llm.response.model_name", "llm.model_name", "embedding.model_name"
        ),
        "requested_model": get("llm.request.model_name")
        or mapping(get("llm.invocation_parameters")).get("model"),
        "provider": first(attributes, "llm.provider", "llm.system"),
        "stop_reason": get("llm.finish_reason"),
        "response_id": response.get("id") if "model" in response else None,
        "usage": usage or provider_usage(mapping(response.get("usage"))),
    }


def _messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = _unwrapped(unflatten(attributes, prefix), "message")
    for message in messages:
        message["contents"] = _unwrapped(message.get("contents"), "message_content")
        message["tool_calls"] = _unwrapped(message.get("tool_calls"), "tool_call")
    return messages


def _unwrapped(items: Any, key: str) -> list[dict[str, Any]]:
    inner = [mapping(item).get(key) for item in items] if isinstance(items, list) else []
    return [item for item in inner if isinstance(item, dict)]
