"""An agent's workflow, derived from its traces: which step followed which, and how often."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from goldspan_traces import Run
from goldspan_traces.run import Step

Edge = tuple[str, str]  # A node is START, END or "kind name".
START, END = "start", "end"
_SHAPES = {"agent": "[[]]", "llm": "{{}}", "tool": "[]", "retriever": "[()]", "step": "()"}


def edges_of(run: Run) -> tuple[Edge, ...]:
    """The run's steps from start to end. Steps that overlap in time are parallel branches."""
    known = {step.span_id for step in run.steps}
    children = defaultdict(list)
    for step in run.steps:
        children[step.parent_id if step.parent_id in known else None].append(step)
    edges: list[Edge] = []

    def walk(parent: Step | None, sources: list[str]) -> list[str]:
        inner = children[parent.span_id if parent else None]
        if parent and parent.kind not in ("agent", "step"):
            # A plain span under a call is its plumbing, such as the HTTP request.
            inner = [step for step in inner if step.kind != "step" or children[step.span_id]]
        for stage in _stages(inner):
            exits = []
            for step in stage:
                node = f"{step.kind} {step.name}"
                edges.extend((source, node) for source in sources)
                exits += walk(step, [node])
            sources = list(dict.fromkeys(exits))
        return sources

    if run.steps:
        exits = walk(None, [START])
        edges.extend((source, END) for source in exits)
    return tuple(edges)


def _stages(steps: list[Step]) -> list[list[Step]]:
    stages: list[list[Step]] = []
    for step in steps:
        if stages and step.start_ns < min(other.end_ns for other in stages[-1]):
            stages[-1].append(step)
        else:
            stages.append([step])
    return stages


def count_loops(edges: Iterable[Edge]) -> int:
    """How often the run went round: the most times that it came back to the same step.

    Model calls are no steps here, since one model serves many.
    """
    seen: set[str] = set()
    returns: Counter[str] = Counter()
    previous = None
    for edge in edges:
        source, node = edge
        # Branches that fan out to the same step, or that join, are one visit.
        again = previous is not None and previous[1] == node and source != node
        if node in seen and not again and not node.startswith("llm "):
            returns[node] += 1
        seen.add(node)
        previous = edge
    return max(returns.values(), default=0)


def to_mermaid(edges: Mapping[Edge, int]) -> str:
    nodes = dict.fromkeys(node for edge in edges for node in edge)
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    lines = ["flowchart TD"]
    for node, name in ids.items():
        kind, _, label = node.partition(" ")
        shape = _SHAPES.get(kind, "()") if label else "([])"
        half = len(shape) // 2
        text = re.sub(r"[^\w .:/-]", lambda found: f"#{ord(found[0])};", label or kind)
        lines.append(f'    {name}{shape[:half]}"{text}"{shape[half:]}')
    lines += [f"    {ids[start]} -->|{count}| {ids[end]}" for (start, end), count in edges.items()]
    return "\n".join(lines)
