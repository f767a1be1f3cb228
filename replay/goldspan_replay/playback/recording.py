"""Reads a trace as a list of recorded calls, from which a replay answers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from goldspan import attributes
from goldspan.values import MARK
from goldspan_traces import InputError, Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.input_output import documents_in
from goldspan_traces.assembly.model_calls import model_calls
from goldspan_traces.assembly.split import split
from goldspan_traces.assembly.tree import Node, walk
from goldspan_traces.otlp.files import by_trace, is_trace_file, read_records
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import Span, Trace, read_trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall, ToolCall
from goldspan_traces.values import first, is_cut_json, label, parsed

ModelCalls = Sequence[tuple[Node, ModelCall]]

ANSWERED_KINDS = ("tool", "retriever", "llm")  # Agents and steps always run.
NO_CONTENT = "the trace holds no content for it, as when content is turned off"
TRUNCATED = "its recorded result was truncated, so it cannot be replayed"
_UNRECORDABLE = "its recorded result is truncated: it held an object that is not data"
_UNFINISHED = "it was cancelled before it finished, so its result was never recorded"


@dataclass(frozen=True, kw_only=True)
class RecordedException:
    type: str
    message: str
    fields: Any = None


@dataclass(frozen=True, kw_only=True, eq=False)
class RecordedCall:
    """One call of an agent, tool, retriever or model."""

    kind: str
    name: str
    arguments: Any  # None where the trace does not hold them.
    result: Any = None
    text: str | None = None  # A tool's result exactly as the model was given it.
    raised: RecordedException | None = None
    failed: bool = False  # A tool raised an exception or returned an error.
    unusable: str | None = None  # Why the result cannot be replayed.
    stream: str | None = None  # "sync" or "async": the result is the stream's items.
    unfinished: str | None = None  # Why the stream cannot be read past those items.
    status: int = 200
    from_sdk: bool = True  # goldspan's SDK recorded it, so its arguments and result are exact.
    has_sub_agent: bool = False  # It contains an agent, or is a model call around another.
    model_call: ModelCall | None = None
    partial_input: bool = False  # Some of the messages that the model was sent are missing.
    call_id: str | None = None
    start_ns: int = 0
    span: Span | None = None  # None for a tool call that only the messages show.
    output: Any = None  # The span's output as another library wrote it, envelope included.
    inner: frozenset[str] = frozenset()  # The ids of the spans within it.
    # The ids of the spans that ran while it did, and may be within it despite their parents.
    concurrent: frozenset[str] = frozenset()

    @property
    def span_id(self) -> str | None:
        return self.span.span_id if self.span else None


@dataclass(frozen=True)
class Recording:
    trace: Trace  # The spans of one run.
    run: Run
    entry: RecordedCall  # The call of the agent.
    calls: tuple[RecordedCall, ...]  # By start time.
    parts: tuple["Recording", ...] = ()  # If it waited for approvals: the runs between them.

    @classmethod
    def of(cls, trace: Trace, prices: Prices, agent: str = "") -> "Recording | None":
        """Reads one run, or returns None if there is none. `agent` may name a sub-agent."""
        nodes = walk(trace)
        root = _entry(nodes, agent)
        if root and any(n.kind and not _related(n, root) for n in nodes):
            kept = {n.span.span_id for n in nodes if _related(n, root)}
            spans = tuple(span for span in trace.spans if span.span_id in kept)
            return cls.of(replace(trace, spans=spans), prices, agent)
        run = assemble(trace, prices)
        if run is None:
            return None
        models = model_calls(nodes, prices)
        calls = sorted(_calls(nodes, run, models), key=lambda call: call.start_ns)
        calls = [call for n, call in enumerate(calls) if not _awaits_approval(call, calls[n + 1 :])]
        entry = _sdk_call(root, nodes) if root else _third_party_entry(nodes, run)
        return cls(trace, run, entry, tuple(calls))


def recordings_of(trace: Trace, prices: Prices, agent: str = "") -> list[Recording]:
    """The trace's runs of the agent with that name, or else those that no other agent called."""
    runs = [trace] if trace.run_id else split(trace)
    found = [each for run in runs if (each := Recording.of(run, prices, agent))]
    named = [each for each in found if agent and each.entry.name == agent]
    return named or [each for each in found if not each.run.caller_id] or found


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


