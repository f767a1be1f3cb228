"""Vercel's AI SDK up to version 6. Later ones follow the GenAI conventions."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage
from goldspan_traces.run import StepKind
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
    anthropic = mapping(mapping(get("ai.response.providerMetadata")).get("anthropic"))
    # Before version 6, Anthropic's input was passed on without the cache.
    older = bool(anthropic) and "ai.usage.inputTokenDetails.noCacheTokens" not in attributes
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
        "usage": make_usage(
            first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
            first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"),
            first(
                attributes,
                "ai.usage.inputTokenDetails.cacheReadTokens",
                "ai.usage.cachedInputTokens",
            )
            or anthropic.get("cacheReadInputTokens", 0 if anthropic else None),
            get(
                "ai.usage.inputTokenDetails.cacheWriteTokens",
                anthropic.get("cacheCreationInputTokens"),
            ),
            cache_apart=older,
        ),
    }
