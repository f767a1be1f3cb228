"""A tool's result, taken out of the message or the content blocks that carried it."""

from typing import Any

from goldspan_traces.values import first, flag, parsed, text

_VERCEL_ERRORS = ("error-text", "error-json")


def tool_result(value: Any) -> Any:
    value = parsed(value)
    if isinstance(value, dict):
        if message := _tool_message(value):
            return _without_blocks(parsed(message["content"]))
        if value.keys() == {"type", "value"} and value["type"] in ("json", "text", *_VERCEL_ERRORS):
            return parsed(value["value"])
    return _without_blocks(value)


def is_marked_as_error(value: Any) -> bool:
    """Whether the message or block around a result has its protocol's error flag."""
    if not isinstance(value, dict):
        return False
    message = _tool_message(value)
    return bool(
        flag(first(value, "is_error", "isError"))
        or (message and message.get("status") == "error")
        or ("value" in value and value.get("type") in _VERCEL_ERRORS)
    )


def _tool_message(value: dict[str, Any]) -> dict[str, Any] | None:
    """LangChain's ToolMessage, in either of its serialisations, or Bedrock's toolResult."""
    inner = first(value, "data", "kwargs", "toolResult")
    inner = inner if isinstance(inner, dict) else value
    is_message = "content" in inner and ("tool_call_id" in inner or "toolUseId" in inner)
    return inner if is_message else None


def _without_blocks(value: Any) -> Any:
    if isinstance(value, list) and value and all(map(_is_plain_block, value)):
        blocks = [first(block, "text", "content", "json") for block in value]
        return parsed(blocks[0] if len(blocks) == 1 else "\n".join(text(b) or "" for b in blocks))
    return value


def _is_plain_block(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in ("text", "input_text") or block.keys() in ({"text"}, {"json"})
    )
