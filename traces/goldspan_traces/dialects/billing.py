"""What a span or the provider's response says of a call's price, besides its token counts."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from goldspan_traces.dialects.usage import add_usage, make_usage, provider_usage
from goldspan_traces.run import Billing, Usage
from goldspan_traces.values import count, first, label, mapping

NO_BILLING = Billing()
_DETAILS = "gen_ai.usage.details."  # pydantic-ai's.
_COMPACTION = "anthropic.usage.compaction."
_SETTINGS = {
    "service_tier": (
        *("anthropic.response.service_tier", "openai.response.service_tier"),
        *("gen_ai.openai.response.service_tier", "gen_ai.response.service_tier"),
    ),
    "speed": ("anthropic.response.speed", "speed"),
    "inference_geo": ("anthropic.response.inference_geo",),
}
_COUNTS = {
    "input_audio_tokens": (
        *("gen_ai.usage.audio.input_tokens", "gen_ai.usage.input_audio_tokens"),
        *(f"{_DETAILS}input_audio_tokens", "llm.token_count.prompt_details.audio"),
    ),
    "cache_audio_read_tokens": (
        *("gen_ai.usage.audio.cache_read.input_tokens", f"{_DETAILS}cache_audio_read_tokens"),
    ),
    "output_audio_tokens": (
        *("gen_ai.usage.audio.output_tokens", "gen_ai.usage.output_audio_tokens"),
        *(f"{_DETAILS}output_audio_tokens", "llm.token_count.completion_details.audio"),
    ),
    "input_image_tokens": ("gen_ai.usage.image.input_tokens", f"{_DETAILS}image_prompt_tokens"),
    "cache_image_read_tokens": ("gen_ai.usage.image.cache_read.input_tokens",),
    "output_image_tokens": (
        *("gen_ai.usage.image.output_tokens", f"{_DETAILS}image_candidates_tokens"),
    ),
    "web_searches": (
        *("anthropic.usage.server_tool_use.web_search_requests", f"{_DETAILS}web_search_requests"),
        "gen_ai.usage.server_tool_use.web_search_requests",
    ),
    "file_searches": ("openai.usage.file_search_requests",),
}
_KEYS = frozenset(
    (
        *(key for table in (_SETTINGS, _COUNTS) for keys in table.values() for key in keys),
        f"{_COMPACTION}input_tokens",
    )
)
_NAMES = tuple(field.name for field in fields(Billing))
_STANDARD = frozenset({"auto", "default", "standard", "normal", "global", "not_available"})


def merge_billing(records: Iterable[Billing]) -> Billing:
    """Takes each field from the first record that has it."""
    known = [record for record in records if record is not NO_BILLING and record != NO_BILLING]
    if len(known) < 2:
        return known[0] if known else NO_BILLING
    values = {name: [getattr(record, name) for record in known] for name in _NAMES}
    merged: dict[str, Any] = {name: next(filter(None, values[name]), None) for name in _NAMES}
    return Billing(**merged)


def from_attributes(attributes: Mapping[str, Any]) -> Billing:
    if _KEYS.isdisjoint(attributes):
        return NO_BILLING
    parts = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens")
    found: dict[str, Any] = {
        **{name: _setting(first(attributes, *keys)) for name, keys in _SETTINGS.items()},
        **{name: count(first(attributes, *keys)) or None for name, keys in _COUNTS.items()},
    }
    compaction = make_usage(*(attributes.get(_COMPACTION + part) for part in parts))
    return Billing(**found, compaction=compaction)


def from_response(response: Mapping[str, Any]) -> Billing:
    """Reads a response of OpenAI, Anthropic or Gemini, or LangChain's summary of one."""
    response = mapping(response.get("llm_output")) or _metadata_of_stream(response) or response
    usage = mapping(first(response, "usage", "token_usage", "usage_metadata", "usageMetadata"))
    given = mapping(
        first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    )
    cached = mapping(given.get("cached_tokens_details"))
    made = mapping(
        first(usage, "completion_tokens_details", "output_tokens_details", "output_token_details")
    )
    found: dict[str, Any] = {}
    for kind in ("audio", "image"):
        for name, details, googles in (
            (f"input_{kind}_tokens", given, "prompt"),
            (f"cache_{kind}_read_tokens", cached, "cache"),
            (f"output_{kind}_tokens", made, "candidates"),
        ):
            listed = first(usage, f"{googles}_tokens_details", f"{googles}TokensDetails")
            found[name] = count(first(details, f"{kind}_tokens", kind)) or _modality(listed, kind)
    tier = first(response, "service_tier", "serviceTier") or usage.get("service_tier")
    items = _objects(response.get("output"))
    searches = count(mapping(usage.get("server_tool_use")).get("web_search_requests"))
    return Billing(
        service_tier=_setting(tier or _googles_tier(usage)),
        speed=_setting(usage.get("speed")),
        inference_geo=_setting(usage.get("inference_geo")),
        web_searches=searches or sum(map(_is_web_search, items)) or None,
        file_searches=sum(item.get("type") == "file_search_call" for item in items) or None,
        compaction=_compaction(_objects(usage.get("iterations"))),
        **found,
    )


def _metadata_of_stream(response: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain has no summary of a streamed response, and keeps the same on its message."""
    match response.get("generations"):
        case [[{"message": {"kwargs": {"response_metadata": dict(metadata)}}}, *_], *_]:
            return metadata
    return {}


def _setting(value: Any) -> str | None:
    """None for the standard rate, whatever its provider calls it."""
    name = (label(value) or "").lower()[:40]
    return name if name and name not in _STANDARD else None


def _googles_tier(usage: Mapping[str, Any]) -> str | None:
    traffic = str(first(usage, "traffic_type", "trafficType", "serviceTier")).lower()
    return next((tier for tier in ("flex", "priority") if traffic.endswith(tier)), None)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _modality(listed: Any, kind: str) -> int | None:
    own = (item for item in _objects(listed) if str(item.get("modality")).lower().endswith(kind))
    return sum(count(first(item, "token_count", "tokenCount")) or 0 for item in own) or None


def _is_web_search(item: dict[str, Any]) -> bool:
    """OpenAI charges for a search, and not for opening or reading a page that it found."""
    action = mapping(item.get("action")).get("type", "search")
    return item.get("type") == "web_search_call" and action == "search"


def _compaction(iterations: list[dict[str, Any]]) -> Usage | None:
    total = None
    for iteration in iterations:
        if iteration.get("type") == "compaction" and (usage := provider_usage(iteration)):
            total = add_usage(total, usage) if total else usage
    return total
