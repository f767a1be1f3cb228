"""From the spans and logs of one run to its Run."""

from collections.abc import Iterator, Mapping, Sequence

from goldspan.attributes import CANCELLED, FAILED_RESULT, RESULT
from goldspan_traces.assembly.conversation import read_conversation
from goldspan_traces.assembly.dimensions import read_context, read_feedback
from goldspan_traces.assembly.failures import error_type
from goldspan_traces.assembly.input_output import documents_in
from goldspan_traces.assembly.messages import KnownMessages
from goldspan_traces.assembly.model_calls import model_calls
from goldspan_traces.assembly.split import split
from goldspan_traces.assembly.tool_calls import tool_calls
from goldspan_traces.assembly.tool_errors import failure_message
from goldspan_traces.assembly.tree import MODEL_KINDS, Node, unlink, walk
from goldspan_traces.assembly.truncation import read_truncation
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import Document, ModelCall, Run, Step, StepKind
from goldspan_traces.values import flag, label, parsed

# Libraries report these as errors, but the caller left or the agent paused for approval.
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "AbortError", "ClientDisconnect")
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")


def assemble_runs(
    trace: Trace, prices: Prices, dimensions: Mapping[str, Sequence[str]] = {}
) -> list[Run]:
    """Builds every run of a trace, the earliest first."""
    return [run for each in split(trace) if (run := assemble(each, prices, dimensions))]


def assemble(
    trace: Trace,
    prices: Prices,
    dimensions: Mapping[str, Sequence[str]] = {},
    known: KnownMessages | None = None,
) -> Run | None:
    """Builds one run from its spans, or returns None if they hold no agent and no model call.

    Runs that are given the same `known` share the messages that they repeat.
    """
    nodes = walk(trace)
    roots = [node for node in nodes if node.parent is None and node.has_activity]
    if not roots:
        return None
    root = _run_root(max(roots, key=lambda node: (node.span.end_ns, node.span.start_ns)))
    calls = model_calls(nodes, prices, known)
    tools = tool_calls(nodes, calls)
    outcome_spans = _outcome_spans(root)
    cancelled = any(map(_cancelled, outcome_spans))
    failure = None if cancelled else next(filter(_failed, outcome_spans), None)
    conversation = read_conversation(nodes, calls, failure is not None)
    start_ns, end_ns = _extent(nodes, root)
    agents = [node for node in nodes if node.kind == "agent"]
    agent = min(agents, key=lambda node: node.depth, default=None)
    counted = {tool.span_id: tool.name for tool in tools if tool.span_id}
    counted |= {node.span.span_id: call.model or node.span.name for node, call in calls}
    run = Run(
        id=trace.run_id,
        trace_id=trace.trace_id,
        caller_id=trace.caller_id,
        start_ns=start_ns,
        latency_ms=(end_ns - start_ns) / 1e6,
        agent=_agent_name(root, agent),
        input=conversation.input,
        output=conversation.output,
        system_prompt=conversation.system_prompt,
        history=conversation.history,
        documents=tuple(dict.fromkeys(_documents(nodes))),
        tool_calls=tuple(tools),
        model_calls=tuple(call for _, call in calls),
        steps=_steps(nodes, counted, {tool.span_id for tool in tools if tool.error_returned}),
        feedback=read_feedback(trace.feedback),
        error=failure is not None,
        error_type=error_type(failure.span) if failure else None,
        error_message=_failure_message(failure, calls) if failure else None,
        cancelled=cancelled,
        **read_truncation(nodes, calls, conversation),
        **read_context(nodes, root, trace.above, dimensions),
    )
    unlink(nodes)
    return run


def _run_root(node: Node) -> Node:
    """Finds the run's root span, below any wrappers such as an HTTP server's span."""
    while node.kind is None:
        known = [child for child in node.children if child.recognized]
        if len(known) != 1 or known[0].kind not in ("agent", "step", None):
            break
        node = known[0]
    return node


def _outcome_spans(root: Node) -> list[Node]:
    """The spans whose failure fails the run. An agent may recover from a failed tool or model."""
    outcome_spans = [root, *root.ancestors()]
    if root.kind is None and (active := [child for child in root.children if child.has_activity]):
        last = max(reversed(active), key=lambda child: child.span.end_ns)
        if last.kind == "agent":
            outcome_spans.insert(0, last)
    return outcome_spans


def _raised(node: Node, types: tuple[str, ...]) -> bool:
    named = (error_type(node.span) or "").endswith(types)
    return named or node.span.status_message.startswith(types)


def _cancelled(node: Node) -> bool:
    marked = flag(node.span.attributes.get(CANCELLED))
    return bool(marked) or (node.failed and _raised(node, _CANCELLATIONS))


def _failed(node: Node) -> bool:
    return node.failed and not _raised(node, _CANCELLATIONS + _PAUSES)


def _failure_message(failure: Node, calls: list[tuple[Node, ModelCall]]) -> str | None:
    """An agent that gives up on its model may leave the message on the model's span alone."""
    is_returned = error_type(failure.span) == FAILED_RESULT
    returned = parsed(failure.span.attributes.get(RESULT)) if is_returned else None
    return failure_message(failure.span, returned) or (
        calls[-1][1].error_message if calls else None
    )


def _extent(nodes: list[Node], root: Node) -> tuple[int, int]:
    """The run's start and end: those of the root span, unless a stream outlasted its request."""
    own = root.kind == "agent"
    outside = [n for n in nodes if n.kind and not (own and root.index < n.index <= root.last)]
    spans = [node.span for node in (root, *outside) if node.span.start_ns] or [root.span]
    return min(span.start_ns for span in spans), max(span.end_ns for span in spans)


def _agent_name(root: Node, agent: Node | None) -> str | None:
    # A graph's or chain's own name says more than that of a node within it.
    named = root if root.kind == "step" else agent
    return _name(named) if named else None


def _name(node: Node) -> str:
    return label(node.fields.get("name")) or node.span.name.removeprefix("invoke_agent ")


def _documents(nodes: list[Node]) -> Iterator[Document]:
    """Those of the outermost retrievers, which may have reranked what the inner ones found."""
    done = -1
    for node in nodes:
        if node.kind == "retriever" and node.index > done:
            found = documents_in(node.fields.get("documents") or node.fields.get("output"))
            done = node.last if found else done
            yield from found


def _steps(
    nodes: list[Node], counted: dict[str, str], returned_errors: set[str | None]
) -> tuple[Step, ...]:
    steps = []
    for node in sorted((n for n in nodes if not n.from_log), key=lambda node: node.span.start_ns):
        span = node.span
        kind: StepKind = node.kind or "step"
        name = _name(node)
        if kind in (*MODEL_KINDS, "tool"):
            kind = kind if span.span_id in counted else "step"
            name = counted.get(span.span_id) or span.name
        steps.append(
            Step(
                span_id=span.span_id,
                parent_id=node.parent.span.span_id if node.parent else None,
                kind=kind,
                name=name,
                start_ns=span.start_ns,
                end_ns=span.end_ns,
                error=_failed(node) or span.span_id in returned_errors,
            )
        )
    return tuple(steps)
