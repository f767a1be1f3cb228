"""Reads a span with every dialect whose attributes it has. Many libraries mix two dialects."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from goldspan_traces.dialects import (
    adk,
    anthropic,
    claude_code,
    codex,
    gemini_cli,
    genai,
    genai_events,
    langfuse,
    langsmith,
    litellm,
    livekit,
    logfire,
    mlflow,
    openinference,
    openllmetry,
    pydantic_ai,
    sdk,
    spring_ai,
    vercel,
)
from goldspan_traces.dialects.fields import SpanFields
from goldspan_traces.otlp.span import Event, Span
from goldspan_traces.run import StepKind

# A reader runs if the span has one of its marker keys. The first reader to give a value wins.
_READERS: tuple[tuple[frozenset[str], Callable[[dict[str, Any]], SpanFields]], ...] = (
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
    (spring_ai.MARKER_KEYS, spring_ai.read),
    (livekit.MARKER_KEYS, livekit.read),
)
# How a library that names no operation calls the span of a request, as in "openai.chat".
_CALL_NAME = re.compile(r"(\A|\.)(chat|completions?|generate\w*|llm\w*)( \S+)?\Z", re.IGNORECASE)
_ALL_MARKER_KEYS = frozenset[str]().union(*(marks for marks, _ in _READERS))


def read_span(span: Span, logs: Sequence[Event] = ()) -> SpanFields:
    """`logs` are the records that name this span."""
    attributes = span.attributes
    if events := [*span.events, *logs]:
        attributes = genai_events.details(events) | attributes
    results = list(_read_dialects(span, attributes, events))
    labelled = any(result.get("kind") for result in results)
    results.append(genai.read(attributes, span))
    if events:
        results.append(genai_events.read(events, bool(span.dropped_events)))
    merged = cast(
        SpanFields,
        {key: value for r in reversed(results) for key, value in r.items() if value is not None},
    )
    if "kind" not in merged and _is_unlabelled_call(span, merged):
        merged["kind"] = _model_kind(span.name)
    elif merged.get("kind", "step") == "step" and not labelled:
        # A span with a model or token counts is a call, whatever it calls its operation.
        operation = str(attributes.get("gen_ai.operation.name") or "")
        has_model = "model" in merged or "requested_model" in merged
        named = has_model and bool(operation or _CALL_NAME.search(span.name))
        counted = "usage" in merged or "gen_ai.usage.total_tokens" in attributes
        if counted or (named and genai.may_call_a_model(operation or span.name)):
            merged["inferred"] = True
    return merged


def inferred_kind(span: Span) -> StepKind:
    """The kind of a span whose fields say `inferred`, once nothing is found below it."""
    return _model_kind(f"{span.name} {span.attributes.get('gen_ai.operation.name')}")


def _read_dialects(
    span: Span, attributes: dict[str, Any], events: Sequence[Event]
) -> Iterator[SpanFields]:
    dropped = bool(span.dropped_attributes)
    if not sdk.MARKER_KEYS.isdisjoint(attributes):
        yield sdk.read(attributes)
    marked = not openinference.MARKER_KEYS.isdisjoint(attributes)
    if marked or (dropped and openinference.has_messages(attributes)):
        yield openinference.read(attributes, dropped)
    if marks := _ALL_MARKER_KEYS.intersection(attributes):
        yield from (read(attributes) for own, read in _READERS if not own.isdisjoint(marks))
    if span.name == litellm.RAW_SPAN:
        yield litellm.read_raw(attributes)
    elif span.name.startswith(claude_code.SPAN_PREFIX):
        yield claude_code.read(span, events)
    elif span.scope.startswith(codex.SCOPE_PREFIX):
        yield codex.read(span, events)
    elif span.scope == gemini_cli.SCOPE:
        yield gemini_cli.read(span, events)
    elif span.scope == livekit.SCOPE and span.name == livekit.SESSION_SPAN:
        yield {"kind": "step"}


def _model_kind(name: str) -> StepKind:
    return "embedding" if "embed" in name.lower() else "llm"


def _is_unlabelled_call(span: Span, fields: SpanFields) -> bool:
    """Older libraries name no operation. A model's name alone does not make a call."""
    named = "model" in fields or "requested_model" in fields
    if "usage" in fields:
        return named or "provider" in fields
    asked = "input" in fields or span.name.startswith("chat ")
    return named and (asked or "output" in fields or "response_id" in fields)
