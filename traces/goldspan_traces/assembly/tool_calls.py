"""The tools that ran: those with spans, and those that appear only in the messages."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.tool_errors import message_of, returned_error
from goldspan_traces.assembly.tool_spans import merge_tool_calls, tool_spans
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import Message, ModelCall, ToolCall
from goldspan_traces.values import parsed, text

_Timed = tuple[int, ToolCall]
_ModelCalls = Sequence[tuple[Node, ModelCall]]
_CallKey = tuple[str | None, str, str | None]

_HANDOFF_SPAN = re.compile(r"handoff(?: to (.+))?\Z")
_CLOCK_SLACK_NS = 1_000_000
_CANDIDATES = 16  # How many spans of one name a call in the messages is compared with.


def tool_calls(nodes: list[Node], calls: _ModelCalls) -> list[ToolCall]:
    """By start time. Tools that start together are in the order in which the model asked."""
    requests = [(node.span.end_ns, request) for node, call in calls for request in _requests(call)]
    asked = [request for _, request in requests]
    rank = {r.call_id or r.name: place for place, r in reversed(list(enumerate(asked)))}
    spans = sorted(((n.span.start_ns, call) for n, call in tool_spans(nodes)), key=_time)
    timed = _joined(_named_handoffs(spans, requests), list(_from_messages(calls)), asked)
    timed.sort(key=lambda pair: (pair[0], rank.get(pair[1].call_id or pair[1].name, 0)))
    return [_with_returned_error(call) for _, call in timed]


def _time(pair: _Timed) -> int:
    return pair[0]


def _requests(call: ModelCall) -> Iterator[ToolCall]:
    return (request for reply in call.output for request in reply.tool_calls)


def _with_returned_error(call: ToolCall) -> ToolCall:
    if call.error:
        return replace(call, error_message=call.error_message or message_of(call.result))
    if message := returned_error(call.result, call.arguments):
        return replace(call, error=True, error_returned=True, error_message=message)
    return call


def _named_handoffs(spans: list[_Timed], requests: list[_Timed]) -> list[_Timed]:
    """The OpenAI Agents SDK names a handoff's span after the next agent, not after the tool."""
    span_names = {call.name for _, call in spans}
    if "handoff" in {r.name for _, r in requests} or not any(map(_HANDOFF_SPAN.match, span_names)):
        return spans
    spanless = deque(pair for pair in requests if pair[1].name not in span_names)
    named = []
    for start, call in spans:
        if handoff := _HANDOFF_SPAN.match(call.name):
            earlier = []
            while spanless and spanless[0][0] <= start + _CLOCK_SLACK_NS:
                earlier.append(spanless.popleft()[1])
            usual = "transfer_to_" + re.sub(r"\W", "_", handoff[1] or "agent").lower()
            likely = [r for r in earlier if r.name == usual] or [r for r in earlier if not r.hosted]
            request = likely[-1] if likely else ToolCall(name=usual)
            call = replace(request, span_id=call.span_id, error=call.error)
        named.append((start, call))
    return named


def _from_messages(calls: _ModelCalls) -> Iterator[_Timed]:
    """The calls of this turn whose results went back to a model, and those a provider ran."""
    asked_at: dict[_CallKey, list[int]] = {}
    requests: dict[str | None, ToolCall] = {}
    seen = set()
    keys: dict[int, _CallKey] = {}  # By `id`: calls that repeat a request hold the same object.
    for node, call in calls:
        turn = last_user_index(call.input)
        # Where attributes were dropped, the last user message seen may be an earlier turn's.
        certain = not node.fields.get("partial_input")
        found: dict[_CallKey, list[tuple[ToolCall, Message]]] = {}
        for index, request, result in reversed(list(_answered(call.input, requests))):
            key = keys.get(id(request)) or keys.setdefault(id(request), _identity(request))
            later = found.setdefault(key, [])
            asked_here = request.call_id and len(later) < len(asked_at.get(key, ()))
            if not request.hosted and (asked_here or (certain and index > turn)):
                later.append((request, result))
        for key, later in reversed(found.items()):
            for repeat, answered in enumerate(reversed(later)):
                if (key, repeat) not in seen:
                    seen.add((key, repeat))
                    times = asked_at.get(key, [])
                    time = times[repeat] if repeat < len(times) else node.span.start_ns
                    yield time, _with_result(*answered)
        results = {reply.call_id: reply for reply in call.output if reply.role == "tool"}
        for request in _requests(call):
            if request.hosted:
                yield node.span.start_ns, _with_result(request, results.get(request.call_id))
            else:
                asked_at.setdefault(_identity(request), []).append(node.span.end_ns)
                requests[request.call_id] = request


def _with_result(request: ToolCall, result: Message | None) -> ToolCall:
    if result is None:
        return request
    value = parsed(result.text)
    return replace(request, result=value, error=result.error, error_returned=result.error)


def _identity(call: ToolCall) -> _CallKey:
    """Some models and gateways repeat their ids, so the id alone does not identify a call."""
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


def _joined(spans: list[_Timed], in_messages: list[_Timed], asked: list[ToolCall]) -> list[_Timed]:
    """Adds what the messages know to the spans, and the calls that have no span."""
    ids = {call.call_id for _, call in in_messages}
    by_id: dict[str, deque[int]] = {}
    by_name: dict[str, deque[int]] = {}
    for place, (_, call) in enumerate(spans):
        if call.call_id and call.call_id in ids:
            by_id.setdefault(call.call_id, deque()).append(place)
        else:
            by_name.setdefault(call.name, deque()).append(place)
    extra = []
    for when, call in sorted(in_messages, key=_time):
        if places := by_id.get(call.call_id or "") or by_name.get(call.name):
            place = _take(places, call, spans)
            spans[place] = (spans[place][0], merge_tool_calls(spans[place][1], call))
        else:
            extra.append((when, call))
    # A span may go by its function's name, and the model know the tool by another.
    names = {request.name for request in asked}
    unclaimed = [spans[i] for name, left in by_name.items() if name not in names for i in left]
    return spans + _without_aliases(extra, unclaimed)


def _take(places: deque[int], call: ToolCall, spans: list[_Timed]) -> int:
    """Of the next spans, takes the one with the same arguments or result, else the first."""
    for offset in range(min(len(places), _CANDIDATES)):
        place = places[offset]
        other = spans[place][1]
        if other.arguments == call.arguments or (call.result and other.result == call.result):
            del places[offset]
            return place
    return places.popleft()


def _without_aliases(extra: list[_Timed], unclaimed: list[_Timed]) -> list[_Timed]:
    """Leaves out each call for which an unexplained span started after it was asked for."""
    starts = deque(sorted(start for start, _ in unclaimed))
    kept = []
    for when, call in extra:
        while starts and starts[0] < when - _CLOCK_SLACK_NS:
            starts.popleft()
        if starts and not call.hosted:
            starts.popleft()
        else:
            kept.append((when, call))
    return kept
