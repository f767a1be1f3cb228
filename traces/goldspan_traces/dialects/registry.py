"""Reads a span with every dialect whose attributes it has. Many libraries mix two dialects."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from goldspan_traces.dialects import (
    adk,
    anthropic,
    genai,
    genai_events,
    langfuse,
    langsmith,
    litellm,
    logfire,
    mlflow,
    openinference,
    openllmetry,
    pydantic_ai,
    sdk,
    vercel,
)
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Event, Span

# A reader runs if the span has one of its marker keys. The first reader to give a value wins.
_READERS: tuple[tuple[frozenset[str], Callable[[dict[str, Any]], SpanFields]], ...] = (
    (sdk.MARKER_KEYS, sdk.read),
    (openinference.MARKER_KEYS, openinference.read),
    (langfuse.MARKER_KEYS, langfuse.read),
    (vercel.MARKER_KEYS, vercel.read),
    (mlflow.MARKER_KEYS, mlflow.read),
    (langsmith.MARKER_KEYS, langsmith.read),
    (pydantic_ai.MARKER_KEYS, pydantic_ai.read),
    (anthropic.MARKER_KEYS, anthropic.read),
    (adk.MARKER_KEYS, adk.read),
    (openllmetry.MARKER_KEYS, openllmetry.read),
    (litellm.MARKER_KEYS, litellm.read),
    (logfire.MARKER_KEYS, logfire.read),
)
_ALL_MARKER_KEYS = frozenset[str]().union(*(marks for marks, _ in _READERS))


def read_span(span: Span, logs: Sequence[Event] = ()) -> SpanFields:
    """`logs` are the records that name this span."""
    attributes, results = span.attributes, []
    if events := [*span.events, *logs]:
        attributes = genai_events.details(events) | attributes
    if marks := _ALL_MARKER_KEYS.intersection(attributes):
        results = [read(attributes) for own, read in _READERS if not own.isdisjoint(marks)]
    if span.name == litellm.RAW_SPAN:
        results.append(litellm.read_raw(attributes))
    results.append(genai.read(attributes))
    if events:
        results.append(genai_events.read(events))
    merged = cast(
        SpanFields,
        {key: value for r in reversed(results) for key, value in r.items() if value is not None},
    )
    if "kind" not in merged and _is_unlabelled_call(span, merged):
        merged["kind"] = "embedding" if "embed" in span.name.lower() else "llm"
    return merged


def _is_unlabelled_call(span: Span, fields: SpanFields) -> bool:
    """Older libraries name no operation. A model's name alone does not make a call."""
    named = "model" in fields or "requested_model" in fields
    if "usage" in fields:
        return named or "provider" in fields
    asked = "input" in fields or span.name.startswith("chat ")
    return named and (asked or "output" in fields or "response_id" in fields)
