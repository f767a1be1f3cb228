"""Langfuse's SDKs."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.usage import make_usage, provider_usage
from goldspan_traces.run import StepKind, Usage
from goldspan_traces.values import count, first, mapping, parsed

_OWN = "langfuse.observation."
MARKER_KEYS = frozenset({f"{_OWN}type", f"{_OWN}input", f"{_OWN}output", "langfuse.trace.input"})
_KINDS: dict[str, StepKind] = {
    "agent": "agent",
    "generation": "llm",
    "tool": "tool",
    "retriever": "retriever",
    "embedding": "embedding",
}


def read(attributes: dict[str, Any]) -> SpanFields:
    get = attributes.get
    named = get(f"{_OWN}type")
    details = mapping(get(f"{_OWN}usage_details"))
    return {
        "kind": None if named is None else _KINDS.get(str(named).lower(), "step"),
        "input": first(attributes, f"{_OWN}input", "langfuse.trace.input"),
        "output": first(attributes, f"{_OWN}output", "langfuse.trace.output"),
        "call_id": parsed(get(f"{_OWN}metadata.tool_call_id")),
        "model": first(attributes, f"{_OWN}model.name", f"{_OWN}model"),
        "usage": _usage(details),
        "response": {"usage": details | _modalities(details)} if details else None,
        "failed": get(f"{_OWN}level") == "ERROR" or None,
    }


def _modalities(details: dict[str, Any]) -> dict[str, Any]:
    """Langfuse's flat counts of audio, in the shape that OpenAI gives them."""
    return {
        f"{side}_tokens_details": {"audio_tokens": tokens}
        for side in ("input", "output")
        if (tokens := first(details, f"{side}_audio", f"{side}_audio_tokens"))
    }


def _usage(details: dict[str, Any]) -> Usage | None:
    """In Langfuse's own shape no count includes another: `input` is what is left of the input."""
    if "input" not in details and "output" not in details:
        return provider_usage(details)
    counts = {key: n for key, value in details.items() if (n := count(value)) is not None}

    def total(*words: str) -> int | None:
        found = [n for key, n in counts.items() if any(word in key for word in words)]
        return sum(found) if found else None

    read, written = total("cache_read", "cached"), total("cache_creation", "cache_write")
    for_an_hour = total("ephemeral_1h")
    by_lifetime = total("ephemeral_")
    others = sum(
        n
        for key, n in counts.items()
        if key.startswith("input_") and "cache" not in key and "ephemeral" not in key
    )
    given = counts["input"] + others if "input" in counts else None
    output = total("output")
    included = counts.get("total") == (given or 0) + (output or 0)  # As some fill it in by hand.
    return make_usage(
        given,
        output,
        read,
        written or by_lifetime or written,
        for_an_hour,
        cache_apart=not included,
    )
