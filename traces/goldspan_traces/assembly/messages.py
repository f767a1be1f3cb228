"""Messages, from any of the shapes in which providers and frameworks write them."""

from collections.abc import Iterator
from typing import Any

from goldspan_traces.run import Message, Role, ToolCall
from goldspan_traces.values import first, is_cut_json, label, parsed, text

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "agent"), "assistant"),
    **dict.fromkeys(("aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
_TEXTS = frozenset({"text", "input_text", "output_text", "refusal"})
_CALLS = frozenset({"tool_call", "tool-call", "tool_use", "function_call", "function"})
_RESULTS = frozenset(
    {"tool_call_response", "tool_result", "tool-result", "function_call_output", "function_result"}
)
_OTHER_PARTS = frozenset({"image", "image_url", "input_image", "reasoning", "thinking", "document"})
_PART_TYPES = _TEXTS | _CALLS | _RESULTS | _OTHER_PARTS
# Bedrock and Gemini name a part's type by its only key.
_KEYED_PARTS = {
    **dict.fromkeys(("toolUse", "function_call", "functionCall", "tool_call"), "tool_call"),
    **dict.fromkeys(("toolResult", "function_response", "functionResponse"), "tool_result"),
}
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_MESSAGE_KEYS = ("parts", "content", "contents", "blocks", "text", "tool_calls", "function_call")
_ENVELOPES = (
    *("messages", "contents", "choices", "generations", "candidates", "message", "new_message"),
    *("content", "input", "output", "prompt", "response", "update"),
)


def find_messages(value: Any, role: Role) -> list[Message]:
    """The messages in a value, or none if it has another shape. `role` is for those without."""
    if isinstance(value, dict):
        found = _message(value, role)
        return _in_envelope(value, role) if found is None else found
    if not isinstance(value, list):
        return []
    if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:  # ("user", "Hello")
        return _from_content(_ROLES[value[0]], value[1], {})
    if are_parts(value) and all(part.get("type") not in _CALLS | _RESULTS for part in value):
        return _from_content(role, value, {})
    return [message for item in value for message in find_messages(item, role)]


def call_messages(value: Any, role: Role) -> tuple[Message, ...]:
    """What a model was sent or gave back. Bare text is one message."""
    if value is None:
        return ()
    inner = parsed(value)
    if (found := find_messages(inner, role)) or is_cut_json(inner):
        return tuple(found)
    if isinstance(inner, dict):
        keys = ("prompt", "input") if role == "user" else ("text", "completion", "content")
        inner = first(inner, *keys) or inner
    if isinstance(inner, list) and all(isinstance(item, str) for item in inner):
        inner = "\n".join(inner)
    return (Message(role=role, text=inner),) if inner and isinstance(inner, str) else ()


def tool_result(value: Any) -> Any:
    """What a tool returned, without the message or content blocks that carried it."""
    value = parsed(value)
    if isinstance(value, dict):
        inner = first(value, "data", "kwargs")
        inner = inner if isinstance(inner, dict) else value
        if "content" in inner and ("tool_call_id" in inner or "toolUseId" in inner):
            return _without_blocks(parsed(inner["content"]))
        if value.keys() == {"type", "value"} and value["type"] in ("json", "text", "error-text"):
            return parsed(value["value"])
    return _without_blocks(value)


def _without_blocks(value: Any) -> Any:
    if isinstance(value, list) and value and all(map(_is_plain_block, value)):
        blocks = [first(block, "text", "content", "json") for block in value]
        return parsed(blocks[0] if len(blocks) == 1 else "\n".join(text(b) or "" for b in blocks))
    return value


def _is_plain_block(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in ("text", "input_text") or block.keys() in ({"text"}, {"json"})
    )


def are_parts(items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(map(_is_part, items))


def _is_part(item: Any) -> bool:
    if not isinstance(item, dict) or "role" in item:
        return False
    if isinstance(item.get("type"), str):
        return item["type"] in _PART_TYPES
    keys = item.keys()
    return "type" not in keys and (keys == {"text"} or not keys.isdisjoint(_KEYED_PARTS))


def _in_envelope(envelope: dict[str, Any], role: Role) -> list[Message]:
    system = first(envelope, "system", "instructions", "system_instruction")
    head = _from_content("system", system, {}) if system else []
    for key in _ENVELOPES:
        inner = envelope.get(key)
        if key in ("choices", "candidates") and isinstance(inner, list):
            inner = inner[:1]  # The others are alternatives.
        if found := find_messages(inner, role):
            return head + found
        if head and isinstance(inner, str) and key in ("prompt", "input"):
            return [*head, Message(role=role, text=inner)]
    return []


def _message(item: dict[str, Any], default: Role) -> list[Message] | None:
    """None if this is no message."""
    kind = item.get("type")
    if "role" in item or "parts" in item:
        role = _role(item.get("role") or default) or (default if "parts" in item else None)
    elif kind == "constructor" and isinstance(item.get("kwargs"), dict):  # LangChain's own format.
        path = item.get("id")
        role, item = _role(path[-1]) if isinstance(path, list) and path else None, item["kwargs"]
    elif kind in ("function_call", "function_call_output"):  # Items of OpenAI's Responses API.
        return _from_content("assistant", [item], {})
    else:
        role = _role(kind) if kind != "function" else None
        item = item["data"] if isinstance(item.get("data"), dict) else item
    if role is None or item.keys().isdisjoint(_MESSAGE_KEYS):
        return None
    return _from_content(role, first(item, "parts", "content", "contents", "blocks", "text"), item)


def _role(name: Any) -> Role | None:
    # An enum may have been written as "MessageRole.USER".
    return _ROLES.get(name.lower().rpartition(".")[2]) if isinstance(name, str) else None


def _from_content(role: Role, content: Any, item: dict[str, Any]) -> list[Message]:
    """One message, or several where it mixes tool results with other parts."""
    if (
        isinstance(content, str)
        and content.startswith("[{")
        and are_parts(inner := parsed(content))
    ):
        content = inner
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(_typed(part)[0] in _RESULTS for part in parts):
        if isinstance(content, dict) and content.get("type") == "function":
            return []  # A tool's definition, which Langfuse lists among the messages.
        return [_result({**item, "response": content})]
    role = "assistant" if role == "tool" else role
    messages: list[Message] = []
    texts: list[str] = []
    calls: list[ToolCall] = []
    for kind, part in map(_typed, parts):
        if kind in _TEXTS:
            texts.append(text(first(part, "content", "text", "refusal")) or "")
        elif kind in _CALLS:
            calls += _call(part)
        elif kind in _RESULTS:
            messages += [*_said(role, texts, calls), _result(part)]
            texts, calls = [], []
    # Where calls are listed beside the parts, the parts only repeat them.
    return messages + _said(role, texts, list(_listed_calls(item)) or calls, keep=not messages)


def _said(role: Role, texts: list[str], calls: list[ToolCall], keep: bool = False) -> list[Message]:
    joined = "".join(
        piece if index == 0 or _runs_on(texts[index - 1], piece) else f"\n{piece}"
        for index, piece in enumerate(texts)
    )
    # A user's message with no words, such as a picture, still starts a turn.
    if joined or calls or (keep and role == "user"):
        return [Message(role=role, text=joined or None, tool_calls=tuple(calls))]
    return []


def _runs_on(before: str, after: str) -> bool:
    """An answer with citations is split into parts in mid-sentence."""
    return not before[-1:].strip() or after[:1] in " \n.,;:!?)"


def _typed(part: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(part, dict):
        return ("text", {"text": part}) if isinstance(part, str) else ("", {})
    kind = part.get("type") or part.get("block_type")
    if isinstance(kind, str):
        return kind, part
    for key, keyed_kind in _KEYED_PARTS.items():
        if isinstance(part.get(key), dict):
            return keyed_kind, part[key]
    return "text" if "text" in part and not part.get("thought") else "", part


def _listed_calls(item: dict[str, Any]) -> Iterator[ToolCall]:
    listed = parsed(item.get("tool_calls") or item.get("function_call"))
    for call in listed if isinstance(listed, list) else [listed]:
        if isinstance(call, dict):
            yield from _call(call)


def _call(part: dict[str, Any]) -> list[ToolCall]:
    function = part["function"] if isinstance(part.get("function"), dict) else part
    name = label(first(function, "name", "toolName", "tool_name"))
    arguments = parsed(first(function, "arguments", "args", "input", "tool_kwargs"))
    call_id = label(first(part, *_CALL_IDS))
    return [ToolCall(name=name, arguments=arguments, call_id=call_id)] if name else []


def _result(part: dict[str, Any]) -> Message:
    value = first(part, "response", "result", "output", "content")
    value = value if isinstance(value, str) and not value.startswith("[{") else tool_result(value)
    return Message(role="tool", text=text(value), call_id=label(first(part, *_CALL_IDS)))
