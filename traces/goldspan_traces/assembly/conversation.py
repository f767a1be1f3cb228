"""Which of a trace's many inputs and outputs are the user's question and the agent's answer."""

from collections.abc import Sequence
from typing import NamedTuple

from goldspan.attributes import KIND
from goldspan_traces.assembly.input_output import (
    answer_in,
    conversation_in,
    final_text,
    is_blank,
    last_user_index,
)
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import Message, ModelCall

_Calls = Sequence[tuple[Node, ModelCall]]

_CONVERSATION_KINDS = ("agent", "step", "llm", None)
_OUTPUT = "gen_ai.output.messages"


class TurnContent(NamedTuple):
    input: str | None
    output: str | None
    system_prompt: str | None
    history: tuple[Message, ...]


def read_conversation(nodes: list[Node], calls: _Calls, failed: bool) -> TurnContent:
    chats = [(node, call) for node, call in calls if not call.embedding]
    chats = [(node, call) for node, call in chats if not node.within_tool] or chats
    # In a prompt that lost messages, the last user message that is left may be an earlier turn's.
    whole = [call for node, call in chats if not node.fields.get("partial_input")]
    prompts = [call.input for call in whole if last_user_index(call.input) >= 0]
    messages = _stated(nodes) or _opening(nodes, chats, prompts[0] if prompts else ())
    latest = last_user_index(messages)
    question = messages[latest].text if latest >= 0 else None
    history = _before(messages) or _history_sent(question, prompts)
    systems = (_system(sent) for sent in (*(call.input for _, call in reversed(chats)), messages))
    answer = _answer(nodes, chats, failed)
    if answer == "" and question is None:  # A sender that records no content may leave blanks.
        answer = None
    return TurnContent(question, answer, next(filter(None, systems), None), history)


def _stated(nodes: list[Node]) -> Sequence[Message]:
    prompts = (node.fields.get("prompt") for node in nodes if not node.within_tool)
    prompt = next(filter(None, prompts), None)
    return [Message(role="user", text=prompt)] if prompt else ()


def _opening(nodes: list[Node], chats: _Calls, sent: Sequence[Message]) -> Sequence[Message]:
    """The input of the outermost span that leads to the first model call, else of that call."""
    prompt = sent[last_user_index(sent)].text if sent else None
    first = next((node for node, call in chats if call.input is sent), None)
    for node in nodes:
        if node is first:
            break
        if node.has_activity and not node.within_tool and node.kind in ("agent", "step", None):
            messages = conversation_in(node.fields.get("input"), prompt)
            if last_user_index(messages) >= 0:
                return messages
    return sent


def _before(messages: Sequence[Message]) -> tuple[Message, ...]:
    earlier = messages[: max(last_user_index(messages), 0)]
    return tuple(message for message in earlier if message.role != "system")


def _history_sent(question: str | None, prompts: list[tuple[Message, ...]]) -> tuple[Message, ...]:
    """What a model got before the question. A router may have been sent the question alone."""
    for prompt in prompts if question else ():
        if question and question in (prompt[last_user_index(prompt)].text or ""):
            history = _before(prompt)
            if history and not any(m.role == "user" and m.text == question for m in history[-1:]):
                return history
    return ()


def _system(messages: Sequence[Message]) -> str | None:
    return "\n".join(m.text for m in messages if m.role == "system" and m.text) or None


def _answer(nodes: list[Node], chats: _Calls, failed: bool) -> str | None:
    """The output of the outermost span that leads to the last model call, else of that call.

    It is "" where an empty answer was recorded, and None where none was.
    """
    stated = (node.fields.get("answer") for node in reversed(nodes) if not node.within_tool)
    reply = next(filter(None, stated), None) or _last_reply(chats)
    level = [node for node in nodes if node.parent is None]
    while level := [
        node for node in level if node.has_activity and node.kind in _CONVERSATION_KINDS
    ]:
        node = max(reversed(level), key=lambda each: each.span.end_ns)
        if node.kind == "llm":
            break
        # What a failed run said is no answer, unless the SDK was told that it means failure.
        trusted = not failed or KIND in node.span.attributes
        if trusted and (node.kind == "agent" or not reply) and is_blank(node.fields.get("output")):
            return ""
        if trusted and (answer := answer_in(node.fields.get("output"), reply)):
            # Strands adds a line break to what the model said.
            return reply if reply and reply.strip() == answer.strip() else answer
        if node.span.attributes.get(KIND) == "agent" and _OUTPUT in node.span.attributes:
            return None  # It answered with nothing, so the user never saw the model's reply.
        level = node.children
    return None if failed else reply


def _last_reply(chats: _Calls) -> str | None:
    if not chats:
        return None
    node, call = max(reversed(chats), key=lambda pair: pair[0].span.end_ns)
    if call.error:
        return None
    asked_for_tools = any(message.tool_calls for message in call.output)
    reply = final_text(call.output)
    return reply or ("" if not asked_for_tools and is_blank(node.fields.get("output")) else None)
