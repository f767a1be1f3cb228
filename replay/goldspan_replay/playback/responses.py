"""A model call that another library recorded, as a response of whichever API asks for it."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from goldspan.messages import Json
from goldspan_traces.run import ModelCall, ToolCall
from goldspan_traces.values import python_literal, text


def response(protocol: str, call: ModelCall, *, stream: bool) -> Any:
    """The model's reply as that API would have sent it: a response, or the events of a stream."""
    words = "".join(message.text or "" for message in call.output if message.role != "tool")
    tools = [
        replace(tool, call_id=tool.call_id or _new_id("call"))
        for message in call.output
        for tool in message.tool_calls
        if not tool.hosted  # The provider ran it, and the agent must not be asked to.
    ]
    build, events = _PROTOCOLS[protocol]
    body = {"id": _new_id("replayed"), "model": call.model or "", **build(words, tools, call)}
    return list(events(body)) if stream else body


def http_error(message: str) -> tuple[int, Any] | None:
    """The status and body of a failed request, from the message of the exception that it caused."""
    found = re.search(r"(?:Error code|status_code): ([45]\d\d)\b[^{]*(\{.*\})?", message)
    if not found:
        return None
    body = python_literal(found[2]) or {}
    return int(found[1]), body if "error" in body else {"error": body}


def _new_id(prefix: str) -> str:
    """Frameworks keep messages by their ids, so no two replies may share one."""
    return f"{prefix}_{uuid.uuid4().hex}"


def _counts(**counts: int | None) -> Json:
    return {name: count or 0 for name, count in counts.items()}


def _anthropic(words: str, tools: list[ToolCall], call: ModelCall) -> Json:
    usage = call.usage
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    uses = [
        {"type": "tool_use", "id": t.call_id, "name": t.name, "input": t.arguments or {}}
        for t in tools
    ]
    cut = call.stop_reason in ("length", "max_tokens")
    return {
        "type": "message",
        "role": "assistant",
        "content": ([{"type": "text", "text": words}] if words else []) + uses,
        "stop_reason": "tool_use" if tools else "max_tokens" if cut else "end_turn",
        "usage": _counts(
            input_tokens=max((usage.input_tokens or 0) - cached, 0),
            output_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
        ),
    }


def _anthropic_events(body: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = {"stop_reason": body["stop_reason"]}
    yield {"type": "message_delta", "delta": reason, "usage": body["usage"]}
    yield {"type": "message_stop"}


def _function(tool: ToolCall) -> Json:
    return {"name": tool.name, "arguments": text(tool.arguments) or "{}"}


def _openai_usage(call: ModelCall, given: str, made: str) -> Json:
    counts = _counts(**{given: call.usage.input_tokens, made: call.usage.output_tokens})
    cached = _counts(cached_tokens=call.usage.cache_read_tokens)
    reasoning = _counts(reasoning_tokens=call.usage.reasoning_tokens)
    details = {f"{given}_details": cached | {"cache_write_tokens": 0}, f"{made}_details": reasoning}
    return counts | {"total_tokens": sum(counts.values()), **details}


def _chat(words: str, tools: list[ToolCall], call: ModelCall) -> Json:
    uses = [
        {"index": n, "id": t.call_id, "type": "function", "function": _function(t)}
        for n, t in enumerate(tools)
    ]
    message = {"role": "assistant", "content": words or None, "tool_calls": uses or None}
    cut = call.stop_reason in ("length", "max_tokens")
    reason = "tool_calls" if tools else "length" if cut else "stop"
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": _openai_usage(call, "prompt_tokens", "completion_tokens"),
    }


def _chat_events(body: Json) -> Iterator[Json]:
    [choice], chunk = body["choices"], body | {"object": "chat.completion.chunk"}
    yield chunk | {"choices": [{"index": 0, "delta": choice["message"]}], "usage": None}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _responses(words: str, tools: list[ToolCall], call: ModelCall) -> Json:
    content = [{"type": "output_text", "text": words, "annotations": []}]
    said = [{"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}]
    uses = [
        {"type": "function_call", "id": _new_id("fc"), "call_id": t.call_id, **_function(t)}
        for t in tools
    ]
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in (said if words else []) + uses],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _openai_usage(call, "input_tokens", "output_tokens"),
    }


def _responses_events(body: Json) -> Iterator[Json]:
    started: Json = body | {"output": [], "status": "in_progress", "usage": None}
    events: list[Json] = [{"type": "created", "response": started}]
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "content_index": 0, "item_id": item["id"]}
        events += (event | place for event in _item_events(item))
    events.append({"type": "completed", "response": body})
    for number, event in enumerate(events):
        yield event | {"type": f"response.{event['type']}", "sequence_number": number}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "message":
        [part] = item["content"]
        yield {"type": "output_item.added", "item": item | {"content": []}}
        yield {"type": "content_part.added", "part": part | {"text": ""}}
        yield {"type": "output_text.delta", "delta": part["text"], "logprobs": []}
        yield {"type": "output_text.done", "text": part["text"], "logprobs": []}
        yield {"type": "content_part.done", "part": part}
    else:
        yield {"type": "output_item.added", "item": item | {"arguments": ""}}
        yield {"type": "function_call_arguments.delta", "delta": item["arguments"]}
        yield {"type": "function_call_arguments.done", "arguments": item["arguments"]}
    yield {"type": "output_item.done", "item": item}


_PROTOCOLS: dict[
    str, tuple[Callable[[str, list[ToolCall], ModelCall], Json], Callable[[Json], Iterator[Json]]]
] = {
    "anthropic.messages": (_anthropic, _anthropic_events),
    "openai.chat": (_chat, _chat_events),
    "openai.responses": (_responses, _responses_events),
}
