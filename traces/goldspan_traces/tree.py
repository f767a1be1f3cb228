"""A trace as a forest. Every walk is a loop over one list, so depth costs no stack."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from goldspan_traces.dialects.reading import Reading
from goldspan_traces.dialects.registry import read_span
from goldspan_traces.run import StepKind
from goldspan_traces.span import Event, Span, Trace

MODEL_KINDS = ("llm", "embedding")


@dataclass(slots=True, eq=False, repr=False)
class Node:
    span: Span
    reading: Reading
    kind: StepKind | None  # None for a span that no dialect knows, such as an HTTP server's.
    failed: bool
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)  # By start time.
    index: int = -1  # Its place in the walk. Its descendants follow it, up to `last`.
    last: int = -1
    depth: int = 0
    aside: bool = False  # Within a tool or retriever, so no part of the user's conversation.
    active: bool = False  # It is or holds an agent or a model call.
    known: bool = False  # It is or holds a span of some dialect.

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


def walk(trace: Trace) -> list[Node]:
    """Every span once, each before its descendants."""
    logs: dict[str | None, list[Event]] = {}
    for log in trace.logs:
        logs.setdefault(log.span_id, []).append(log)
    by_id = {}
    for span in trace.spans:
        reading = read_span(span, logs.get(span.span_id, ()))
        failed = span.failed or bool(reading.get("failed"))
        by_id[span.span_id] = Node(span, reading, reading.get("kind"), failed)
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
            node.aside = parent.aside or parent.kind in ("tool", "retriever")
    for node in reversed(nodes):
        node.active |= node.kind in ("agent", *MODEL_KINDS)
        node.known |= node.kind is not None
        if parent := node.parent:
            parent.last = max(parent.last, node.last)
            parent.active |= node.active
            parent.known |= node.known
    return nodes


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
