"""Runs and their feedback as the rows of their tables."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

from goldspan_collector.store.call_columns import pricing_of
from goldspan_collector.store.client import Row
from goldspan_collector.store.search import search_words
from goldspan_scorers import Score
from goldspan_scorers.failures.failure import Failure
from goldspan_traces import Message, Run
from goldspan_traces.run_ids import root_id_of

SLICED = ("service", "environment", "version", "prompt_version", "model", "intent", "agent")
# The columns of `dimension_columns`, which a run shares with its scores and its feedback.
SHARED_COLUMNS = (
    *("time", "trace_id", "root_id", "run_id", "arrived", "written", "origin", *SLICED),
    *("session_id", "user_id", "dimensions", "upstream_rate", "case_id"),
)
MAX_LABEL_CHARS = 256
# A run's row holds the start of its input and output, for lists and search. Its spans hold it all.
MAX_TEXT_CHARS = 4000
MAX_REASON_CHARS = 10_000
_SENTENCE_CHARS = 12  # A shorter answer, such as a label, is rightly given again and again.


class LocalScore(NamedTuple):
    score: Score
    features: str | None  # What a learned guide reads of the run.
    failures: list[Failure]


@dataclass(frozen=True, kw_only=True)
class PendingRun:
    """An assembled run that is about to be stored, with the columns that the collector adds."""

    run: Run
    time_ns: int
    arrived_ns: int
    written: int
    revision: int  # A hash of all that the run is built from.
    scored_revision: int = 0  # A hash of the part of that which scorers judge.
    keeps_scores: bool = False  # Only the spans around the stored run have changed.
    upstream_rate: float
    case_id: str | None = None
    case_similarity: float | None = None
    history: tuple[Message, ...] = ()  # For a run that has a case: its own, or else a rebuilt one.
    failures: Sequence[Failure] = ()  # Those that the run shows by itself, without a scorer.
    scores: Mapping[str, LocalScore] = field(default_factory=dict)  # Given as it was assembled.
    slices: Row = field(default_factory=dict)  # Columns that are stored in place of the run's own.


def dimension_columns(pending: PendingRun) -> Row:
    run = pending.run
    return {
        "time": pending.time_ns,
        "trace_id": run.trace_id,
        "root_id": root_id_of(run.id),
        "run_id": run.id,
        "arrived": pending.arrived_ns,
        "written": pending.written,
        "origin": label(run.origin),
        "service": label(run.service),
        "environment": label(run.environment),
        "version": label(run.version),
        "prompt_version": label(run.prompt_version),
        "model": label(run.model),
        "intent": label(run.intent),
        "agent": label(run.agent),
        "session_id": label(run.session_id),
        "user_id": label(run.user_id),
        "dimensions": {label(key): label(value) for key, value in run.dimensions.items()},
        "upstream_rate": pending.upstream_rate,
        "case_id": label(pending.case_id),
        **pending.slices,
    }


def run_columns(pending: PendingRun) -> Row:
    run = pending.run
    steps = run.steps
    latencies = {step.span_id: max(step.end_ns - step.start_ns, 0) / 1e6 for step in steps}
    start_ns = min((step.start_ns for step in steps), default=0)
    return {
        "revision": pending.revision,
        "scored_revision": pending.scored_revision,
        "caller_id": run.caller_id,
        "latency_ms": run.latency_ms,
        "span_count": run.span_count,
        "error": run.error,
        "error_type": label(run.error_type),
        "cancelled": run.cancelled,
        "truncated": run.truncated,
        "truncated_parts": run.truncated_parts,
        "truncated_by": [label(setting) for setting in run.truncated_by],
        "lacks_input": run.input is None,
        "lacks_output": run.output is None,
        "confidence": run.confidence,
        "llm_fallback": run.llm_fallback,
        "cache_hit": run.cache_hit,
        "intent_predicted": run.intent_predicted,
        "empty_result": _found_nothing(run),
        "input_hash": _short_hash(run.input),
        "output_hash": _short_hash(run.output) if len(run.output or "") >= _SENTENCE_CHARS else 0,
        "case_similarity": pending.case_similarity,
        **usage_columns(run),
        "response_hashes": [response_hash(c.response_id) for c in run.model_calls if c.response_id],
        "tools.name": [label(tool.name) for tool in run.tool_calls],
        "tools.error": [tool.error for tool in run.tool_calls],
        "tools.latency_ms": [latencies.get(tool.span_id or "") for tool in run.tool_calls],
        "steps.span_id": [step.span_id for step in steps],
        "steps.parent_id": [step.parent_id for step in steps],
        "steps.kind": [step.kind for step in steps],
        "steps.name": [label(step.name) for step in steps],
        "steps.offset_ms": [(step.start_ns - start_ns) / 1e6 for step in steps],
        "steps.latency_ms": [latencies[step.span_id] for step in steps],
        "steps.error": [step.error for step in steps],
        "input": cut(run.input, MAX_TEXT_CHARS),
        "output": cut(run.output, MAX_TEXT_CHARS),
        "search_words": search_words(run.input, run.output, stored_chars=MAX_TEXT_CHARS),
    }


def usage_columns(run: Run) -> Row:
    calls = run.model_calls
    return {
        "llm_calls": run.llm_calls,
        "unpriced_calls": run.unpriced_calls,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cache_read_tokens": run.cache_read_tokens,
        "cache_write_tokens": run.cache_write_tokens,
        "cost_usd": run.cost_usd,
        "calls.model": [label(call.model) for call in calls],
        "calls.requested_model": [label(call.requested_model) for call in calls],
        "calls.error": [call.error for call in calls],
        "calls.input_tokens": [call.usage.input_tokens for call in calls],
        "calls.output_tokens": [call.usage.output_tokens for call in calls],
        "calls.cache_read_tokens": [call.usage.cache_read_tokens for call in calls],
        "calls.cost_usd": [call.cost_usd for call in calls],
        "calls.pricing": [pricing_of(call) for call in calls],
    }


def feedback_columns(run: Run) -> list[Row]:
    return [
        {
            "name": label(feedback.name),
            "given_ns": feedback.time_ns,
            "value": feedback.value,
            "label": label(feedback.label),
            "comment": cut(feedback.comment, MAX_REASON_CHARS),
        }
        for feedback in run.feedback
    ]


def response_hash(response_id: str) -> int:
    return int.from_bytes(blake2b(response_id.encode(errors="replace"), digest_size=8).digest())


def label(text: str | None) -> str | None:
    """A name or an id, as it is stored."""
    if text is None or (len(text) <= MAX_LABEL_CHARS and text.isascii()):
        return text
    return cut(text, MAX_LABEL_CHARS)


def _found_nothing(run: Run) -> bool | None:
    """Whether a tool or a retriever returned nothing. None if none was recorded with content."""
    recorded = [call for call in run.tool_calls if call.arguments is not None and not call.error]
    empty = [_is_empty(call.result) for call in recorded]
    if run.input is not None and any(step.kind == "retriever" for step in run.steps):
        empty.append(not run.documents)
    return any(empty) if empty else None


def _is_empty(result: Any) -> bool:
    if isinstance(result, dict) and (lists := [v for v in result.values() if isinstance(v, list)]):
        return not any(lists)  # As in {"results": [], "page": 1}.
    return result in (None, "", "null", "None", [], {})


def _short_hash(text: str | None) -> int:
    """Tells two texts apart, yet is too short to recover one from. It is 0 only for no text."""
    return zlib.crc32(text.encode(errors="replace")) % 65_535 + 1 if text else 0


def cut(text: str | None, limit: int) -> str | None:
    if text is None:
        return None
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    # One lone surrogate, say in a custom scorer's reason, would fail the whole insert.
    return text if text.isascii() else text.encode(errors="replace").decode()