def _related(node: Node, root: Node) -> bool:
    """Whether the node is within `root`, or a plain span, such as a server's, around it."""
    around = node.index < root.index <= node.last and node.kind != "agent" and not _kind(node)
    return around or root.index <= node.index <= root.last


def _calls(nodes: list[Node], run: Run, models: ModelCalls) -> Iterator[RecordedCall]:
    ours = [node for node in nodes if _kind(node) in ANSWERED_KINDS]
    usage = dict(models)
    for node in ours:
        yield replace(_sdk_call(node, nodes), model_call=usage.get(node))

    def repeats_ours(node: Node) -> bool:
        return _kind(node) in ANSWERED_KINDS or any(
            other.kind == node.kind and (_within(node, other) or _within(other, node))
            for other in ours
        )

    by_id = {node.span.span_id: node for node in nodes}
    texts = {
        message.call_id: message.text or ""
        for _, model in models
        for message in model.input
        if message.role == "tool" and message.call_id
    }
    for call in run.tool_calls:
        span = by_id.get(call.span_id or "")
        if not (call.hosted or (span and repeats_ours(span))):
            start, end = _interval(call, span, models)
            during = [n for n in ours if start <= n.span.start_ns and n.span.end_ns <= end]
            names = [n.span.attributes.get(attributes.NAME) for n in during]
            if call.name not in names:  # Otherwise the SDK has recorded the same call.
                found = _third_party_tool(call, span, nodes, texts.get(call.call_id or ""))
                concurrent = frozenset(n.span.span_id for n in during)
                yield replace(found, start_ns=start, concurrent=concurrent)
    for node in nodes:
        if node.kind == "retriever" and not repeats_ours(node):
            yield _third_party_retriever(node, nodes)
    for node, model in models:
        if not (model.embedding or repeats_ours(node)):
            lost = node.fields.get("partial_input") or node.fields.get("recovered_input")
            yield replace(
                _third_party(node, nodes, kind="llm", name=model.model or "a model"),
                model_call=model,
                partial_input=bool(lost) or run.lacks("history"),
                unusable=None if model.output or node.failed else NO_CONTENT,
            )


def _awaits_approval(call: RecordedCall, later: Sequence[RecordedCall]) -> bool:
    """The OpenAI Agents SDK has a span for a tool that it did not run, but paused at."""
    if not (call.kind == "tool" and call.span and "openai_agents" in call.span.scope):
        return False
    if call.output is not None or call.raised or call.arguments is None:
        return False
    following = next((n for n, each in enumerate(later) if each.kind == "llm"), None)
    return following is None or any(
        (each.name, each.arguments) == (call.name, call.arguments) for each in later[:following]
    )


def _interval(call: ToolCall, node: Node | None, models: ModelCalls) -> tuple[int, int]:
    """When a tool ran. Without a span, that is between its request and the next model call."""
    if node:
        return node.span.start_ns, node.span.end_ns
    for (asking, model), (following, _) in pairwise(models):
        requests = [request for reply in model.output for request in reply.tool_calls]
        if any((r.call_id, r.name) == (call.call_id, call.name) for r in requests):
            return asking.span.end_ns, following.span.start_ns
    return 0, 0


def _within(node: Node, outer: Node) -> bool:
    return outer.index <= node.index <= outer.last


def _below(node: Node, nodes: Sequence[Node]) -> Sequence[Node]:
    return nodes[node.index + 1 : node.last + 1]


