"""The geometry of the HTML report's charts. The templates turn it into SVG."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from goldspan_replay.reports.table import shorten
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.metrics import show
from goldspan_replay.results.workflow import END, START, Edge

MOST_EDGES = 60
_ROW, _HALF_BOX, _GAP = 42, 15, 22
_Slot = str | tuple[Edge, int]  # A node, or the place where an edge crosses a row.


@dataclass(frozen=True)
class Box:
    kind: str
    label: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Arrow:
    path: str
    count: int
    x: float  # Of the count.
    y: float


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    width: float
    height: float


def draw_workflow(counts: Counter[Edge]) -> Drawing:
    """Top to bottom. Nodes take every other row, and the rows between hold the counts."""
    edges = [edge for edge, _ in counts.most_common(MOST_EDGES)]
    row_of = _rows(edges)
    routes: dict[Edge, list[_Slot]] = {}
    rows: dict[int, list[_Slot]] = defaultdict(list)
    for node, row in row_of.items():
        rows[row].append(node)
    for edge in edges:
        first, last = row_of[edge[0]], row_of[edge[1]]
        between = range(first, last, 1 if last > first else -1)[1:] or [first + 1]
        routes[edge] = [edge[0], *((edge, row) for row in between), edge[1]]
        for row in between:
            rows[row].append((edge, row))
    x = _spread([rows[row] for row in sorted(rows)], list(routes.values()))
    width = 2 * max(abs(x[slot]) + _width(slot) / 2 for slot in x) + _GAP
    at = {slot: (x[slot] + width / 2, 20.0 + _ROW * row) for row in rows for slot in rows[row]}
    boxes = [Box(node.partition(" ")[0], _label(node), *at[node], _width(node)) for node in row_of]
    arrows = [
        Arrow(
            _curve([at[slot] for slot in route], _width(edge[0]), _width(edge[1])),
            counts[edge],
            *at[route[1]],
        )
        for edge, route in routes.items()
    ]
    return Drawing(boxes, arrows, width, 40 + _ROW * max(rows))


def _rows(edges: Sequence[Edge]) -> dict[str, int]:
    """Each node goes below those that lead to it, leaving aside the edges that close a loop."""
    seen: set[str] = set()
    finished: list[str] = []

    def visit(node: str) -> None:
        if node not in seen:
            seen.add(node)
            for source, target in edges:
                if source == node:
                    visit(target)
            finished.append(node)

    for source, _ in sorted(edges, key=lambda edge: edge[0] != START):
        visit(source)
    rows: dict[str, int] = {}
    finished.reverse()
    for node in sorted(finished, key=lambda node: node == END):
        above = [s for s, target in edges if target == node and s in rows]
        above += [t for source, t in edges if source == node and t in rows]
        rows[node] = max((rows[other] + 2 for other in (rows if node == END else above)), default=0)
    return rows


def _spread(rows: list[list[_Slot]], routes: list[list[_Slot]]) -> dict[_Slot, float]:
    """Row by row, each slot goes under the mean of its neighbours, so that few edges cross."""
    neighbours = defaultdict(list)
    for one, other in itertools.chain.from_iterable(map(itertools.pairwise, routes)):
        neighbours[one].append(other)
        neighbours[other].append(one)
    x: dict[_Slot, float] = {}
    for row in rows:
        wanted = {slot: fmean([x[n] for n in neighbours[slot] if n in x] or [0]) for slot in row}
        edge = -math.inf
        for slot in sorted(row, key=wanted.__getitem__):
            x[slot] = max(wanted[slot], edge + _width(slot) / 2)
            edge = x[slot] + _width(slot) / 2 + _GAP
        shift = fmean(x[slot] - wanted[slot] for slot in row)
        x.update({slot: x[slot] - shift for slot in row})
    middle = (min(x.values()) + max(x.values())) / 2
    return {slot: place - middle for slot, place in x.items()}


def _label(node: str) -> str:
    return shorten(node.partition(" ")[2] or node, 28)


def _width(slot: _Slot) -> float:
    return 28 + 7.3 * len(_label(slot)) if isinstance(slot, str) else 24


def _curve(points: list[tuple[float, float]], first_width: float, last_width: float) -> str:
    loop = points[0] == points[-1]
    for end, next_to, width, side in ((0, 1, first_width, -1), (-1, -2, last_width, 1)):
        (x, y), (towards_x, towards_y) = points[end], points[next_to]
        lean = max(-width / 3, min(width / 3, (towards_x - x) / 3)) + 10 * side * loop
        points[end] = (x + lean, y + math.copysign(_HALF_BOX + 1, towards_y - y))
    path = "M{:.0f} {:.0f}".format(*points[0])
    for (x1, y1), (x2, y2) in itertools.pairwise(points):
        middle = (y1 + y2) / 2
        path += f"C{x1:.0f} {middle:.0f} {x2:.0f} {middle:.0f} {x2:.0f} {y2:.0f}"
    return path


@dataclass(frozen=True)
class Axis:
    """From zero to a round number."""

    ticks: list[tuple[float, str]]  # Each at its share of the length.
    top: float

    @classmethod
    def up_to(cls, name: str, largest: float) -> "Axis":
        unit = 10 ** math.floor(math.log10(largest or 1)) / 10
        step = next(unit * size for size in (2, 5, 10, 20) if 5 * unit * size >= largest)
        steps = max(1, math.ceil(largest / step))
        return cls([(n / steps, show(name, n * step)) for n in range(steps + 1)], steps * step)


def latency_bars(evaluation: Evaluation, bins: int = 30) -> tuple[Axis, list[int]] | None:
    runs = (run for result in evaluation.results for run in result.attempts)
    latencies = [run.latency_ms for run in runs if run.latency_ms is not None]
    if len(latencies) < 2:
        return None
    axis = Axis.up_to("latency_ms", max(latencies))
    counts = Counter(min(bins - 1, int(bins * latency / axis.top)) for latency in latencies)
    return axis, [counts[number] for number in range(bins)]


def cost_axis(evaluations: Sequence[Evaluation]) -> tuple[str, Axis] | None:
    """What quality is plotted against: cost, or latency where fewer than two costs are known."""
    for name in ("cost_usd", "latency_ms"):
        known = [e.metrics[name].estimate or 0.0 for e in evaluations if name in e.metrics]
        if len(known) > 1:
            return name, Axis.up_to(name, max(known) * 1.05)
    return None
