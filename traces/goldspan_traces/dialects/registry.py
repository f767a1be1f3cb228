"""Reads a span with every dialect that it speaks. Many libraries mix two."""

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
from goldspan_traces.dialects.reading import Reading
from goldspan_traces.otlp.span import Event, Span

# A reader is asked if the span has one of its marks. The first to give a value decides it.
_READERS: tuple[tuple[frozenset[str], Callable[[dict[str, Any]], Reading]], ...] = (
    (sdk.MARKS, sdk.read),
    (openinference.MARKS, openinference.read),
    (langfuse.MARKS, langfuse.read),
    (vercel.MARKS, vercel.read),
    (mlflow.MARKS, mlflow.read),
    (langsmith.MARKS, langsmith.read),
    (pydantic_ai.MARKS, pydantic_ai.read),
    (anthropic.MARKS, anthropic.read),
    (adk.MARKS, adk.read),
    (openllmetry.MARKS, openllmetry.read),
    (litellm.MARKS, litellm.read),
    (logfire.MARKS, logfire.read),
)
_ALL_MARKS = frozenset[str]().union(*(marks for marks, _ in _READERS))


def read_span(span: Span, logs: Sequence[Event] = ()) -> Reading:
    """`logs` are the records that name this span."""
    attributes, readings = span.attributes, []
    if events := [*span.events, *logs]:
        attributes = genai_events.details(events) | attributes
    if marks := _ALL_MARKS.intersection(attributes):
        readings = [read(attributes) for own, read in _READERS if not own.isdisjoint(marks)]
    if span.name == litellm.RAW_SPAN:
        readings.append(litellm.read_raw(attributes))
    readings.append(genai.read(attributes))
    if events:
        readings.append(genai_events.read(events))
    merged = cast(
        Reading,
        {key: value for r in reversed(readings) for key, value in r.items() if value is not None},
    )
    if "kind" not in merged and _is_unlabelled_call(span, merged):
        merged["kind"] = "embedding" if "embed" in span.name.lower() else "llm"
    return merged


def _is_unlabelled_call(span: Span, reading: Reading) -> bool:
    """Older libraries name no operation. A model's name alone does not make a call."""
    named = "model" in reading or "requested_model" in reading
    if "usage" in reading:
        return named or "provider" in reading
    asked = "input" in reading or span.name.startswith("chat ")
    return named and (asked or "output" in reading or "response_id" in reading)
