"""OpenTelemetry's GenAI conventions, with their older names and the spellings in use."""

import re
from typing import Any

from goldspan.attributes import CACHE_WRITE_1H_TOKENS
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage
from goldspan_traces.otlp.span import Span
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
# Operations that may name a model without calling it.
_NO_INFERENCE = re.compile(
    r"agent|framework|event_loop|execute_task|fetch_|count_?tokens|memory|batch|chain", re.I
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.output_tokens.reasoning",
    "gen_ai.usage.thoughts_tokens",
    "gen_ai.usage.thoughts_token_count",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.details.thoughts_tokens",
    "gen_ai.usage.experimental.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "codex.usage.reasoning_output_tokens",
)
# OpenLLMetry passes on Bedrock's input count, which leaves the cache out.
_CACHE_APART_SCOPES = (
    "opentelemetry.instrumentation.bedrock",
    "@traceloop/instrumentation-bedrock",
)
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.usage.prompt_tokens")
_OUTPUT = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "llm.usage.completion_tokens",
)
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


def read(attributes: dict[str, Any], span: Span) -> SpanFields:
    get = attributes.get
    operation = get("gen_ai.operation.name")
    kind = _KINDS.get(operation.lower(), "step") if isinstance(operation, str) else None
    usage = _usage(attributes, span.scope)
    if kind == "tool" or (
        kind in (None, "step") and "gen_ai.tool.name" in attributes and not usage
    ):
        return {
            "kind": "tool",
            "name": get("gen_ai.tool.name"),
            "call_id": first(attributes, "gen_ai.tool.call.id", "gen_ai.tool.call_id"),
            "input": first(attributes, "gen_ai.tool.call.arguments", "gen_ai.tool.input"),
            "output": first(attributes, "gen_ai.tool.call.result", "gen_ai.tool.output"),
            "failed": get("gen_ai.tool.status") == "error" or None,
        }
    dropped = bool(span.dropped_attributes)
    given = get("gen_ai.input.messages") or _older(attributes, "gen_ai.prompt", dropped)
    indexed = isinstance(given, list) and "gen_ai.input.messages" not in attributes
    return {
        "kind": kind,
        "name": first(attributes, "gen_ai.agent.name", "gen_ai.workflow.name")
        if kind == "agent"
        else None,
        "input": given,
        "partial_input": (dropped and indexed) or None,
        "output": get("gen_ai.output.messages") or _older(attributes, "gen_ai.completion", dropped),
        "tools": get("gen_ai.tool.definitions") or _functions(attributes, dropped),
        "system": get("gen_ai.system_instructions"),
        "documents": get("gen_ai.retrieval.documents"),
        "model": get("gen_ai.response.model") or get("llm.response.model"),
        "requested_model": get("gen_ai.request.model") or get("llm.request.model"),
        "provider": get("gen_ai.provider.name") or get("gen_ai.system"),
        "response_id": get("gen_ai.response.id"),
        "stop_reason": get("gen_ai.response.finish_reasons"),
        "usage": usage,
    }


def may_call_a_model(operation: str) -> bool:
    return not _NO_INFERENCE.search(operation)


def _older(attributes: dict[str, Any], key: str, dropped: bool) -> Any:
    """Content as one attribute, or as `gen_ai.prompt.0.content` and so on."""
    if not dropped and f"{key}.0.role" not in attributes and f"{key}.0.content" not in attributes:
        return attributes.get(key) or attributes.get(f"{key}.0.user")  # A completion's prompt.
    role = "user" if key == "gen_ai.prompt" else "assistant"
    messages = [m for m in unflatten(attributes, f"{key}.") or () if isinstance(m, dict)]
    whole = [{"role": role} | m for m in messages if "role" in m or not dropped]
    return whole or attributes.get(key)


def _functions(attributes: dict[str, Any], dropped: bool) -> Any:
    if dropped or "llm.request.functions.0.name" not in attributes:
        return None
    return unflatten(attributes, "llm.request.functions.")


def _usage(attributes: dict[str, Any], scope: str) -> Usage | None:
    given, output = first(attributes, *_INPUT), first(attributes, *_OUTPUT)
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
        first(attributes, *_REASONING),
        total=first(attributes, "gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
        cache_apart=scope in _CACHE_APART_SCOPES,
        model=first(attributes, "gen_ai.response.model", "gen_ai.request.model"),
    )
