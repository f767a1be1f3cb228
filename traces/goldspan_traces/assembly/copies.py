"""Finds the runs that only repeat a model call of a run in another trace.

A framework that is traced through callbacks never makes its span the current one. A model client
that traces itself, or has instrumentation of its own, then starts a trace for each request.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.model_calls import CLOCK_SLACK_NS, nearly_equal_output
from goldspan_traces.assembly.split import split
from goldspan_traces.otlp.span import Span, Trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall, Run

_CALLBACK_SCOPES = re.compile("langchain|langsmith|litellm|mlflow", re.IGNORECASE)
_CANDIDATES = 1024  # How many calls that began during a framework's call are compared with it.


class TracedCall(NamedTuple):
    run: Run
    call: ModelCall
    span: Span


def distinct_runs(
    traces: Iterable[Trace], prices: Prices, dimensions: Mapping[str, Sequence[str]] = {}
) -> list[Run]:
    """The runs of these traces, without those that repeat a model call of another."""
    assembled = (
        (each, assemble(each, prices, dimensions)) for trace in traces for each in split(trace)
    )
    runs = [(spans, run) for spans, run in assembled if run]
    copies = copies_among(runs)
    return [run for _, run in runs if run.id not in copies]


def copies_among(runs: Iterable[tuple[Trace, Run]]) -> set[str]:
    """The ids of the copies. Each run comes with its own spans."""
    originals: list[TracedCall] = []
    lone: list[TracedCall] = []
    for spans, run in runs:
        originals += framework_calls(spans, run)
        lone += lone_calls(spans, run)
    lone.sort(key=_start)
    copies: set[str] = set()
    # The shortest first, since a long call has the most others within it to choose from.
    for original in sorted(originals, key=lambda each: each.span.end_ns - each.span.start_ns):
        first = bisect_left(lone, original.span.start_ns - CLOCK_SLACK_NS, key=_start)
        last = min(bisect_right(lone, original.span.end_ns, key=_start), first + _CANDIDATES)
        scopes = set()  # Each library records a call once.
        for each in lone[first:last]:
            is_free = each.run.id not in copies and each.span.scope not in scopes
            if is_free and _repeats(each, original):
                copies.add(each.run.id)
                scopes.add(each.span.scope)
    return copies


def framework_calls(spans: Trace, run: Run) -> Iterator[TracedCall]:
    """The run's model calls that may have a copy in another trace."""
    scopes = set(filter(_CALLBACK_SCOPES.search, {span.scope for span in spans.spans}))
    own = {span.span_id: span for span in spans.spans if span.scope in scopes}
    return (TracedCall(run, c, own[c.span_id]) for c in run.model_calls if c.span_id in own)


def lone_calls(spans: Trace, run: Run) -> Iterator[TracedCall]:
    """The run's model call, if its trace begins with that call and holds no other."""
    if len(run.model_calls) == 1 and not run.agent:
        (call,) = run.model_calls
        for span in spans.spans:
            is_root = span.span_id == call.span_id and span.parent_id is None
            if is_root and not _CALLBACK_SCOPES.search(span.scope):
                yield TracedCall(run, call, span)


def _start(each: TracedCall) -> int:
    return each.span.start_ns


def _repeats(copy: TracedCall, original: TracedCall) -> bool:
    one, other = copy.call, original.call
    if copy.span.end_ns > original.span.end_ns + CLOCK_SLACK_NS:
        return False
    if copy.span.resource != original.span.resource or one.embedding != other.embedding:
        return False
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    if one.usage.output_tokens is not None:
        return nearly_equal_output(one.usage, other.usage)
    models = {one.model, one.requested_model} & {other.model, other.requested_model}
    return one.error == other.error and bool(models - {None})
