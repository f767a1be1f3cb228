"""The spans of a trace as trees. Nothing here recurses, so a trace may be of any depth."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from goldspan_traces.assembly.failures import has_failed
from goldspan_traces.dialects import gemini_cli
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.dialects.genai_events import CALL_EVENT
from goldspan_traces.dialects.registry import inferred_kind, read_span
from goldspan_traces.dialects.workflows import is_graph_node, is_workflow
from goldspan_traces.otlp.span import Event, Span, Trace
from goldspan_traces.run import StepKind
from goldspan_traces.run_ids import root_id_of

MODEL_KINDS = ("llm", "embedding")


@dataclass(slots=True, eq=False, repr=False)
class Node:
    span: Span
    fields: SpanFields
    kind: StepKind | None  # None for a span that no dialect knows, such as an HTTP server's.
    failed: bool
    from_log: bool = False  # A model call that has a log record but no span of its own.
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)  # By start time.
    index: int = -1  # Its position in the walk. Its descendants follow it, up to `last`.
    last: int = -1
    depth: int = 0
    within_tool: bool = False  # Below a tool or retriever, so not part of the conversation.
    has_activity: bool = False  # It is or contains an agent or a model call.
    recognized: bool = False  # It is or contains a span that some dialect knows.

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


def walk(trace: Trace) -> list[Node]:
    """Returns every span once, in depth-first order."""
    by_id = {node.span.span_id: node for node in _read(trace)}
    _link(by_id)
    nodes: list[Node] = []
    stack = [node for node in reversed(by_id.values()) if node.parent is None]
    while stack:
        node = stack.pop()
        node.index = node.last = len(nodes)
        nodes.append(node)
        stack += reversed(node.children)
        if parent := node.parent:
            node.depth = parent.depth + 1
            node.within_tool = parent.within_tool or parent.kind in ("tool", "retriever")
    for node in reversed(nodes):
        if node.fields.get("inferred") and not node.has_activity:
            node.kind = inferred_kind(node.span)
        node.has_activity |= node.kind in ("agent", *MODEL_KINDS)
        # A graph that failed before its first model call is a run too.
        if node.kind == "step" and not node.has_activity:
            node.has_activity = any(is_graph_node(child.span) for child in node.children)
            node.has_activity &= not is_graph_node(node.span)
            # So is one whose calls all went to other services, and are in their runs.
            if trace.run_id and is_workflow(node.span):
                own_id = node.span.span_id if node.span.parent_id else ""
                node.has_activity |= root_id_of(trace.run_id) in (own_id, node.span.span_id)
        node.recognized |= node.kind is not None
        if parent := node.parent:
            parent.last = max(parent.last, node.last)
            parent.has_activity |= node.has_activity
            parent.recognized |= node.recognized
    return nodes


def unlink(nodes: list[Node]) -> None:
    """Breaks the tree's cycles, so that its spans are freed without the garbage collector."""
    for node in nodes:
        node.children.clear()


def _read(trace: Trace) -> Iterator[Node]:
    logs: dict[str | None, list[Event]] = {}
    streams = [s for s in trace.spans if s.scope == gemini_cli.SCOPE and s.name == "llm_call"]
    for log in trace.logs:
        span_id = gemini_cli.span_of_log(log, streams) if streams else log.span_id
        logs.setdefault(span_id, []).append(log)
    for span in trace.spans:
        own = logs.get(span.span_id, [])
        if own and read_span(span).get("kind") not in MODEL_KINDS:
            calls = [log for log in own if log.name == CALL_EVENT and _is_call(log)]
            own = [log for log in own if log.name != CALL_EVENT or not _is_call(log)]
            yield from (_logged_call(log, span, place) for place, log in enumerate(calls))
        fields = span.fields = span.fields or read_span(span, own)
        yield Node(span, fields, fields.get("kind"), has_failed(span, fields))


def _is_call(log: Event) -> bool:
    return log.attributes.get("gen_ai.operation.name") not in ("invoke_agent", "execute_tool", None)


def _logged_call(log: Event, within: Span, place: int) -> Node:
    span = replace(
        within,
        span_id=f"{within.span_id}.{place}",
        parent_id=within.span_id,
        start_ns=log.time_ns or within.start_ns,
        end_ns=log.time_ns or within.start_ns,
        attributes=log.attributes,
        events=(),
    )
    fields = read_span(span)
    kind: StepKind = "embedding" if fields.get("kind") == "embedding" else "llm"
    return Node(span, fields, kind, "error.type" in log.attributes, from_log=True)


def _link(by_id: dict[str, Node]) -> None:
    for node in by_id.values():
        node.parent = by_id.get(node.span.parent_id or "")
    climbed: dict[Node, Node] = {}  # Where the climb began that first reached each node.
    for origin in by_id.values():
        at: Node | None = origin
        while at and at not in climbed:
            climbed[at], at = origin, at.parent
        if at and climbed[at] is origin:
            at.parent = None  # Parents that form a circle: it is cut where the climb met itself.
    for node in by_id.values():
        if node.parent:
            node.parent.children.append(node)
