"""One step of a run with all that it recorded, read without the rest of a long run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from goldspan_collector.collector import Collector
from goldspan_collector.queries.errors import NotFoundError
from goldspan_collector.queries.lookup import StoredRun
from goldspan_collector.queries.runs import find_run
from goldspan_collector.store import records, run_locations
from goldspan_collector.store.client import Row
from goldspan_collector.store.retention import has_expired
from goldspan_traces import Message
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.failures import error_message, error_type
from goldspan_traces.assembly.input_output import documents_in
from goldspan_traces.assembly.tree import MODEL_KINDS, Node, walk
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.run import Document, ModelCall, Step, ToolCall
from goldspan_traces.values import parsed, text

WHOLE_RUN_SPANS = 100  # Of a longer run, only the spans around the open step are read.
_NEIGHBOURS = 4  # On each side. A second library's copy of a call is among them.
_MAX_EXCERPT_SPANS = (
    120  # Twice this is under the 255 strings that ClickHouse searches for at once.
)


class StepTree:
    """A run's steps by start time. They come from its row, which outlasts its spans."""

    def __init__(self, row: Row) -> None:
        names = ("span_id", "parent_id", "kind", "name", "error", "offset_ms", "latency_ms")
        self.steps: list[Step] = []
        self._children: dict[str | None, list[Step]] = {}
        for values in zip(*(row[f"steps.{name}"] for name in names), strict=True):
            fields = dict(zip(names, values, strict=True))
            start_ns = round(fields.pop("offset_ms") * 1e6)
            end_ns = start_ns + round(fields.pop("latency_ms") * 1e6)
            self.steps.append(step := Step(**fields, start_ns=start_ns, end_ns=end_ns))
            self._children.setdefault(step.parent_id, []).append(step)
        self.by_id = {step.span_id: step for step in self.steps}
        self._run_failed = row["error"]

    def ancestors(self, step: Step) -> list[Step]:
        """The nearest first. Assembly has cut any cycle of parents."""
        found = []
        while parent := self.by_id.get(step.parent_id or ""):
            found.append(step := parent)
        return found

    def descendants(self, step: Step) -> list[Step]:
        found = list(self._children.get(step.span_id, ()))
        for each in found:  # It grows as it is read.
            found += self._children.get(each.span_id, ())
        return found

    def failures(self) -> list[Step]:
        """The steps in which an error arose, without those that only passed it up."""
        return [
            step
            for step in self.steps
            if step.error
            and (step.kind != "step" or not self._repeats_failed_call(step))
            and (step.kind in ("tool", *MODEL_KINDS) or not self._passes_error_up(step))
        ]

    def failing(self) -> Step | None:
        """The failure that ended the run or, if the run recovered, its first one."""
        failures = self.failures()
        if failures and self._run_failed:
            return max(reversed(failures), key=lambda step: step.end_ns)
        return next(iter(failures), None)

    def call_before(self, step: Step) -> Step | None:
        """The same agent's previous model call. Another agent's has another conversation."""
        agent = self._agent_of(step)
        earlier = reversed(self.steps[: self.steps.index(step)])
        calls = (each for each in earlier if each.kind == "llm")
        return next((each for each in calls if self._agent_of(each) == agent), None)

    def around(self, step: Step) -> list[Step]:
        """What it takes to read a step as it reads in the whole run."""
        at = self.steps.index(step)
        # A tool's result may be recorded only in the messages of the next model call.
        following = next((each for each in self.steps[at + 1 :] if each.kind == "llm"), None)
        calls = [each for each in (step, self.call_before(step), following) if each]
        inner = [d for each in calls if each.kind in MODEL_KINDS for d in self.descendants(each)]
        return calls + inner + self.steps[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]

    def _agent_of(self, step: Step) -> str | None:
        return next((each.name for each in self.ancestors(step) if each.kind == "agent"), None)

    def _passes_error_up(self, step: Step) -> bool:
        return any(child.error for child in self._children.get(step.span_id, ()))

    def _repeats_failed_call(self, step: Step) -> bool:
        parent = self.by_id.get(step.parent_id or "")
        return bool(parent and parent.error and parent.kind in ("tool", *MODEL_KINDS))


@dataclass(frozen=True)
class CallDetail:
    call: ModelCall
    new: list[Message]
    is_first: bool  # Then `new` is what follows the conversation's last answer.
    dropped: int  # How many messages of the call before it lacks.


@dataclass(frozen=True, kw_only=True)
class StepDetail:
    span: Span
    logs: list[Event]
    error_type: str | None
    error_message: str | None
    calls: list[CallDetail]  # Several where a span holds calls that only log records tell of.
    tool: ToolCall | None
    documents: list[Document]
    input: Any
    output: Any


@dataclass(frozen=True)
class OpenRun:
    found: StoredRun
    tree: StepTree
    step: Step | None  # The one that was asked for, else the failing one.
    detail: StepDetail | None  # None once the content has expired.
    is_excerpt: bool  # Then `found.run` has the input, the output and only some of the steps.


