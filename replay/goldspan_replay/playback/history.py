"""A conversation's earlier turns, and their form in each model API's requests."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from goldspan.messages import Json
from goldspan_traces import Message
from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import call_messages, find_messages
from goldspan_traces.run import ToolCall
from goldspan_traces.values import text


def earlier_turns(messages: Sequence[Message]) -> list[list[Message]]:
    """Groups messages into turns: a user's message, and all that the agent did in reply to it."""
    turns: list[list[Message]] = []
    for message in messages:
        if message.role == "user":
            turns.append([message])
        elif turns and message.role != "system":
            turns[-1].append(message)
    return [turn for turn in turns if len(turn) > 1]


def turns_before_latest(messages: Sequence[Message]) -> list[list[Message]]:
    """The turns that a request to a model holds before the user's latest message."""
    return earlier_turns(messages[: max(last_user_index(messages), 0)])


def with_history(api: str, body: Json, recorded: Sequence[Message]) -> Json:
    """Puts a recorded request's earlier turns into a request that has fewer of them."""
    turns = turns_before_latest(recorded)
    if len(turns_before_latest(call_messages(body, "user"))) >= len(turns):
        return body
    key = "input" if api == "openai.responses" else "messages"
    given = body.get(key) or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
    roles = [{message.role for message in find_messages(item, "user")} for item in items]
    latest = max((i for i, role in enumerate(roles) if role == {"user"}), default=len(items))
    system = [item for item, role in zip(items[:latest], roles, strict=False) if "system" in role]
    earlier = as_request(api, [message for turn in turns for message in turn])
    return body | {key: [*system, *earlier, *items[latest:]]}


def as_request(api: str, messages: Sequence[Message]) -> list[Json]:
    """The messages as that API takes them, with their tool calls and results."""
    write = {"anthropic.messages": _anthropic, "openai.responses": _responses}.get(api, _chat)
    return list(write(paired(messages)))


def paired(messages: Sequence[Message]) -> list[Message]:
    """Gives each tool call and its result one id, and drops those that lack the other half."""
    kept: list[Message] = []
    for place, message in enumerate(messages):
        if message.role in ("system", "tool"):
            continue
        following = next(groupby(messages[place + 1 :], key=lambda m: m.role == "user"), None)
        rest = list(following[1]) if following and not following[0] else []
        results = [each for each in rest if each.role == "tool"]
        calls: list[ToolCall] = []
        answers = []
        for call in message.tool_calls:
            result = next((r for r in results if r.call_id in (call.call_id, None)), None)
            if result and not call.hosted:
                results.remove(result)
                call_id = call.call_id or f"call_{place}_{len(calls)}"
                calls.append(ToolCall(name=call.name, arguments=call.arguments, call_id=call_id))
                answers.append(
                    Message(role="tool", text=result.text, call_id=call_id, error=result.error)
                )
        if message.text or calls:
            kept += [Message(role=message.role, text=message.text, tool_calls=(*calls,)), *answers]
    return kept


def _function(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": text(call.arguments) or "{}"}


def _chat(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        item: Json = {"role": message.role, "content": message.text or ""}
        if message.role == "tool":
            item["tool_call_id"] = message.call_id
        if message.tool_calls:
            item["tool_calls"] = [
                {"id": call.call_id, "type": "function", "function": _function(call)}
                for call in message.tool_calls
            ]
        yield item


def _responses(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        if message.role == "tool":
            output = message.text or ""
            yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
        elif message.text:
            yield {"role": message.role, "content": message.text}
        for call in message.tool_calls:
            yield {"type": "function_call", "call_id": call.call_id, **_function(call)}


def _anthropic(messages: Sequence[Message]) -> Iterator[Json]:
    for are_results, group in groupby(messages, key=lambda message: message.role == "tool"):
        if are_results:  # The results of parallel calls share one message.
            results = [
                {"type": "tool_result", "tool_use_id": each.call_id, "content": each.text or ""}
                | ({"is_error": True} if each.error else {})
                for each in group
            ]
            yield {"role": "user", "content": results}
            continue
        for message in group:
            said = [{"type": "text", "text": message.text}] if message.text else []
            uses = [
                {"type": "tool_use", "id": c.call_id, "name": c.name, "input": c.arguments or {}}
                for c in message.tool_calls
            ]
            yield {"role": message.role, "content": [*said, *uses] if uses else message.text}
