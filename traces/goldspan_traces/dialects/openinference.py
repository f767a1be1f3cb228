"""OpenInference: Arize's instrumentations of OpenAI, LangChain, LlamaIndex, CrewAI and others."""

from itertools import count, takewhile
from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage, provider_usage
from goldspan_traces.run import StepKind, Usage
from goldspan_traces.values import first, mapping, unflatten

MARKER_KEYS = frozenset(
    {"openinference.span.kind", "input.value", "output.value", "llm.token_count.prompt"}
)
_INPUT = "llm.input_messages."
_KINDS: dict[str, StepKind] = {
    "AGENT": "agent",
    "LLM": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retriever",
    "EMBEDDING": "embedding",
}


def read(attributes: dict[str, Any], dropped: bool = False) -> SpanFields:
    get = attributes.get
    named = get("openinference.span.kind", "LLM" if dropped and has_messages(attributes) else None)
    kind = None if named is None else _KINDS.get(str(named).upper(), "step")
    if kind == "agent" and "tool.name" in attributes:
        kind = "tool"  # Its LangChain callback takes anything with "agent" in its name for one.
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
        fields["model"] = get("llm.model_name")
        fields["provider"] = first(attributes, "llm.provider", "llm.system")
        fields["usage"] = _usage(attributes)
    elif kind == "retriever":
        fields["documents"] = unflatten(attributes, "retrieval.documents.")
    elif kind in ("llm", "embedding"):
        fields.update(_model_call(attributes, dropped))
    elif usage := _usage(attributes):
        fields.update({"usage": usage, "model": get("llm.model_name"), "inferred": True})
    return fields


def has_messages(attributes: dict[str, Any]) -> bool:
    return any(key.startswith(_INPUT) for key in attributes)


def _usage(attributes: dict[str, Any]) -> Usage | None:
    get = attributes.get
    return make_usage(
        get("llm.token_count.prompt"),
        get("llm.token_count.completion"),
        get("llm.token_count.prompt_details.cache_read"),
        get("llm.token_count.prompt_details.cache_write"),
        reasoning=get("llm.token_count.completion_details.reasoning"),
        total=get("llm.token_count.total"),
        model=get("llm.model_name"),
    )


def _model_call(attributes: dict[str, Any], dropped: bool) -> SpanFields:
    get = attributes.get
    usage = _usage(attributes)
    response = mapping(get("output.value"))
    if usage is None and "messages" in response and "tools" in response:
        return {"kind": "step"}  # LlamaIndex also marks the method that only builds the request.
    raw_usage = first(response, "usage", "usage_metadata", "usageMetadata")
    raw_usage = raw_usage or mapping(response.get("llm_output")).get("token_usage")
    reported = provider_usage(mapping(raw_usage))
    # The response has every count, where the attributes may have lost or left out some.
    if reported and (dropped or usage is None or _says_more(reported, usage)):
        usage = reported
    listed = _messages(attributes, _INPUT) or _prompts(attributes)
    # A full span drops its oldest attributes, its newest, or both: any message may be missing.
    request = get("input.value") if not dropped or _is_whole_request(get("input.value")) else None
    output = _messages(attributes, "llm.output_messages.") or get("llm.choices.0.completion.text")
    return {
        "input": (request or listed) if dropped else (listed or request),
        "partial_input": (dropped and not request) or None,
        "system": response.get("instructions") if dropped else None,
        "output": response if dropped and response else output or get("output.value"),
        "response": response or None,
        "tools": response.get("tools") if dropped else _tools(attributes),
        "model": first(
            attributes, "llm.response.model_name", "llm.model_name", "embedding.model_name"
        ),
        "requested_model": get("llm.request.model_name")
        or mapping(get("llm.invocation_parameters")).get("model"),
        "provider": first(attributes, "llm.provider", "llm.system"),
        "stop_reason": get("llm.finish_reason"),
        "response_id": response.get("id") if "model" in response else None,
        "usage": usage,
    }


def _says_more(reported: Usage, usage: Usage) -> bool:
    names = ("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
    return any(getattr(reported, name) and not getattr(usage, name) for name in names)


def _is_whole_request(value: Any) -> bool:
    if isinstance(value, str):
        return value[:1] in ("{", "[") and value[-1:] in ("}", "]")
    return isinstance(value, (dict, list))


def _prompts(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    """What a completion model was sent."""
    prompt = first(attributes, "llm.prompts", "llm.prompts.0.prompt.text", "llm.prompts.0")
    prompt = prompt[0] if isinstance(prompt, list) and prompt else prompt
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else []


def _tools(attributes: dict[str, Any]) -> list[Any] | None:
    keys = (f"llm.tools.{place}.tool.json_schema" for place in count())
    return [attributes[key] for key in takewhile(attributes.__contains__, keys)] or None


def _messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    messages = _unwrapped(unflatten(attributes, prefix), "message")
    for message in messages:
        message["contents"] = _unwrapped(message.get("contents"), "message_content")
        message["tool_calls"] = _unwrapped(message.get("tool_calls"), "tool_call")
    return messages


def _unwrapped(items: Any, key: str) -> list[dict[str, Any]]:
    inner = [mapping(item).get(key) for item in items] if isinstance(items, list) else []
    return [item for item in inner if isinstance(item, dict)]