def open_run(collector: Collector, run_id: str, span_id: str = "", whole: bool = False) -> OpenRun:
    found = find_run(collector, run_id, None if whole else WHOLE_RUN_SPANS)
    tree = StepTree(found.row)
    step = tree.by_id.get(span_id.lower()) if span_id else tree.failing()
    if span_id and step is None:
        raise NotFoundError(f"This run has no step {span_id[:40]!r}.")
    is_excerpt = not whole and found.row["span_count"] > WHOLE_RUN_SPANS
    if is_excerpt:
        found = _excerpt(collector, found, tree, step)
    nodes = walk(found.spans) if step and found.spans else []
    node = next((each for each in nodes if step and each.span.span_id == step.span_id), None)
    if is_excerpt and node and _shares_a_total(node):
        return open_run(collector, run_id, span_id, whole=True)
    detail = _detail(found, tree, node) if node else None
    return OpenRun(found, tree, step, detail, is_excerpt)


def _excerpt(
    collector: Collector, found: StoredRun, tree: StepTree, step: Step | None
) -> StoredRun:
    calls = [each for each in tree.steps if each.kind == "llm"]
    chosen = [*(tree.around(step) if step else ()), *tree.steps[:1], *calls[:1], *calls[-1:]]
    chosen += tree.failures()[-10:]
    ids = [each.span_id for step in chosen for each in (step, *tree.ancestors(step))]
    location, wanted = found.location, list(dict.fromkeys(ids))[:_MAX_EXCERPT_SPANS]
    wanted += location.above_ids[:_MAX_EXCERPT_SPANS]
    held = records.read_around(collector.store, location.trace_id, location.minutes, wanted)
    own = {*location.record_ids, *location.above_ids} if location.record_ids else held
    stored = [each.record for key, each in held.items() if key in own]
    if not stored or has_expired(stored):
        return found
    spans = run_locations.spans_of(location, stored)
    if run := assemble(spans, collector.prices):
        asked, said = (_full(found.row[side], getattr(run, side)) for side in ("input", "output"))
        run = replace(run, input=asked, output=said)
    return replace(found, run=run, spans=spans)


def _full(stored: str | None, assembled: str | None) -> str | None:
    """The row has the right text, but only the start of a long one."""
    is_same = stored and assembled and assembled.startswith(stored.removesuffix("…"))
    return assembled if is_same else stored


def _shares_a_total(node: Node) -> bool:
    """Such a call's tokens are what the other calls leave of a parent's total."""
    is_uncounted = node.kind == "llm" and not node.failed and not node.fields.get("usage")
    return is_uncounted and any(each.fields.get("usage") for each in node.ancestors())


def _detail(found: StoredRun, tree: StepTree, node: Node) -> StepDetail:
    span, step = node.span, tree.by_id[node.span.span_id]
    model_calls = found.run.model_calls if found.run else ()
    own = [call for call in model_calls if call.span_id == span.span_id]
    if step.kind == "agent" and not any(child.from_log for child in node.children):
        # In an excerpt, an agent whose calls were left out looks like one call itself.
        own = [] if any(each.kind == "llm" for each in tree.descendants(step)) else own
    earlier = tree.call_before(step)
    before = next((c for c in model_calls if earlier and c.span_id == earlier.span_id), None)
    tools = found.run.tool_calls if found.run else ()
    tool = next((each for each in tools if each.span_id == span.span_id), None)
    cause = next((each for each in (tool, *own) if each and each.error), None)
    retrieved = node.fields.get("documents") or node.fields.get("output")
    return StepDetail(
        span=span,
        logs=[log for log in found.spans.logs if log.span_id == span.span_id]
        if found.spans
        else [],
        error_type=cause.error_type if cause else error_type(span),
        error_message=cause.error_message if cause else error_message(span) if step.error else None,
        calls=[_compare(*pair) for pair in zip(own, [before, *own], strict=False)],
        tool=tool,
        documents=documents_in(retrieved) if step.kind == "retriever" else [],
        input=parsed(node.fields.get("input")),
        output=parsed(node.fields.get("output")),
    )


def _compare(call: ModelCall, before: ModelCall | None) -> CallDetail:
    if before is None or not before.input:
        return CallDetail(call, _after_last_answer(call.input), is_first=True, dropped=0)
    known, new = _counts((*before.input, *before.output)), []
    for message in call.input:
        known[key := _identity(message)] -= 1
        if known[key] < 0:
            new.append(message)
    dropped = (_counts(before.input) - _counts(call.input)).total()
    return CallDetail(call, new, is_first=False, dropped=dropped)


def _after_last_answer(messages: Sequence[Message]) -> list[Message]:
    last = max((at for at, each in enumerate(messages) if each.role == "assistant"), default=-1)
    return [each for each in messages[last + 1 :] if each.role != "system"]


def _counts(messages: Collection[Message]) -> Counter[object]:
    return Counter(map(_identity, messages))


def _identity(message: Message) -> object:
    """A reply that is sent back may have lost its ids on the way."""
    requests = tuple((call.name, text(call.arguments)) for call in message.tool_calls)
    return message.role, (message.text or "").strip(), requests
