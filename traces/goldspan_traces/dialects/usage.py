"""Token counts, brought to one meaning: input includes the cache, and output the reasoning."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from goldspan_traces.run import Usage
from goldspan_traces.values import count, first, mapping

NO_USAGE = Usage()
# These models' APIs count reasoning in the total, but not in the output.
_THINKS_APART = re.compile("gemini|grok", re.IGNORECASE)


def make_usage(
    input_tokens: Any,
    output_tokens: Any,
    cache_read: Any = None,
    cache_write: Any = None,
    cache_write_1h: Any = None,
    reasoning: Any = None,
    *,
    total: Any = None,
    cache_apart: bool = False,
    model: Any = None,
) -> Usage | None:
    """None if no count is usable. `cache_apart` says that the input leaves the cache out."""
    given, output = count(input_tokens), count(output_tokens)
    if given is None and output is None:
        return None
    read, written, thinking = count(cache_read), count(cache_write), count(reasoning)
    cached = (read or 0) + (written or 0)
    # Some senders pass on a provider's partial counts, which their own total gives away.
    beyond = max((count(total) or 0) - (given or 0) - (output or 0), 0)
    if given is not None and cached:
        unexplained = beyond if beyond == cached else beyond - (thinking or 0)
        if cached > given or unexplained == cached or cache_apart:
            given, beyond = given + cached, max(beyond - cached, 0)
    if not thinking and given is not None and _THINKS_APART.search(str(model or "")):
        thinking = beyond or thinking
    if thinking and (thinking > (output or 0) or beyond >= thinking):
        output = (output or 0) + thinking
    return Usage(
        input_tokens=given,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count(cache_write_1h),
        reasoning_tokens=thinking,
    )


def add_usage(one: Usage, other: Usage) -> Usage:
    sums = vars(one).copy()
    for name, added in vars(other).items():
        if added is not None:
            sums[name] = (sums[name] or 0) + added
    return Usage(**sums)


def provider_usage(raw: Mapping[str, Any]) -> Usage | None:
    """A usage object as OpenAI, Anthropic, Gemini, Bedrock or LangChain write it."""
    if "prompt_token_count" in raw or "promptTokenCount" in raw:
        return _gemini_usage(raw)
    if "inputTokens" in raw:
        names = ("input", "output", "cacheReadInput", "cacheWriteInput")
        return make_usage(*(raw.get(f"{name}Tokens") for name in names), cache_apart=True)
    details = mapping(
        first(raw, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    )
    made = mapping(
        first(raw, "completion_tokens_details", "output_tokens_details", "output_token_details")
    )
    return make_usage(
        first(raw, "prompt_tokens", "input_tokens"),
        first(raw, "output_tokens", "completion_tokens"),
        raw.get("cache_read_input_tokens") or first(details, "cached_tokens", "cache_read"),
        raw.get("cache_creation_input_tokens")
        or first(details, "cache_creation", "cache_write_tokens"),
        mapping(raw.get("cache_creation")).get("ephemeral_1h_input_tokens"),
        first(made, "reasoning_tokens", "reasoning", "thinking_tokens"),
        total=raw.get("total_tokens"),
        # Anthropic's own shape has no total.
        cache_apart=not details
        and raw.keys().isdisjoint(("prompt_tokens", "total_tokens"))
        and "input_tokens" in raw,
    )


def _gemini_usage(raw: Mapping[str, Any]) -> Usage | None:
    """Gemini counts thoughts apart from the output, and its own tools' results from the input."""
    given = count(first(raw, "prompt_token_count", "promptTokenCount"))
    tools = count(first(raw, "tool_use_prompt_token_count", "toolUsePromptTokenCount"))
    output = count(first(raw, "candidates_token_count", "candidatesTokenCount"))
    thoughts = count(first(raw, "thoughts_token_count", "thoughtsTokenCount"))
    return make_usage(
        (given or 0) + tools if tools else given,
        (output or 0) + thoughts if thoughts else output,
        first(raw, "cached_content_token_count", "cachedContentTokenCount"),
        reasoning=thoughts,
    )


def usage_in_messages(value: Any) -> Iterator[Usage]:
    """The usage that LangChain keeps on each model reply, wherever a value holds such replies."""
    if isinstance(value, dict) and (usage := provider_usage(mapping(value.get("usage_metadata")))):
        yield usage
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from usage_in_messages(item)
