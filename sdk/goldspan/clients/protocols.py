"""Reads the three model APIs that `wrap` knows, from the JSON that they put on the wire."""

from collections.abc import Callable
from typing import Any, NamedTuple

from goldspan import attributes, messages
from goldspan.messages import Json
from goldspan.values import valid_unicode


class ModelApi(NamedTuple):
    name: str
    reply_key: str  # Tells its responses from those of the others.
    # The response so far, from the events of its stream.
    assemble: Callable[[list[Json]], Json]
    # From a response: its usage as attributes, and its messages, each with a finish reason.
    usage: Callable[[Json], Json]
    reply: Callable[[Json], list[Json]]
    # For an event that only carries more text: which text, and the holder and key of its piece.
    text_delta: Callable[[Json], tuple[object, Json, str] | None]
    is_last: Callable[[Json], bool]


def usage_attributes(
    input: Any, output: Any, cache_read: Any, cache_write: Any, reasoning: Any = None
) -> Json:
    counts = {
        "gen_ai.usage.input_tokens": input,
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.cache_read.input_tokens": cache_read,
        "gen_ai.usage.cache_write.input_tokens": cache_write,
        "gen_ai.usage.reasoning.output_tokens": reasoning,
    }
    return {key: count for key, count in counts.items() if isinstance(count, int)}


def _anthropic_assemble(events: list[Json]) -> Json:
    response: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                response = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta" if text_delta := _anthropic_text_delta(event):
                block, (_, delta, key) = blocks.setdefault(event["index"], {}), text_delta
                block[key] = block.get(key, "") + delta[key]
            case "message_delta":  # Its counts are totals so far, and may leave some out.
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                response |= {**event["delta"], "usage": (response.get("usage") or {}) | counts}
    for block in blocks.values():
        if text := block.pop("partial_json", None):
            block["input"] = messages.parsed(text)
    return response | {"content": list(blocks.values())}


def _anthropic_text_delta(event: Json) -> tuple[object, Json, str] | None:
    if event.get("type") == "content_block_delta":
        for key in event["delta"].keys() & {"text", "partial_json", "thinking"}:
            return (event["index"], key), event["delta"], key
    return None


