"""A trace, read as the calls that it can answer."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from goldspan import attributes
from goldspan.values import MARK
from goldspan_traces import InputError, Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.input_output import documents_in
from goldspan_traces.assembly.model_calls import model_calls
from goldspan_traces.assembly.tree import Node, walk
from goldspan_traces.otlp.files import by_trace, is_trace_file, read_records
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import Span, Trace, read_trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall, ToolCall
from goldspan_traces.values import first, is_cut_json, label, parsed

ANSWERED = ("tool", "retriever", "llm")  # Agents and steps always run.
NO_CONTENT = "the trace holds no content for it; was it recorded with content turned off?"
CUT = "its recorded result was truncated, and a part must not pass for the whole"
_UNRECORDABLE = "its recorded result is truncated: it held an object that is not data"
_UNFINISHED = "it was cancelled before it finished, so its result was never recorded"


@dataclass(frozen=True, kw_only=True)
class Raised:
    type: str
    message: str
    fields: Any = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Recorded:
    """One call of an agent, tool, retriever or model."""

    kind: str
    name: str
    arguments: Any  # None where the trace does not hold them.
    result: Any = None
    raised: Raised | None = None
    flaw: str | None = None  # Why the result cannot be given back.
    stream: str | None = None  # "sync" or "async": the result is the stream's items.
    unread: str | None = None  # Why nothing can follow those items.
    status: int = 200
    native: bool = True  # Recorded by our SDK, and so exactly.
    delegates: bool = False  # It holds a sub-agent, or is a model call around another.
    model_call: ModelCall | None = None
    start_ns: int = 0
    span_id: str | None = None
    inner: frozenset[str] = frozenset()  # The ids of the spans within it.


@dataclass(frozen=True)
class Recording:
    trace: Trace
    run: Run
    entry: Recorded  # The call of the agent.
    calls: tuple[Recorded, ...]  # By start time.

    @classmethod
    def of(cls, trace: Trace, prices: Prices, agent: str = "") -> "Recording | None":
        """None for a trace with no agent or model in it. `agent` picks one of several by name."""
        nodes = walk(trace)
        top = _entry(nodes, agent)
        if top and any(n.kind and not _related(n, top) for n in nodes):
            # The trace holds more than this call, such as a request that asks two agents.
            kept = {n.span.span_id for n in nodes if _related(n, top)}
            spans = tuple(span for span in trace.spans if span.span_id in kept)
            return cls.of(replace(trace, spans=spans), prices, agent)
        run = assemble(trace, prices)
        if run is None:
            return None
        calls = sorted(_calls(nodes, run, prices), key=lambda call: call.start_ns)
        entry = _native(top, nodes) if top else _foreign_entry(nodes, run)
        return cls(trace, run, entry, tuple(calls))


def read_paths(paths: Iterable[Path]) -> Iterator[Record]:
    """The records of files, and of the trace files under folders."""
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [file for file in sorted(path.rglob("*")) if _holds_traces(file)]
            if not files:
                raise InputError(f"{path}: no trace files in this folder")
        for file in files:
            yield from read_records(file)


def traces_of(records: Iterable[Record]) -> list[Trace]:
    return [read_trace(each) for each in by_trace(records).values()]


def _holds_traces(file: Path) -> bool:
    return file.is_file() and not file.name.startswith(".") and is_trace_file(file)


def _kind(node: Node) -> Any:
    return None if node.from_log else node.span.attributes.get(attributes.KIND)


def _entry(nodes: list[Node], agent: str) -> Node | None:
    agents = [node for node in nodes if _kind(node) == "agent"]
    steps = [node for node in nodes if _kind(node) == "step" and node.has_activity]
    outer = [node for node in (*agents, *steps) if not node.within_tool]
    named = [node for node in outer if node.span.attributes.get(attributes.NAME) == agent]
    # A step of ours within another library's agent is not where the run began.
    tops = [node for node in outer if all(above.kind != "agent" for above in node.ancestors())]
    return next(iter(named or tops), None)


def _related(node: Node, top: Node) -> bool:
    """Whether the node is within `top`, or a plain span, such as a server's, around it."""
    around = node.index < top.index <= node.last and node.kind != "agent" and not _kind(node)
    return around or top.index <= node.index <= top.last


def _calls(nodes: list[Node], run: Run, prices: Prices) -> Iterator[Recorded]:
    ours = [node for node in nodes if _kind(node) in ANSWERED]
    models = model_calls(nodes, prices)
    usage = dict(models)
    for node in ours:
        yield replace(_native(node, nodes), model_call=usage.get(node))

    def repeats_ours(node: Node) -> bool:
        return _kind(node) in ANSWERED or any(
            other.kind == node.kind and (_within(node, other) or _within(other, node))
            for other in ours
        )

    by_id = {node.span.span_id: node for node in nodes}
    for call in run.tool_calls:
        span = by_id.get(call.span_id or "")
        if not (span and repeats_ours(span)):
            yield _foreign_tool(call, span, nodes)
    for node in nodes:
        if node.kind == "retriever" and not repeats_ours(node):
            yield _foreign_retriever(node, nodes)
    for node, model in models:
        if not (model.embedding or repeats_ours(node)):
            yield replace(
                _foreign(node, nodes, kind="llm", name=model.model or "a model"),
                model_call=model,
                flaw=None if model.output or node.failed else NO_CONTENT,
                delegates=False,
            )


