"""A conversation as pydantic-ai's own messages. This is imported only for an agent that uses it."""

from collections.abc import Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from goldspan_replay.playback.history import paired
from goldspan_traces import Message


def model_messages(messages: Sequence[Message]) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    names: dict[str | None, str] = {}
    for message in paired(messages):
        text = message.text or ""
        if message.role == "user":
            converted.append(ModelRequest([UserPromptPart(text)]))
        elif message.role == "tool":
            result = ToolReturnPart(names[message.call_id], text, message.call_id or "")
            converted.append(ModelRequest([result]))
        else:
            names |= {call.call_id: call.name for call in message.tool_calls}
            calls = [ToolCallPart(c.name, c.arguments, c.call_id or "") for c in message.tool_calls]
            converted.append(ModelResponse([*([TextPart(text)] if text else []), *calls]))
    return converted
