"""Messages, from any of the shapes in which providers and frameworks write them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson

from goldspan_traces.assembly.tool_results import is_marked_as_error, tool_result
from goldspan_traces.dialects.chunks import join_chunks
from goldspan_traces.run import Message, Role, ToolCall
from goldspan_traces.values import first, is_cut_json, label, mapping, parsed, text

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "agent"), "assistant"),
    **dict.fromkeys(("aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
_TEXTS = frozenset({"text", "input_text", "output_text", "refusal"})
# Items of OpenAI's Responses API for tools that OpenAI runs. OpenInference uses them as names.
_HOSTED_ITEMS = frozenset(
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
)
_HOSTED_CALLS = _HOSTED_ITEMS | {"server_tool_call", "server_tool_use", "mcp_tool_use"}
_HOSTED_ID = re.compile(r"(srv|mcp)toolu_|(ws|fs|ci|ig|mcp)_[0-9a-f]{24}")
# OpenAI's tools under their own names, which a user's function may have too. The id tells.
_HOSTED_PREFIXES = {"web_search": "ws_", "file_search": "fs_", "code_interpreter": "ci_"}
_CALL_ITEMS = _HOSTED_ITEMS | {"function_call", "custom_tool_call"}
_CALLS = _HOSTED_CALLS | _CALL_ITEMS | {"tool_call", "tool-call", "tool_use", "function"}
_RESULT_ITEMS = frozenset({"function_call_output", "custom_tool_call_output"})
_RESULTS = _RESULT_ITEMS | {
    *("tool_call_response", "tool_result", "tool-result", "tool-error", "function_result"),
    *("server_tool_call_response", "server_tool_result"),
}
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


# The messages that earlier calls were sent, by their JSON. Each is read and held once.
KnownMessages = dict[bytes, list[Message]]


def find_messages(value: Any, role: Role, known: KnownMessages | None = None) -> list[Message]:
    """The messages in a value, or none if it has another shape. `role` is for those without."""
    if isinstance(value, dict):
        found = _message(value, role)
        return _in_envelope(value, role, known) if found is None else found
    if not isinstance(value, list):
        return []
    if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:  # ("user", "Hello")
        return _from_content(_ROLES[value[0]], value[1], {})
    if are_parts(value) and not any(_is_tool_part(part) for part in value):
        return _from_content(role, value, {})
    # An attribute cannot hold a list of objects, so each message may be JSON of its own.
    items = (parsed(item) if isinstance(item, str) and item[:1] == "{" else item for item in value)
    return [message for item in items for message in _of_item(item, role, known)]


def _of_item(item: Any, role: Role, known: KnownMessages | None) -> list[Message]:
    if known is None or not isinstance(item, dict):
        return find_messages(item, role, known)
    if (found := known.get(key := orjson.dumps(item))) is None:
        if (found := _message(item, role)) is None:
            return _in_envelope(item, role, known)
        known[key] = found
    return found


def call_messages(
    value: Any, role: Role, known: KnownMessages | None = None
) -> tuple[Message, ...]:
    """What a model was sent or gave back. Bare text is one message."""
    if value is None:
        return ()
    inner = join_chunks(parsed(value)) if role == "assistant" else parsed(value)
    if (found := find_messages(inner, role, known)) or is_cut_json(inner):
        return _with_hosted_calls(found) if role == "assistant" else tuple(found)
    if isinstance(inner, dict):
        keys = (
            ("prompt", "prompts", "input", "args")
            if role == "user"
            else ("text", "completion", "content")
        )
        inner = first(inner, *keys) or (role == "assistant" and _completion(inner)) or inner
    if isinstance(inner, list) and all(isinstance(item, str) for item in inner):
        inner = "\n".join(inner)
    return (Message(role=role, text=inner),) if inner and isinstance(inner, str) else ()


def _with_hosted_calls(reply: list[Message]) -> tuple[Message, ...]:
    """A call whose result is in the same reply was run by the provider."""
    answered = {message.call_id for message in reply if message.role == "tool"} - {None}
    if not answered:
        return tuple(reply)

    def marked(call: ToolCall) -> ToolCall:
        return replace(call, hosted=True) if call.call_id in answered else call

    return tuple(replace(each, tool_calls=tuple(map(marked, each.tool_calls))) for each in reply)


def _completion(response: dict[str, Any]) -> Any:
    """The text in a completion model's response, as OpenAI or LangChain write it."""
    match first(response, "choices", "generations"):
        case [{"text": completion}, *_] | [[{"text": completion}, *_], *_]:
            return completion
    return None


