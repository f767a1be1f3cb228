"""A run's steps as rows of a waterfall: each under its parent, with its place in time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from goldspan_traces.run import Step

MAX_STEPS = 500
_STEPS_BEFORE = 5  # Shown above an open step that is far down the list.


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
    start: int  # How many steps come before the first bar.
    earlier: Step | None  # Opening these shows the steps before and after the bars.
    later: Step | None


def waterfall(
    steps: Sequence[Step], limit: int = MAX_STEPS, opened: Step | None = None
) -> Waterfall:
    """At most `limit` bars, with the open step among them."""
    start_ns = min((step.start_ns for step in steps), default=0)
    percent = max(max((step.end_ns for step in steps), default=0) - start_ns, 1) / 100
    latest_first = sorted(steps, key=lambda step: step.start_ns)[::-1]
    known = {step.span_id for step in steps}
    children = defaultdict(list)
    for step in latest_first:
        children[step.parent_id].append(step)
    # Root spans come off the stack first. The others follow, in case parents form a cycle.
    stack = [(step, 0) for step in sorted(latest_first, key=lambda s: s.parent_id not in known)]
    placed: dict[str, tuple[Step, int]] = {}
    while stack:
        step, depth = stack.pop()
        if step.span_id not in placed:
            placed[step.span_id] = step, depth
            stack += [(child, depth + 1) for child in children[step.span_id]]
    rows = list(placed.values())
    at = list(placed).index(opened.span_id) if opened else 0
    first = 0 if at < limit else at - _STEPS_BEFORE
    bars = []
    for step, depth in rows[first : first + limit]:
        width = max((step.end_ns - step.start_ns) / percent, 0.5)
        left = min((step.start_ns - start_ns) / percent, 100 - width)
        bars.append(Bar(step, depth, round(left, 2), round(width, 2)))
    back = max(first - limit + _STEPS_BEFORE, limit) if first > limit else 0
    earlier = rows[back][0] if first else None
    later = rows[first + limit][0] if first + limit < len(rows) else None
    return Waterfall(bars, len(rows) - len(bars), first, earlier, later)