def _anthropic_usage(response: Json) -> Json:
    usage = response.get("usage") or {}
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    total = usage.get("input_tokens")
    if total is not None:  # Anthropic's count leaves the cache out; the conventions' does not.
        total += (read or 0) + (written or 0)
    thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
    metadata = usage_attributes(total, usage.get("output_tokens"), read, written, thinking)
    if for_an_hour := (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"):
        metadata[attributes.CACHE_WRITE_1H_TOKENS] = for_an_hour
    return metadata | _anthropic_extra_charges(usage)


def _anthropic_extra_charges(usage: Json) -> Json:
    """What else decides the price, under the names that the client's own spans use."""
    found: Json = {
        f"anthropic.response.{name}": valid_unicode(usage[name])
        for name in ("service_tier", "speed", "inference_geo")
        if isinstance(usage.get(name), str)
    }
    for name, count in (usage.get("server_tool_use") or {}).items():
        if isinstance(count, int) and count:
            found[f"anthropic.usage.server_tool_use.{name}"] = count
    for iteration in usage.get("iterations") or ():
        if iteration.get("type") == "compaction":  # The totals leave these tokens out.
            for key, count in _anthropic_usage({"usage": iteration}).items():
                if key.startswith("gen_ai.usage."):
                    name = key.replace("gen_ai.usage", "anthropic.usage.compaction")
                    found[name] = found.get(name, 0) + count
    return found


def _reply(parts: list[Json], finish_reason: str | None) -> Json:
    return {"role": "assistant", "parts": parts, "finish_reason": finish_reason}


def _openai_usage(response: Json) -> Json:
    usage = response.get("usage") or {}
    given, made = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    inputs = usage.get(f"{given}_tokens_details") or {}
    outputs = usage.get(f"{made}_tokens_details") or {}
    metadata = usage_attributes(
        usage.get(f"{given}_tokens"),
        usage.get(f"{made}_tokens"),
        inputs.get("cached_tokens"),
        inputs.get("cache_write_tokens"),
        outputs.get("reasoning_tokens"),
    )
    details = {
        "input_tokens": inputs,
        "output_tokens": outputs,
        "cache_read.input_tokens": inputs.get("cached_tokens_details") or {},
    }
    for name, counts in details.items():
        for modality in ("audio", "image"):  # These are parts of the totals, at other prices.
            if isinstance(count := counts.get(f"{modality}_tokens"), int) and count:
                metadata[f"gen_ai.usage.{modality}.{name}"] = count
    if isinstance(tier := response.get("service_tier"), str):
        metadata["openai.response.service_tier"] = valid_unicode(tier)
    return metadata


_CHAT_KEYS = ("id", "model", "usage", "service_tier")


def _chat_assemble(events: list[Json]) -> Json:
    response: Json = {}
    choices: dict[int, Json] = {}
    for event in events:
        response |= {key: event[key] for key in _CHAT_KEYS if event.get(key)}
        for part in event.get("choices") or ():
            blank: Json = {"message": {"role": "assistant"}, "calls": {}}
            choice = choices.setdefault(part.get("index", 0), blank)
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
            delta = part.get("delta") or {}
            _extend(choice["message"], delta, ("content", "refusal"))
            for more in delta.get("tool_calls") or ():
                call = choice["calls"].setdefault(more.get("index"), {"type": "function"})
                call["id"] = more.get("id") or call.get("id")
                _extend(call, more.get("function") or {}, ("name", "arguments"))
    for choice in choices.values():
        choice["message"]["tool_calls"] = list(choice.pop("calls").values())
    return response | {"choices": list(choices.values())}


def _extend(whole: Json, delta: Json, keys: tuple[str, ...]) -> None:
    whole |= {key: whole.get(key, "") + delta[key] for key in keys if delta.get(key)}


def _chat_text_delta(event: Json) -> tuple[object, Json, str] | None:
    match event.get("choices"):
        case [{"delta": dict(delta)} as choice] if not (
            choice.get("finish_reason") or choice.get("logprobs") or event.get("usage")
        ):
            match {key: value for key, value in delta.items() if value and key != "role"}:
                case {"content": str(), **others} if not others:
                    return choice.get("index"), delta, "content"
                case {"tool_calls": [{"function": {"arguments": str()}} as call], **others} if (
                    not others and not call.get("id") and not call["function"].get("name")
                ):
                    return (choice.get("index"), call.get("index")), call["function"], "arguments"
    return None


def _chat_reply(response: Json) -> list[Json]:
    return [
        _reply(message["parts"], choice.get("finish_reason"))
        for choice in response.get("choices") or ()
        for message in messages.convert([{**(choice.get("message") or {}), "role": "assistant"}])
    ]


def _responses_assemble(events: list[Json]) -> Json:
    response: Json = next((e["response"] for e in reversed(events) if "response" in e), {})
    if response.get("output"):
        return response
    text = "".join(e["delta"] for e in events if e.get("type") == "response.output_text.delta")
    return response | {"output": [{"role": "assistant", "content": text}]}


def _responses_text_delta(event: Json) -> tuple[object, Json, str] | None:
    if isinstance(event.get("delta"), str) and "audio" not in event.get("type", ""):
        keys = ("type", "item_id", "content_index", "summary_index")
        return [event.get(key) for key in keys], event, "delta"
    return None


def _responses_reply(response: Json) -> list[Json]:
    parts = [p for each in messages.convert(response.get("output") or []) for p in each["parts"]]
    reason = (response.get("incomplete_details") or {}).get("reason")
    if response.get("status") == "completed":
        reason = "tool_calls" if any(part["type"] == "tool_call" for part in parts) else "stop"
    return [_reply(parts, reason)]


# By the request's path.
PROTOCOLS = {
    "/v1/messages": ModelApi(
        name="anthropic.messages",
        reply_key="content",
        assemble=_anthropic_assemble,
        usage=_anthropic_usage,
        reply=lambda body: [
            _reply(messages.parts_of(body.get("content")), body.get("stop_reason"))
        ],
        text_delta=_anthropic_text_delta,
        is_last=lambda event: event.get("type") == "message_stop",
    ),
    "/chat/completions": ModelApi(
        name="openai.chat",
        reply_key="choices",
        assemble=_chat_assemble,
        usage=_openai_usage,
        reply=_chat_reply,
        text_delta=_chat_text_delta,
        is_last=lambda event: any(c.get("finish_reason") for c in event.get("choices") or ()),
    ),
    "/responses": ModelApi(
        name="openai.responses",
        reply_key="output",
        assemble=_responses_assemble,
        usage=_openai_usage,
        reply=_responses_reply,
        text_delta=_responses_text_delta,
        is_last=lambda event: (
            event.get("type") in ("response.completed", "response.incomplete", "response.failed")
        ),
    ),
}
