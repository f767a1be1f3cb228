"""The tools that ran: those with spans, and those that appear only in the messages."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from goldspan_traces.assembly.failures import error_message, error_type
from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import tool_result
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import Message, ModelCall, ToolCall
from goldspan_traces.values import label, parsed, text

_Timed = tuple[int, ToolCall]


def tool_calls(nodes: list[Node], calls: Sequence[tuple[Node, ModelCall]]) -> list[ToolCall]:
    """By start time. Tools that start together are in the order in which the model asked."""
    asked = [request for _, call in calls for reply in call.output for request in reply.tool_calls]
    rank = {r.call_id or r.name: place for place, r in reversed(list(enumerate(asked)))}
    timed = _joined(_from_spans(nodes), list(_from_messages(calls)), asked)
    timed.sort(key=lambda pair: (pair[0], rank.get(pair[1].call_id or pair[1].name, 0)))
    return [call for _, call in timed]


def _from_spans(nodes: list[Node]) -> list[_Timed]:
    found: list[tuple[Node, ToolCall]] = []
    enclosing: dict[Node | None, int] = {}  # The place in `found` of the tool that a node is in.
    by_id: dict[tuple[str | None, str], int] = {}
    for node in nodes:
        place = enclosing.get(node.parent)
        if node.kind == "tool":
            call = _read(node)
            if place is None or not _repeats(node, call, *found[place]):
                place = by_id.get((call.call_id, call.name)) if call.call_id else None
                if place is not None and found[place][0].span.scope == node.span.scope:
                    place = None  # The same library ran it again.
            if place is None:
                place = by_id[call.call_id, call.name] = len(found)
                found.append((node, call))
            else:
                found[place] = (found[place][0], _filled(found[place][1], call))
        if place is not None and node.kind not in ("agent", "llm"):
            enclosing[node] = place
    return [(node.span.start_ns, call) for node, call in found]


def _read(node: Node) -> ToolCall:
    fields = node.fields
    return ToolCall(
        name=label(fields.get("name")) or node.span.name.removeprefix("execute_tool "),
        arguments=_arguments(fields.get("input")),
        result=tool_result(_only_content(_literal(fields.get("output")))),
        error=node.failed,
        error_type=error_type(node.span) if node.failed else None,
        error_message=error_message(node.span) if node.failed else None,
        call_id=label(fields.get("call_id")),
        span_id=node.span.span_id,
    )


def _literal(value: Any) -> Any:
    """An attribute holds JSON, so "7" is a number; the text 7 would have been sent in quotes."""
    if value == "null":
        return None
    if isinstance(value, str) and len(value) < 32 and value[:1] in "-0123456789tf":
        wrapped = parsed(f"[{value}]")
        if isinstance(wrapped, list) and len(wrapped) == 1 and text(wrapped[0]) == value:
            return wrapped[0]
    return value


def _only_content(value: Any) -> Any:
    """Some libraries record a tool's arguments and result as messages, like a model's."""
    match value:
        case [{"role": "tool" | "assistant", "content": content}]:
            return content
    return value


def _arguments(value: Any) -> Any:
    value = parsed(_only_content(value))
    if isinstance(value, dict) and "kwargs" in value and value.keys() <= {"args", "kwargs"}:
        positional, keywords = value.get("args"), value["kwargs"]
        return keywords if not positional else positional if not keywords else value
    return value


def _repeats(node: Node, call: ToolCall, outer_node: Node, outer: ToolCall) -> bool:
    """Whether a tool span within another is the same call, and not a tool that calls itself."""
    if call.call_id and outer.call_id:
        return call.call_id == outer.call_id
    same_library = node.span.scope == outer_node.span.scope
    return call.name == outer.name and (not same_library or call.arguments == outer.arguments)


def _filled(call: ToolCall, other: ToolCall) -> ToolCall:
    # A model's arguments have names, where a span may have only their values.
    named = isinstance(other.arguments, dict) and not isinstance(call.arguments, dict)
    return replace(
        call,
        arguments=other.arguments if named or call.arguments is None else call.arguments,
        result=other.result if call.result is None and not call.error else call.result,
        error=call.error or other.error,
        error_type=call.error_type or other.error_type,
        error_message=call.error_message or other.error_message,
        call_id=call.call_id or other.call_id,
    )


def _from_messages(calls: Sequence[tuple[Node, ModelCall]]) -> Iterator[_Timed]:
    """The calls of this turn whose results went back to a model, each once."""
    asked_at: dict[tuple[str | None, str, str | None], int] = {}
    requests: dict[str | None, ToolCall] = {}
    seen = set()
    for node, call in calls:
        turn = last_user_index(call.input)
        repeats: dict[object, int] = {}
        for index, request, result in _answered(call.input, requests):
            key = _identity(request)
            if index > turn or (request.call_id and key in asked_at):
                # Without ids, the second equal call in one conversation is another call.
                repeats[key] = 0 if request.call_id else repeats.get(key, 0) + 1
                if (key, repeats[key]) not in seen:
                    seen.add((key, repeats[key]))
                    when = asked_at.get(key, node.span.start_ns)
                    yield when, replace(request, result=parsed(result.text))
        for request in (request for reply in call.output for request in reply.tool_calls):
            asked_at[_identity(request)] = node.span.end_ns
            requests[request.call_id] = request


def _identity(call: ToolCall) -> tuple[str | None, str, str | None]:
    return call.call_id, call.name, text(call.arguments)


def _answered(
    messages: Sequence[Message], earlier: dict[str | None, ToolCall]
) -> Iterator[tuple[int, ToolCall, Message]]:
    """Each result with its request, which is in `earlier` if only new messages were recorded."""
    waiting: dict[str | int, ToolCall] = {}
    for index, message in enumerate(messages):
        if message.role != "tool":
            if not (index and messages[index - 1].role == message.role):
                waiting = {}
            for request in message.tool_calls:
                waiting[request.call_id or len(waiting)] = request
        elif message.call_id in waiting:
            yield index, waiting.pop(message.call_id), message
        elif message.call_id and message.call_id in earlier and not waiting:
            yield index, earlier[message.call_id], message
        elif waiting:
            yield index, waiting.pop(next(iter(waiting))), message


def _joined(spans: list[_Timed], told: list[_Timed], asked: list[ToolCall]) -> list[_Timed]:
    """Adds what the messages know to the spans, and the calls that have no span."""
    spans.sort(key=lambda pair: pair[0])
    told_ids = {call.call_id for _, call in told}
    by_id = {call.call_id: place for place, (_, call) in enumerate(spans) if call.call_id}
    by_name: dict[str, deque[int]] = {}
    for place, (_, call) in enumerate(spans):
        if call.call_id is None or call.call_id not in told_ids:
            by_name.setdefault(call.name, deque()).append(place)
    extra = []
    for when, call in told:
        found = by_id.get(call.call_id or "")
        if found is None and by_name.get(call.name):
            found = _take(by_name[call.name], call, spans)
        if found is None:
            extra.append((when, call))
        else:
            spans[found] = (spans[found][0], _filled(spans[found][1], call))
    # A span may go by its function's name, and the model know the tool by another.
    names = {request.name for request in asked}
    unclaimed = [spans[i] for name, left in by_name.items() if name not in names for i in left]
    return spans + _without_aliases(extra, unclaimed)


def _take(places: deque[int], call: ToolCall, spans: list[_Timed]) -> int:
    """Of the next spans of that name, the one with the same arguments or result, else the first."""
    for offset in range(min(len(places), 16)):
        place = places[offset]
        other = spans[place][1]
        if other.arguments == call.arguments or (call.result and other.result == call.result):
            del places[offset]
            return place
    return places.popleft()


def _without_aliases(extra: list[_Timed], unclaimed: list[_Timed]) -> list[_Timed]:
    """Leaves out each told call for which an unexplained span started after it was asked for."""
    starts = deque(sorted(start for start, _ in unclaimed))
    kept = []
    for when, call in extra:
        while starts and starts[0] < when - 1_000_000:
            starts.popleft()
        if starts:
            starts.popleft()
        else:
            kept.append((when, call))
    return kept
