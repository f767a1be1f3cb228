"""What an application tells us beyond its calls: `record`, `record_usage` and `feedback`."""

import math
import re
import time
from contextlib import suppress
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from goldspan import attributes, settings
from goldspan.clients.protocols import usage_attributes
from goldspan.otel import provider, span_processor
from goldspan.otel.content_filter import filter_attributes
from goldspan.scope import state
from goldspan.settings import log
from goldspan.values import Export, Snapshot, dumps, valid_unicode


def _plain(value: object) -> Any:
    """A value that an attribute can hold, from an enum, a NumPy number or anything else."""
    data = Export().of(Snapshot(1000).of(value))
    small = not isinstance(data, int) or abs(data) < 2**63
    return data if small and isinstance(data, str | int | float) else dumps(data)


def _number(value: Any) -> float | None:
    with suppress(Exception):
        return float(value) if math.isfinite(float(value)) else None
    return None


def record(
    *,
    intent: object = None,
    confidence: float | None = None,
    llm_fallback: bool | None = None,
    cache_hit: bool | None = None,
    prompt_version: object = None,
    origin: str | None = None,
    **dimensions: object,
) -> None:
    """Records facts about the current run. Other keywords become custom dimensions.

    With nested agents, the outermost one that records a fact decides it.
    """
    texts = {
        attributes.INTENT: intent,
        attributes.PROMPT_VERSION: prompt_version,
        attributes.ORIGIN: origin,
    }
    given = {
        attributes.CONFIDENCE: _number(confidence),
        attributes.LLM_FALLBACK: llm_fallback,
        attributes.CACHE_HIT: cache_hit,
        **{
            attributes.DIMENSION_PREFIX + valid_unicode(key): value
            for key, value in dimensions.items()
        },
    }
    metadata = {key: str(_plain(value)) for key, value in texts.items() if value is not None}
    metadata |= {key: _plain(value) for key, value in given.items() if value is not None}
    calls, call = [], state.get()[1]
    while call:
        calls.append(call)
        call = call.parent
    holders = [call for call in calls if call.site.kind == "agent"] or calls[-1:]
    if not holders:  # An agent that another library traces.
        trace.get_current_span().set_attributes(metadata)
    for depth, holder in enumerate(holders):
        for key, value in metadata.items():
            if depth <= holder.labels.get(key, (depth, None))[0]:
                holder.labels[key] = (depth, value)


def record_usage(
    *,
    model: str | None = None,
    provider: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
) -> None:
    """Records the usage of this `@goldspan.llm` call. `input_tokens` includes cached ones."""
    call = state.get()[1]
    while call and call.site.kind != "llm":
        call = call.parent
    if call:
        counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
        call.metadata |= usage_attributes(
            *(None if count is None else _plain(count) for count in counts)
        )
        names = {"gen_ai.response.model": model, "gen_ai.provider.name": provider}
        call.metadata |= {key: _plain(value) for key, value in names.items() if value}


def feedback(
    trace_id: str | None,
    value: bool | float | str,
    *,
    name: str = "user_feedback",
    comment: str | None = None,
) -> bool:
    """Scores a run, now or days later: True or False, a rating, or a category.

    The first argument is what `run_id()` gave, or a trace id, which means the trace's earliest run.
    Returns False, and logs a warning, if the id or the value is invalid.
    """
    score = _number(value)
    category = value.strip() if isinstance(value, str) and score is None else None
    named = re.fullmatch("([0-9a-f]{16}-)?([0-9a-f]{32})", str(trace_id).lower())
    trace_number = int(named[2], 16) if named else 0
    if not (named and trace_number) or not (category or (score is not None and 0 <= score <= 100)):
        log.warning(
            "goldspan.feedback needs a run id or a trace id, and a bool, a category or a number "
            "from 0 to 100."
        )
        return False
    scope, given = state.get()[0], settings.current
    result: dict[str, Any] = {"gen_ai.evaluation.name": _plain(name)}
    if category:
        result["gen_ai.evaluation.score.label"] = _plain(category)
    else:
        result["gen_ai.evaluation.score.value"] = score
    if named[1]:
        result[attributes.RUN_ID] = named[0]
    if comment:
        snapshot = Snapshot(given.max_characters).of(comment)
        result["gen_ai.evaluation.explanation"] = Export().of(snapshot)
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    ids = trace.SpanContext(trace_number, provider.ids.generate_span_id(), False, flags)
    now = time.time_ns()
    if given.sender or scope.captured is not None:
        span = ReadableSpan(
            attributes.FEEDBACK_SPAN,
            ids,
            resource=provider.attach().resource,
            events=[Event("gen_ai.evaluation.result", result, now)],
            start_time=now,
            end_time=now,
            instrumentation_scope=InstrumentationScope(span_processor.SCOPE_NAME),
        )
        labels = scope.labels(context.get_current(), given.key)
        span_processor.deliver_as_is(span, labels, scope, given)
    elif tracer := provider.tracer_for(ours=False)[0]:
        parent = trace.set_span_in_context(trace.NonRecordingSpan(ids))
        with tracer.start_span(attributes.FEEDBACK_SPAN, parent) as live:
            live.add_event("gen_ai.evaluation.result", filter_attributes(result, given))
    return True
