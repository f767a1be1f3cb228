"""What pydantic-ai adds to the GenAI conventions, and the names of its first versions."""

from typing import Any

from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.values import count, first, parsed

MARKER_KEYS = frozenset(
    {"pydantic_ai.all_messages", "final_result", "agent_name", "tool_arguments"}
)


def read(attributes: dict[str, Any]) -> SpanFields:
    if "tool_arguments" in attributes:
        return {"input": attributes["tool_arguments"], "output": attributes.get("tool_response")}
    if "model_name" not in attributes and "pydantic_ai.all_messages" not in attributes:
        return {}
    messages = parsed(attributes.get("pydantic_ai.all_messages"))
    if isinstance(messages, list):
        # Later "user" messages are the framework's own, such as a request to try again.
        new = count(attributes.get("pydantic_ai.new_message_index")) or 0
        replies = (i for i, m in enumerate(messages) if i >= new and _is_reply(m))
        messages = messages[: next(replies, None)]
    return {
        "kind": "agent",
        "name": first(attributes, "gen_ai.agent.name", "agent_name"),
        "input": messages,
        "output": attributes.get("final_result"),
    }


def _is_reply(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") == "assistant"
