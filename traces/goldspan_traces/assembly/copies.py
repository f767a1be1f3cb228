"""Finds the runs that only repeat a model call of a run in another trace.

A framework that is traced through callbacks never makes its span the current one. A model client
that traces itself, or has instrumentation of its own, then starts a trace for each request.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.model_calls import CLOCK_SLACK_NS, nearly_equal_output
from goldspan_traces.assembly.split import split
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall, Run

_CALLBACK_SCOPES = re.compile("langchain|langsmith|litellm|mlflow", re.IGNORECASE)
_CANDIDATES = 1024  # How many calls that began during a framework's call are compared with it.


class TracedCall(NamedTuple):
    """A model call that another trace may have recorded too, with what its span says of it."""

    run_id: str
    service: str | None
    call: ModelCall
    is_lone: bool  # Its trace begins with it and holds no other, so it may be a copy.
    start_ns: int
    end_ns: int
    scope: str
    resource: dict[str, Any]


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
    return copies_of(call for spans, run in runs for call in traced_calls(spans, run))


def traced_calls(spans: Trace, run: Run) -> list[TracedCall]:
    """The calls that a framework's callbacks recorded, or else the run's lone call."""
    scopes = set(filter(_CALLBACK_SCOPES.search, {span.scope for span in spans.spans}))
    may_be_lone = len(run.model_calls) == 1 and not run.agent
    own = {
        span.span_id: span
        for span in spans.spans
        if span.scope in scopes or (may_be_lone and span.parent_id is None)
    }
    return [
        TracedCall(
            run_id=run.id,
            service=run.service,
            call=call,
            is_lone=span.scope not in scopes,
            start_ns=span.start_ns,
            end_ns=span.end_ns,
            scope=span.scope,
            resource=dict(span.resource),
        )
        for call in run.model_calls
        if (span := own.get(call.span_id or ""))
    ]


def copies_of(calls: Iterable[TracedCall]) -> set[str]:
    """The ids of the runs that are copies."""
    originals: list[TracedCall] = []
    lone: list[TracedCall] = []
    for each in calls:
        (lone if each.is_lone else originals).append(each)
    lone.sort(key=_start)
    copies: set[str] = set()
    # The shortest first, since a long call has the most others within it to choose from.
    for original in sorted(originals, key=lambda each: each.end_ns - each.start_ns):
        first = bisect_left(lone, original.start_ns - CLOCK_SLACK_NS, key=_start)
        last = min(bisect_right(lone, original.end_ns, key=_start), first + _CANDIDATES)
        scopes = set()  # Each library records a call once.
        for each in lone[first:last]:
            is_free = each.run_id not in copies and each.scope not in scopes
            if is_free and _repeats(each, original):
                copies.add(each.run_id)
                scopes.add(each.scope)
    return copies


def _start(each: TracedCall) -> int:
    return each.start_ns


def _repeats(copy: TracedCall, original: TracedCall) -> bool:
    one, other = copy.call, original.call
    if copy.end_ns > original.end_ns + CLOCK_SLACK_NS:
        return False
    if copy.resource != original.resource or one.embedding != other.embedding:
        return False
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    if one.usage.output_tokens is not None:
        return nearly_equal_output(one.usage, other.usage)
    models = {one.model, one.requested_model} & {other.model, other.requested_model}
    return one.error == other.error and bool(models - {None})
