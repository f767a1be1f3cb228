"""The fields that a dialect's reader extracts from one span."""

from typing import Any, TypedDict

from goldspan_traces.run import StepKind, Usage


class SpanFields(TypedDict, total=False):
    """None means the same as absent. Values typed Any are as sent, and parsed only if needed."""

    kind: StepKind | None
    name: Any
    input: Any  # Messages, a function's arguments, or text.
    output: Any
    system: Any
    documents: Any
    call_id: Any
    model: Any
    requested_model: Any
    provider: Any
    response_id: Any
    stop_reason: Any
    usage: Usage | None
    failed: bool | None