def are_parts(items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(map(_is_part, items))


def _is_part(item: Any) -> bool:
    if not isinstance(item, dict) or "role" in item:
        return False
    if isinstance(item.get("type"), str):
        return _typed(item)[0] in _PART_TYPES
    keys = item.keys()
    return "type" not in keys and (keys == {"text"} or not keys.isdisjoint(_KEYED_PARTS))


def _is_tool_part(part: dict[str, Any]) -> bool:
    return part.get("type") in _CALLS or part.get("type") in _RESULTS


def _in_envelope(
    envelope: dict[str, Any], role: Role, known: KnownMessages | None
) -> list[Message]:
    system = first(envelope, "system", "instructions", "system_instruction")
    head = _from_content("system", system, {}) if system else []
    for key in _ENVELOPES:
        inner = envelope.get(key)
        if key in ("choices", "candidates") and isinstance(inner, list):
            inner = inner[:1]  # The others are alternatives.
        if found := find_messages(inner, role, known):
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
    elif isinstance(kind, str) and (kind in _CALL_ITEMS or kind in _RESULT_ITEMS):
        return _from_content("assistant", [item], {})
    else:
        role = _role(kind) if kind != "function" or "content" in item else None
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
    if role != "tool" and isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]  # Google's libraries put a whole message there.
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
        # Anthropic names a result after its server tool, as in "web_search_tool_result".
        return "tool_result" if kind.endswith("_tool_result") else kind, part
    for key, keyed_kind in _KEYED_PARTS.items():
        if isinstance(part.get(key), dict):
            return keyed_kind, part[key]
    return "text" if "text" in part and not part.get("thought") else "", part


def _listed_calls(item: dict[str, Any]) -> Iterator[ToolCall]:
    keys = ("tool_calls", "toolCalls", "function_call")
    # LangChain keeps the provider's own list of calls in `additional_kwargs`.
    sources = (item, mapping(item.get("additional_kwargs")))
    listed = parsed(next((s[key] for s in sources for key in keys if s.get(key)), None))
    for call in map(parsed, listed if isinstance(listed, list) else [listed]):
        if isinstance(call, dict):
            yield from _call(call)


def _call(part: dict[str, Any]) -> list[ToolCall]:
    function = part["function"] if isinstance(part.get("function"), dict) else part
    kind = label(part.get("type"))
    name = label(first(function, "name", "toolName", "tool_name"))
    name = name or (kind if kind in _HOSTED_ITEMS else None)
    arguments = first(
        function, "arguments", "args", "input", "tool_kwargs", "server_tool_call", "action"
    )
    call_id = label(first(part, *_CALL_IDS))
    hosted = bool(
        kind in _HOSTED_CALLS
        or name in _HOSTED_ITEMS
        or first(part, "builtin", "providerExecuted") is True
        or _HOSTED_ID.match(call_id or "")
        or (name in _HOSTED_PREFIXES and (call_id or "").startswith(_HOSTED_PREFIXES[name]))
    )
    if not name:
        return []
    return [ToolCall(name=name, arguments=parsed(arguments), call_id=call_id, hosted=hosted)]


def _result(part: dict[str, Any]) -> Message:
    keys = ("response", "result", "output", "content", "server_tool_call_response", "error")
    value = first(part, *keys)
    failed = (
        is_marked_as_error(part)
        or is_marked_as_error(value)
        or part.get("status") == "error"
        or part.get("type") == "tool-error"
    )
    value = value if isinstance(value, str) and not value.startswith("[{") else tool_result(value)
    call_id = label(first(part, *_CALL_IDS))
    return Message(role="tool", text=text(value), call_id=call_id, error=failed)
