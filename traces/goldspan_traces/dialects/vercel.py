"""Vercel's AI SDK up to version 6. Later ones follow the GenAI conventions."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage, provider_usage
from goldspan_traces.run import StepKind, Usage
from goldspan_traces.values import first, mapping

MARKER_KEYS = frozenset({"ai.operationId"})
_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(("generateText", "streamText", "generateObject", "streamObject"), "agent"),
    **dict.fromkeys(("doGenerate", "doStream"), "llm"),
    "doEmbed": "embedding",
    "toolCall": "tool",
}


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    kind = _KINDS.get(str(attributes["ai.operationId"]).rpartition(".")[2], "step")
    if kind == "tool":
        return {
            "kind": kind,
            "name": get("ai.toolCall.name"),
            "call_id": get("ai.toolCall.id"),
            "input": first(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            "output": first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        }
    answer = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    calls = first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")
    metadata = mapping(get("ai.response.providerMetadata"))
    message = {"role": "assistant", "content": answer, "tool_calls": calls}
    return {
        "kind": kind,
        "name": get("ai.telemetry.functionId") if kind == "agent" else None,
        "input": first(attributes, "ai.prompt.messages", "ai.prompt"),
        "output": [message] if answer or calls else None,
        "model": get("ai.response.model"),
        "requested_model": get("ai.model.id"),
        "provider": get("ai.model.provider"),
        "response_id": get("ai.response.id"),
        "stop_reason": get("ai.response.finishReason"),
        "tools": get("ai.prompt.tools"),
        "response": mapping(first(metadata, "openai", "anthropic", "google", "vertex")) or None,
        "usage": _usage(attributes, metadata),
    }


def _usage(attributes: dict[str, Any], metadata: dict[str, Any]) -> Usage | None:
    get = attributes.get
    google = mapping(mapping(first(metadata, "google", "vertex")).get("usageMetadata"))
    anthropic = mapping(metadata.get("anthropic"))
    bedrock = mapping(mapping(first(metadata, "bedrock", "amazonBedrock")).get("usage"))
    # Before version 6, the input of these providers was passed on without the cache.
    apart = bool(anthropic or bedrock) or "bedrock" in str(get("ai.model.provider"))
    # An outer span has the totals of all steps, but the metadata of only the last.
    own = provider_usage(google) if ".do" in str(get("ai.operationId")) else None
    return own or make_usage(
        first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
        first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"),
        first(
            attributes, "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"
        )
        or bedrock.get("cacheReadInputTokens")
        or anthropic.get("cacheReadInputTokens", 0 if apart else None),
        get(
            "ai.usage.inputTokenDetails.cacheWriteTokens",
            anthropic.get("cacheCreationInputTokens", bedrock.get("cacheWriteInputTokens")),
        ),
        reasoning=first(
            attributes, "ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"
        ),
        total=get("ai.usage.totalTokens"),
        cache_apart=apart and "ai.usage.inputTokenDetails.noCacheTokens" not in attributes,
        model=get("ai.model.id"),
    )
