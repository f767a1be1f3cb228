"""OpenTelemetry's GenAI conventions, with their older names and the spellings in use."""

from typing import Any

from goldspan.attributes import CACHE_WRITE_1H_TOKENS
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage
from goldspan_traces.run import StepKind, Usage
from goldspan_traces.values import first, unflatten

_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "llm"),
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "acompletion"), "llm"),
    **dict.fromkeys(("text.completions", "responses", "aresponses"), "llm"),
    **dict.fromkeys(("embeddings", "embedding", "aembedding", "embed"), "embedding"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "invoke_runner"), "agent"),
    **dict.fromkeys(("invoke_swarm", "invoke_graph", "agent", "workflow"), "agent"),
    **dict.fromkeys(("retrieval", "retrieve", "vector_db_retrieve"), "retriever"),
    "execute_tool": "tool",
}
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.cached_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "gen_ai.usage.details.cached_tokens",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.input_tokens.cache_write",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
)


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    operation = get("gen_ai.operation.name")
    kind = _KINDS.get(operation.lower(), "step") if isinstance(operation, str) else None
    if kind == "tool" or (kind is None and "gen_ai.tool.name" in attributes):
        return {
            "kind": "tool",
            "name": get("gen_ai.tool.name"),
            "call_id": get("gen_ai.tool.call.id"),
            "input": first(attributes, "gen_ai.tool.call.arguments", "gen_ai.tool.input"),
            "output": first(attributes, "gen_ai.tool.call.result", "gen_ai.tool.output"),
            "failed": get("gen_ai.tool.status") == "error" or None,
        }
    return {
        "kind": kind,
        "name": first(attributes, "gen_ai.agent.name", "gen_ai.workflow.name")
        if kind == "agent"
        else None,
        "input": get("gen_ai.input.messages") or _older(attributes, "gen_ai.prompt"),
        "output": get("gen_ai.output.messages") or _older(attributes, "gen_ai.completion"),
        "system": get("gen_ai.system_instructions"),
        "documents": get("gen_ai.retrieval.documents"),
        "model": get("gen_ai.response.model"),
        "requested_model": get("gen_ai.request.model"),
        "provider": get("gen_ai.provider.name") or get("gen_ai.system"),
        "response_id": get("gen_ai.response.id"),
        "stop_reason": get("gen_ai.response.finish_reasons"),
        "usage": _usage(attributes),
    }


def _older(attributes: dict[str, Any], key: str) -> Any:
    """Content as one attribute, or as `gen_ai.prompt.0.content` and so on."""
    if f"{key}.0.role" not in attributes and f"{key}.0.content" not in attributes:
        return attributes.get(key)
    role = "user" if key == "gen_ai.prompt" else "assistant"
    messages = unflatten(attributes, f"{key}.") or ()
    return [{"role": role} | message for message in messages if isinstance(message, dict)]


def _usage(attributes: dict[str, Any]) -> Usage | None:
    given = first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    output = first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    if given is None and output is None:
        return None
    return make_usage(
        given,
        output,
        first(attributes, *_CACHE_READ),
        first(attributes, *_CACHE_WRITE),
        first(
            attributes,
            CACHE_WRITE_1H_TOKENS,
            "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        ),
        total=first(attributes, "gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    )
