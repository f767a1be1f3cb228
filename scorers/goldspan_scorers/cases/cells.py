"""Reading the values that cases and scored rows share: labels, lists, tool calls and chats."""

import re
from typing import Any
from unicodedata import normalize

from goldspan_files.rows.row import Row, snake_case, unpacked
from goldspan_traces import InputError, Message, ToolCall
from goldspan_traces.run import Role

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai"), "assistant"),
    "tool": "tool",
}


def label(row: Row, key: str) -> str | None:
    """The value in one Unicode form, so that an accent typed in two ways makes one label."""
    return normalize("NFC", row.text(key) or "").strip() or None


def list_items(row: Row, key: str) -> list[Any]:
    """A list, also from a cell that spells one in JSON or separates its items."""
    value = unpacked(row.values.get(key))
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if value is None else [value]
    if value.lstrip().startswith(("[", "{")):
        raise InputError(f"{row.where}: {key!r} is not a valid JSON list: {value[:40]!r}.")
    # The comma of 1,250 separates nothing.
    separator = r"[;|\n]" if re.search(r"[;|\n]", value) else r"(?<!\d),|,(?!\d{3}\b)"
    return [part.strip() for part in re.split(separator, value) if part.strip()]


def tool_fields(item: Any) -> dict[str, Any]:
    """A tool call's `name`, `arguments` and `result`, and whichever keys are not understood."""
    if not isinstance(item, dict):
        return {"name": item}
    if isinstance(item.get("function"), dict):  # OpenAI's form.
        item = {key: value for key, value in item.items() if key != "function"} | item["function"]
    renamed = {"args": "arguments", "input_parameters": "arguments", "output": "result"}
    return {
        renamed.get(snake_case(key), snake_case(key)): value
        for key, value in item.items()
        if value is not None and key not in ("id", "type", "description", "reasoning", "turn")
    }


def split_chat(value: Any) -> tuple[list[Message], str, list[Message]] | None:
    """A list of chat messages as those before the user's last, its text, and those after it.

    None for any other value, and for a chat with an image or a file, which text cannot stand for.
    """
    messages = _messages(unpacked(value))
    if not messages:
        return None
    asked = [i for i, message in enumerate(messages) if message.role == "user"]
    if not asked and any(message.role != "system" for message in messages):
        return None
    last = asked[-1] if asked else len(messages) - 1  # OpenAI's evals may ask as the system.
    return messages[:last], messages[last].text or "", messages[last + 1 :]


def reply_text(value: Any) -> Any:
    """The text of an assistant's message, or of a chat that ends with one. Else the value."""
    given = unpacked(value)
    messages = _messages([given] if isinstance(given, dict) else given)
    is_reply = messages and messages[-1].role == "assistant" and messages[-1].text
    return is_reply or value


def _messages(items: Any) -> list[Message] | None:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    messages = []
    for given in items:
        role = _ROLES.get(str(given.get("role") or given.get("type")).lower())
        item = given["data"] if isinstance(given.get("data"), dict) else given  # LangChain's form.
        content = item.get("content") or ""
        parts = content if isinstance(content, list) else [content]
        texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if not role or not all(isinstance(text, str) for text in texts):
            return None
        listed = item.get("tool_calls")
        calls = tuple(
            ToolCall(name=str(call.get("name")), arguments=unpacked(call.get("arguments")))
            for call in map(tool_fields, listed if isinstance(listed, list) else ())
        )
        messages.append(Message(role=role, text="\n".join(texts), tool_calls=calls))
    return messages