def _within(node: Node, outer: Node) -> bool:
    return outer.index <= node.index <= outer.last


def _below(node: Node, nodes: Sequence[Node]) -> Sequence[Node]:
    return nodes[node.index + 1 : node.last + 1]


def _native(node: Node, nodes: list[Node]) -> Recorded:
    facts, kind, below = node.span.attributes, _kind(node), _below(node, nodes)
    arguments = "gen_ai.tool.call.arguments" if kind == "tool" else attributes.ARGUMENTS
    result = attributes.RESULT if attributes.RESULT in facts else "gen_ai.tool.call.result"
    raised = None
    if name := facts.get(attributes.EXCEPTION_TYPE):
        message = str(facts.get(attributes.EXCEPTION_MESSAGE) or "")
        fields = json_in(facts.get(attributes.EXCEPTION_FIELDS))
        raised = Raised(type=str(name), message=message, fields=fields)
    value, stream = json_in(facts.get(result)), facts.get(attributes.STREAM)
    cut = facts.get(attributes.TRUNCATED) or ()
    unread = _UNFINISHED if facts.get(attributes.CANCELLED) else None
    flaw = None
    if result in cut and MARK not in str(facts.get(result)):
        flaw = _UNRECORDABLE
    elif result in cut or attributes.EXCEPTION_MESSAGE in cut or isinstance(value, Unreadable):
        flaw = CUT
    elif arguments not in facts:
        flaw = NO_CONTENT
    elif (result not in facts and not raised) or (stream and not isinstance(value, list)):
        flaw = unread or NO_CONTENT
    given, status = json_in(facts.get(arguments)), facts.get(attributes.HTTP_STATUS)
    return Recorded(
        kind=kind,
        name=str(facts.get(attributes.NAME)),
        arguments=given if isinstance(given, dict) else None,
        result=value,
        raised=raised,
        flaw=flaw,
        stream=stream,
        unread=unread,
        status=status if isinstance(status, int) else 200,
        delegates=any(n.kind == "agent" or _kind(n) == kind == "llm" for n in below),
        start_ns=node.span.start_ns,
        span_id=node.span.span_id,
        inner=frozenset(n.span.span_id for n in below),
    )


class Unreadable(str):
    """JSON that a limit on the length of attributes cut on its way."""


def json_in(attribute: Any) -> Any:
    try:
        return json.loads(attribute) if isinstance(attribute, str) else attribute
    except (ValueError, RecursionError):
        return Unreadable(attribute)


def _foreign(node: Node, nodes: list[Node], *, kind: str, name: str) -> Recorded:
    below = _below(node, nodes)
    return Recorded(
        kind=kind,
        name=name,
        arguments=parsed(node.fields.get("input")),
        raised=_failure(node.span) if node.failed else None,
        native=False,
        delegates=any(n.kind == "agent" for n in below),
        start_ns=node.span.start_ns,
        span_id=node.span.span_id,
        inner=frozenset(n.span.span_id for n in below),
    )


def _failure(span: Span) -> Raised:
    events = [event.attributes for event in span.events if event.name == "exception"]
    facts = span.attributes | (events[-1] if events else {})
    return Raised(
        type=label(first(facts, "exception.type", "error.type")) or "RuntimeError",
        message=label(facts.get("exception.message")) or span.status_message,
    )


def _flaw(result: Any, raised: Raised | None) -> str | None:
    if result is None:
        return None if raised else NO_CONTENT
    return CUT if is_cut_json(result) or MARK in str(result) else None


def _foreign_tool(call: ToolCall, node: Node | None, nodes: list[Node]) -> Recorded:
    if node:
        found = _foreign(node, nodes, kind="tool", name=call.name)
    else:  # Only the messages tell of it.
        found = Recorded(kind="tool", name=call.name, arguments=None, native=False)
    cut = node and node.span.attributes.get("anthropic.content.truncated")
    flaw = CUT if cut else _flaw(call.result, found.raised)
    return replace(found, arguments=call.arguments, result=call.result, flaw=flaw)


def _foreign_retriever(node: Node, nodes: list[Node]) -> Recorded:
    name = label(node.fields.get("name")) or node.span.name
    found = _foreign(node, nodes, kind="retriever", name=name)
    documents = node.fields.get("documents")
    result = parsed(node.fields.get("output"))
    if documents:
        result = [document.text for document in documents_in(documents)]
    return replace(found, result=result, flaw=_flaw(result, found.raised))


def _foreign_entry(nodes: list[Node], run: Run) -> Recorded:
    top = next((n for n in nodes if n.has_activity and n.kind in ("agent", "step")), None)
    name = run.agent or "the agent"
    if top is None:
        return Recorded(kind="agent", name=name, arguments=None, native=False)
    found = _foreign(top, nodes, kind="agent", name=name)
    return found if run.error else replace(found, raised=None)
