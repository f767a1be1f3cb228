"""Feedback that arrives over plain HTTP, written as the evaluation event that the SDK sends."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from math import isfinite
from typing import Annotated, Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from goldspan.attributes import FEEDBACK_SPAN, RUN_ID
from goldspan_collector.store.rows import MAX_LABEL_CHARS, MAX_REASON_CHARS
from goldspan_scorers.scorer import encodable
from goldspan_traces.otlp.record import EVALUATION_EVENT
from goldspan_traces.run_ids import root_id_of, trace_id_of

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class GivenFeedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: _Name = "user_feedback"
    value: bool | float | str = Field(description="A thumb, a rating or a category.")
    comment: str | None = Field(default=None, max_length=MAX_REASON_CHARS)

    @field_validator("value", mode="plain", json_schema_input_type=bool | float | str)
    @classmethod
    def _is_rating_or_category(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = value.strip()
            with suppress(ValueError):  # Forms and spreadsheets send numbers as text.
                value = float(value)
        if isinstance(value, bool) or (
            isinstance(value, str) and 0 < len(value) <= MAX_LABEL_CHARS
        ):
            return value
        if isinstance(value, int | float) and abs(value) < 1e15 and isfinite(value):
            return float(value)
        raise ValueError(
            f"give true or false, a number, or a category of up to {MAX_LABEL_CHARS} characters"
        )


def as_request(given: list[tuple[str, GivenFeedback]]) -> bytes:
    """An OTLP request, so that the feedback is redacted, exported and erased with its run.

    Each item is a run's id and the feedback on it. Of two with one name, the later stands.
    """
    request, now_ns = ExportTraceServiceRequest(), time.time_ns()
    spans = request.resource_spans.add().scope_spans.add().spans
    for at_ns, (run_id, feedback) in enumerate(given, start=now_ns):
        span = spans.add(
            trace_id=bytes.fromhex(trace_id_of(run_id)),
            span_id=os.urandom(8),
            name=FEEDBACK_SPAN,
            start_time_unix_nano=at_ns,
            end_time_unix_nano=at_ns,
        )
        attributes = _attributes(feedback) | {RUN_ID: run_id if root_id_of(run_id) else None}
        span.events.add(name=EVALUATION_EVENT, time_unix_nano=at_ns, attributes=pairs(attributes))
    return request.SerializeToString()


def pairs(attributes: Mapping[str, str | float | None]) -> list[KeyValue]:
    """OTLP's attributes, without those that are None."""
    return [
        KeyValue(
            key=key,
            value=AnyValue(string_value=encodable(value))
            if isinstance(value, str)
            else AnyValue(double_value=value),
        )
        for key, value in attributes.items()
        if value is not None
    ]


def _attributes(feedback: GivenFeedback) -> dict[str, str | float | None]:
    value = feedback.value
    label = str(value).lower() if isinstance(value, bool) else value
    return {
        "gen_ai.evaluation.name": feedback.name,
        "gen_ai.evaluation.score.value": None if isinstance(value, str) else float(value),
        "gen_ai.evaluation.score.label": label if isinstance(label, str) else None,
        "gen_ai.evaluation.explanation": feedback.comment or None,
    }
