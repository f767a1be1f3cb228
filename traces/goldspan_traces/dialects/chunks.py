"""Joins a streamed reply that was recorded as one message for each chunk."""

from itertools import pairwise
from typing import Any

from goldspan_traces.values import first

_UNFINISHED = (None, "unknown", "unspecified", "finish_reason_unspecified")


def join_chunks(messages: Any) -> Any:
    """Returns one message for a list of chunks. Any other value comes back as it is.

    Every alternative reply has a finish reason. Of a stream's chunks, only the last has one.
    """
    if not (isinstance(messages, list) and len(messages) > 1 and _are_chunks(messages)):
        return messages
    pieces = [_parts(message) for message in messages]
    texts = ["".join(filter(None, map(_text, parts))) for parts in pieces]
    # Some libraries send the whole text again after its chunks.
    repeated = len(texts) > 2 and texts[-1] == "".join(texts[:-1])
    text = texts[-1] if repeated else "".join(texts)
    others = [part for parts in pieces for part in parts if _text(part) is None]
    calls = [c for m in messages if isinstance(m.get("tool_calls"), list) for c in m["tool_calls"]]
    return [{"role": "assistant", "parts": [text, *others], "tool_calls": calls}]


def is_finished(message: dict[str, Any]) -> bool:
    reason = first(message, "finish_reason", "finishReason")
    return (reason.lower() if isinstance(reason, str) else reason) not in _UNFINISHED


def _are_chunks(messages: list[Any]) -> bool:
    if not all(isinstance(m, dict) and m.get("role") in ("assistant", "model") for m in messages):
        return False
    if any(map(is_finished, messages[:-1])):
        return False
    if is_finished(messages[-1]) or all(m["role"] == "model" for m in messages):
        return True
    # Without any finish reason, only a chunk begins or ends with a space.
    texts = [text for m in messages for text in map(_text, _parts(m)) if text]
    return any(one.endswith(" ") or other.startswith(" ") for one, other in pairwise(texts))


def _parts(message: dict[str, Any]) -> list[Any]:
    content = first(message, "parts", "content")
    return content if isinstance(content, list) else [content] if content else []


def _text(part: Any) -> str | None:
    if isinstance(part, dict) and part.get("type", "text") == "text" and not part.get("thought"):
        part = first(part, "text", "content")
    return part if isinstance(part, str) else None