def _sdk_call(node: Node, nodes: list[Node]) -> RecordedCall:
    facts, kind, below = node.span.attributes, _kind(node), _below(node, nodes)
    arguments = "gen_ai.tool.call.arguments" if kind == "tool" else attributes.ARGUMENTS
    result = attributes.RESULT if attributes.RESULT in facts else "gen_ai.tool.call.result"
    raised = None
    if name := facts.get(attributes.EXCEPTION_TYPE):
        message = str(facts.get(attributes.EXCEPTION_MESSAGE) or "")
        fields = json_in(facts.get(attributes.EXCEPTION_FIELDS))
        raised = RecordedException(type=str(name), message=message, fields=fields)
    value, stream = json_in(facts.get(result)), facts.get(attributes.STREAM)
    cut = facts.get(attributes.TRUNCATED) or ()
    unfinished = _UNFINISHED if facts.get(attributes.CANCELLED) else None
    unusable = None
    if result in cut and MARK not in str(facts.get(result)):
        unusable = _UNRECORDABLE
    elif result in cut or attributes.EXCEPTION_MESSAGE in cut or isinstance(value, TruncatedJson):
        unusable = TRUNCATED
    elif arguments not in facts:
        unusable = NO_CONTENT
    elif (result not in facts and not raised) or (stream and not isinstance(value, list)):
        unusable = unfinished or NO_CONTENT
    given, status = json_in(facts.get(arguments)), facts.get(attributes.HTTP_STATUS)
    return RecordedCall(
        kind=kind,
        name=str(facts.get(attributes.NAME)),
        arguments=given if isinstance(given, dict) else None,
        result=value,
        raised=raised,
        unusable=unusable,
        stream=stream,
        unfinished=unfinished,
        status=status if isinstance(status, int) else 200,
        has_sub_agent=any(n.kind == "agent" or _kind(n) == kind == "llm" for n in below),
        start_ns=node.span.start_ns,
        span=node.span,
        inner=frozenset(n.span.span_id for n in below),
    )


class TruncatedJson(str):
    """JSON that a limit on the length of attributes cut on its way."""


def json_in(attribute: Any) -> Any:
    try:
        return json.loads(attribute) if isinstance(attribute, str) else attribute
    except (ValueError, RecursionError):
        return TruncatedJson(attribute)


def _third_party(node: Node, nodes: list[Node], *, kind: str, name: str) -> RecordedCall:
    below = _below(node, nodes)
    return RecordedCall(
        kind=kind,
        name=name,
        arguments=parsed(node.fields.get("input")),
        raised=_failure(node.span) if node.failed else None,
        from_sdk=False,
        output=node.fields.get("documents") or node.fields.get("output"),
        start_ns=node.span.start_ns,
        span=node.span,
        inner=frozenset(n.span.span_id for n in below),
    )


def _failure(span: Span) -> RecordedException:
    events = [event.attributes for event in span.events if event.name == "exception"]
    facts = span.attributes | (events[-1] if events else {})
    return RecordedException(
        type=label(first(facts, "exception.type", "error.type")) or "RuntimeError",
        message=label(facts.get("exception.message")) or span.status_message,
    )


def _unusable(result: Any, raised: RecordedException | None) -> str | None:
    if result is None:
        return None if raised else NO_CONTENT
    return TRUNCATED if is_cut_json(result) or MARK in str(result) else None


def _third_party_tool(
    call: ToolCall, node: Node | None, nodes: list[Node], text: str | None
) -> RecordedCall:
    """`text` is the tool's message in a later request to a model, if there is one."""
    if node:
        found = _third_party(node, nodes, kind="tool", name=call.name)
    else:
        found = RecordedCall(kind="tool", name=call.name, arguments=None, from_sdk=False)
    result, unusable = call.result, _unusable(call.result, found.raised)
    if result is None and text in ("", "null", "None"):  # It really returned nothing.
        result, unusable = (None if text else ""), None
    elif text is not None and result not in (None, text, parsed(text)):
        text = None  # The agent reworded the result for the model, and will do so again.
    if node and node.span.attributes.get("anthropic.content.truncated"):
        unusable = TRUNCATED
    return replace(
        found,
        arguments=call.arguments,
        result=result,
        text=text,
        failed=call.error,
        unusable=unusable,
        call_id=call.call_id,
    )


def _third_party_retriever(node: Node, nodes: list[Node]) -> RecordedCall:
    name = label(node.fields.get("name")) or node.span.name
    found = _third_party(node, nodes, kind="retriever", name=name)
    documents = node.fields.get("documents")
    result = parsed(node.fields.get("output"))
    if result is None and not (found.raised or found.arguments is None):
        result = []  # Content was on, and a search that finds nothing has no attribute for it.
    if documents:
        result = [document.text for document in documents_in(documents)]
    return replace(found, result=result, unusable=_unusable(result, found.raised))


def _third_party_entry(nodes: list[Node], run: Run) -> RecordedCall:
    root = next((n for n in nodes if n.has_activity and n.kind in ("agent", "step")), None)
    name = run.agent or "the agent"
    if root is None:
        return RecordedCall(kind="agent", name=name, arguments=None, from_sdk=False)
    found = _third_party(root, nodes, kind="agent", name=name)
    return found if run.error else replace(found, raised=None)
