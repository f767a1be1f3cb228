"""A run's steps as rows of a waterfall: each under its parent, with its place in time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from goldspan_traces.run import Step

MAX_STEPS = 500


@dataclass(frozen=True)
class Bar:
    step: Step
    depth: int
    left: float  # Both in percent of the whole.
    width: float


@dataclass(frozen=True)
class Waterfall:
    bars: list[Bar]
    left_out: int


def waterfall(steps: Sequence[Step]) -> Waterfall:
    start_ns = min((step.start_ns for step in steps), default=0)
    percent = max(max((step.end_ns for step in steps), default=0) - start_ns, 1) / 100
    latest_first = sorted(steps, key=lambda step: step.start_ns)[::-1]
    known = {step.span_id for step in steps}
    children = defaultdict(list)
    for step in latest_first:
        children[step.parent_id].append(step)
    # Root spans come off the stack first. The others follow, in case parents form a cycle.
    stack = [(step, 0) for step in sorted(latest_first, key=lambda s: s.parent_id not in known)]
    bars: dict[str, Bar] = {}
    while stack and len(bars) < MAX_STEPS:
        step, depth = stack.pop()
        if step.span_id not in bars:
            width = max((step.end_ns - step.start_ns) / percent, 0.5)
            left = min((step.start_ns - start_ns) / percent, 100 - width)
            bars[step.span_id] = Bar(step, depth, round(left, 2), round(width, 2))
            stack += [(child, depth + 1) for child in children[step.span_id]]
    return Waterfall(list(bars.values()), len(known) - len(bars))
