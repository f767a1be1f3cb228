"""Finds the text in JSON data, and puts Anthropic's and OpenAI's messages in the GenAI form."""

import json
from typing import Any

from goldspan.values import BARE_CALLS, dumps, is_message

INPUT_NAMES = (
    *("question", "query", "user_input", "user_message", "message", "input", "prompt", "text"),
    *("content", "request", "utterance", "task", "q"),
)
_OUTPUT_NAMES = (
    *("answer", "output", "final_output", "reply", "response", "text", "content", "message"),
    *("result", "delta", "messages", "choices"),
)
_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}

Json = dict[str, Any]


def message(role: str, text: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def conversation(arguments: Json, asked: Any = None) -> list[Json]:
    """The history among a call's arguments, then the user's latest words.

    `asked` is what an `input=` function made of the arguments: text, or the whole conversation.
    """
    if _is_history(asked):
        return convert(asked)
    history = convert(_find_history(arguments) or [])
    ends_with_user = bool(history) and history[-1]["role"] in ("user", "tool")
    text: str | None
    if asked is not None:
        text = asked if isinstance(asked, str) else dumps(asked)
    elif history:  # Other strings, such as the model's name, are not the user's words.
        text = _named(arguments, INPUT_NAMES) or (
            None if ends_with_user else _longest_text(arguments)
        )
    else:
        text = text_of(arguments, INPUT_NAMES)
    if text is None or history[-1:] == [message("user", text)]:
        return history
    return [*history, message("user", text)]


def text_of(data: Any, names: tuple[str, ...]) -> str | None:
    """Text under one of `names`, else the likeliest string, else the data as JSON."""
    if not isinstance(data, dict):
        return data if data is None or isinstance(data, str) else dumps(data)
    text = _named(data, names)
    if text is None:
        text = _longest_text(data)
    if text is None:
        text = _only_sentence(data)
    if text is None and data:
        return dumps(next(iter(data.values())) if len(data) == 1 else data)
    return text


def answer_of(result: Any) -> str | None:
    if result is None:
        return None
    text = _text_in(result)
    match result:
        case [str(answer), *others] if not all(isinstance(other, str) for other in others):
            return answer  # With its sources or its confidence.
    return dumps(result) if text is None else text


def joined(items: list[Any]) -> str | None:
    """A stream's text. Items with no words, such as status events, add nothing."""
    pieces = [text for item in items if (text := _text_in(item)) is not None]
    if pieces:
        return "".join(pieces)
    return dumps(items) if any(item is not None for item in items) else None


def _text_in(data: Any) -> str | None:
    if isinstance(data, str):
        return data
    if _is_history(data):
        data = convert(data)[-1]["parts"]
    if isinstance(data, list) and all(isinstance(item, dict) for item in data):
        texts = [part["content"] for part in parts_of(data) if part["type"] == "text"]
        if texts:
            return "".join(map(str, texts))
        return _text_in(data[0]) if data and "index" in data[0] else None  # OpenAI's choices.
    if isinstance(data, dict):
        found = (_text_in(data[name]) for name in _OUTPUT_NAMES if name in data)
        return next((text for text in found if text is not None), None)
    return None


def _named(data: Json, names: tuple[str, ...]) -> str | None:
    for holder in (data, *(value for value in data.values() if isinstance(value, dict))):
        for name in names:
            if isinstance(text := holder.get(name), str):
                return text
    return None


def _longest_text(data: Json) -> str | None:
    """The string with the most words, so that an id or a placeholder is passed over."""
    texts = [value for value in data.values() if isinstance(value, str)]
    texts = [text for text in texts if not (text[:1] == "<" and text[1:-1].isidentifier())]
    return max(texts, key=lambda text: min(text.count(" "), 2), default=None)


def _only_sentence(data: Json) -> str | None:
    """Such as the body of a ticket, among its ids and names."""
    fields = (v for holder in data.values() if isinstance(holder, dict) for v in holder.values())
    sentences = [value for value in fields if isinstance(value, str) and value.count(" ") >= 2]
    return sentences[0] if len(sentences) == 1 else None


def _is_history(data: Any) -> bool:
    return isinstance(data, list) and any(map(is_message, data))


def _find_history(data: Json) -> list[Any] | None:
    for holder in (data, *(value for value in data.values() if isinstance(value, dict))):
        for value in holder.values():
            if _is_history(value):
                return list(value)
    return None


def convert(history: list[Any]) -> list[Json]:
    converted = []
    for item in filter(lambda item: isinstance(item, dict), history):
        role = str(item.get("role") or item.get("type"))
        if role in BARE_CALLS or role == "reasoning":  # Bare items of OpenAI's Responses API.
            role, parts = "tool" if role.endswith("output") else "assistant", parts_of([item])
        elif role == "tool" and "parts" not in item:
            parts = [_response(item.get("tool_call_id"), item.get("content"))]
        else:
            parts = parts_of(item.get("content") or item.get("parts") or item.get("refusal"))
            parts += parts_of(item.get("tool_calls"))
            if parts and all(part["type"] == "tool_call_response" for part in parts):
                role = "tool"
        converted.append({"role": _ROLES.get(role, role), "parts": parts})
    return converted


def parts_of(content: Any) -> list[Json]:
    if not content:
        return []
    return [_part(block) for block in (content if isinstance(content, list) else [content])]


def _part(block: Any) -> Json:
    if not isinstance(block, dict):
        return {"type": "text", "content": str(block)}
    kind = str(block.get("type", "text" if "text" in block else "unknown"))
    call_id = block.get("call_id") or block.get("tool_use_id") or block.get("id")
    if kind in ("text", "input_text", "output_text", "refusal"):
        text = block.get("text") or block.get("refusal") or block.get("content") or ""
        return {"type": "text", "content": text}
    if kind in ("thinking", "reasoning"):
        text = block.get("thinking") or block.get("content") or _text_in(block.get("summary"))
        return {"type": "reasoning", "content": text or ""}
    if kind in ("tool_use", "tool_call", "function", "function_call", "custom_tool_call"):
        call = block["function"] if isinstance(block.get("function"), dict) else block
        arguments = parsed(call.get("arguments", call.get("input", call.get("args"))))
        return {
            "type": "tool_call",
            "id": call_id,
            "name": call.get("name"),
            "arguments": arguments,
        }
    if kind in ("tool_result", "tool_call_response", *BARE_CALLS):
        return _response(call_id, block.get("content", block.get("output", block.get("response"))))
    if any(medium in kind for medium in ("image", "audio", "file")):
        return {"type": kind}  # The bytes would only crowd out the words.
    return {**block, "type": kind}


def _response(call_id: Any, content: Any) -> Json:
    text = _text_in(content) if isinstance(content, list) else None
    return {"type": "tool_call_response", "id": call_id, "response": text or content}


def parsed(arguments: Any) -> Any:
    """Tool arguments come as JSON text, which a cut-off answer leaves broken."""
    try:
        return (
            json.loads(arguments, parse_constant=str) if isinstance(arguments, str) else arguments
        )
    except (ValueError, RecursionError):
        return arguments
