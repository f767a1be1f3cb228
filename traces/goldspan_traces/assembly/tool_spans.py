"""The tool calls that have spans, each once, however many libraries recorded it."""

from dataclasses import replace
from typing import Any

from goldspan_traces.assembly.failures import error_type
from goldspan_traces.assembly.tool_errors import failure_message, message_of
from goldspan_traces.assembly.tool_results import is_marked_as_error, tool_result
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import ToolCall
from goldspan_traces.values import label, parsed, text

_CANDIDATES = 16  # How many earlier spans one is compared with.


def tool_spans(nodes: list[Node]) -> list[tuple[Node, ToolCall]]:
    found: list[tuple[Node, ToolCall]] = []
    enclosing: dict[Node | None, int] = {}  # The place in `found` of the tool that a node is in.
    by_id: dict[tuple[str | None, str], int] = {}
    logged = {k: v for n in nodes for k, v in (n.fields.get("arguments_by_call") or {}).items()}
    for node in nodes:
        place = enclosing.get(node.parent)
        if node.kind == "tool":
            if place is None and node.fields.get("part_of_parent"):
                continue
            call = _read(node)
            if call.arguments is None and call.call_id in logged:
                call = replace(call, arguments=parsed(logged[call.call_id]))
            if place is None or not _repeats(node, call, *found[place]):
                place = by_id.get((call.call_id, call.name)) if call.call_id else None
                if place is not None and found[place][0].span.scope == node.span.scope:
                    place = None  # The same library ran it again.
            if place is None:
                place = _recorded_beside(node, call, found)
            if place is None:
                place = by_id[call.call_id, call.name] = len(found)
                found.append((node, call))
            else:
                found[place] = (found[place][0], merge_tool_calls(found[place][1], call))
        if place is not None and node.kind not in ("agent", "llm"):
            enclosing[node] = place
    return found


def _recorded_beside(node: Node, call: ToolCall, found: list[tuple[Node, ToolCall]]) -> int | None:
    """Where another library has the same call, in a span that is not this one's parent."""
    for place in reversed(range(max(len(found) - _CANDIDATES, 0), len(found))):
        other_node, other = found[place]
        outer, inner = sorted((other_node.span, node.span), key=lambda span: span.start_ns)
        ids_differ = call.call_id and other.call_id and call.call_id != other.call_id
        same = call.name == other.name and not ids_differ and _agree(call, other)
        if same and outer.scope != inner.scope and inner.end_ns <= outer.end_ns:
            return place
    return None


def _agree(one: ToolCall, other: ToolCall) -> bool:
    """Whether the arguments are the same. A library may omit defaults, names or them all."""
    if None in (one.arguments, other.arguments):
        return True
    first, second = sorted((one.arguments, other.arguments), key=lambda a: isinstance(a, dict))
    if isinstance(first, dict):
        return all(second[name] == first[name] for name in first.keys() & second.keys())
    return bool(first in second.values() if isinstance(second, dict) else first == second)


def _read(node: Node) -> ToolCall:
    fields = node.fields
    output = parsed(_only_content(_literal(fields.get("output"))))
    marked = not node.failed and is_marked_as_error(output)
    return ToolCall(
        name=label(fields.get("name")) or node.span.name.removeprefix("execute_tool "),
        arguments=_arguments(fields.get("input")),
        result=tool_result(output),
        error=node.failed or marked,
        error_returned=marked,
        error_type=error_type(node.span) if node.failed else None,
        error_message=failure_message(node.span, output) if node.failed else None,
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
    if node.fields.get("part_of_parent"):
        return True
    if call.call_id and outer.call_id:
        return call.call_id == outer.call_id
    same_library = node.span.scope == outer_node.span.scope
    return call.name == outer.name and (not same_library or call.arguments == outer.arguments)


def merge_tool_calls(call: ToolCall, other: ToolCall) -> ToolCall:
    """Fills what one record of a call lacks from another record of the same call."""
    # A model's arguments have names, where a span may have only their values.
    named = isinstance(other.arguments, dict) and not isinstance(call.arguments, dict)
    raised = any(each.error and not each.error_returned for each in (call, other))
    return replace(
        call,
        arguments=other.arguments if named or call.arguments is None else call.arguments,
        result=other.result if call.result is None and not raised else call.result,
        error=call.error or other.error,
        error_type=call.error_type or other.error_type,
        error_message=call.error_message
        or other.error_message
        or (message_of(other.result) if raised else None),
        error_returned=(call.error or other.error) and not raised,
        call_id=call.call_id or other.call_id,
    )
