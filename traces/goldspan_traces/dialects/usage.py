"""Token counts, brought to one meaning: input includes the cache."""

from collections.abc import Mapping
from typing import Any

from goldspan_traces.run import Usage
from goldspan_traces.values import count, first, mapping

NO_USAGE = Usage()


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
) -> Usage | None:
    """None if no count is usable. `cache_apart` says that the input leaves the cache out."""
    given, output = count(input_tokens), count(output_tokens)
    if given is None and output is None:
        return None
    read, written = count(cache_read), count(cache_write)
    if given is not None and (cached := (read or 0) + (written or 0)):
        # Some senders pass on the provider's uncached count, which their own figures give away.
        beyond = None if count(total) is None else (count(total) or 0) - given - (output or 0)
        if cached > given or beyond == cached or cache_apart:
            given += cached
    return Usage(
        input_tokens=given,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count(cache_write_1h),
        reasoning_tokens=count(reasoning),
    )


def provider_usage(raw: Mapping[str, Any]) -> Usage | None:
    """A usage object as OpenAI, Anthropic, Gemini or LangChain write it."""
    details = mapping(
        first(raw, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    )
    read = first(details, "cached_tokens", "cache_read")
    output = count(first(raw, "output_tokens", "completion_tokens", "candidates_token_count"))
    if thoughts := count(raw.get("thoughts_token_count")):
        output = (output or 0) + thoughts
    return make_usage(
        first(raw, "prompt_tokens", "input_tokens", "prompt_token_count"),
        output,
        first(raw, "cache_read_input_tokens", "cached_content_token_count") or read,
        first(raw, "cache_creation_input_tokens")
        or first(details, "cache_creation", "cache_write_tokens"),
        mapping(raw.get("cache_creation")).get("ephemeral_1h_input_tokens"),
        total=raw.get("total_tokens"),
        # Anthropic's own shape has no total.
        cache_apart=not details
        and raw.keys().isdisjoint(("prompt_tokens", "total_tokens"))
        and "input_tokens" in raw,
    )
