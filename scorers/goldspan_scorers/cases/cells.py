"""Reading the values that cases and scored rows share: labels, lists, tool calls and chats."""

import re
from typing import Any
from unicodedata import normalize

from goldspan_files.rows.row import Row, snake_case, unpacked
from goldspan_traces import InputError, Message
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
    items = unpacked(value)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    messages = []
    for item in items:
        role = _ROLES.get(str(item.get("role") or item.get("type")).lower())
        content = item.get("content") or ""
        parts = content if isinstance(content, list) else [content]
        texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if not role or not all(isinstance(text, str) for text in texts):
            return None
        messages.append(Message(role=role, text="\n".join(texts)))
    last = max((i for i, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None:
        return None
    return messages[:last], messages[last].text or "", messages[last + 1 :]
