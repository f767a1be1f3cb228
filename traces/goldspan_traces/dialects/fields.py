"""The fields that a dialect's reader extracts from one span."""

from typing import Any, TypedDict

from goldspan_traces.run import Message, StepKind, Usage


class SpanFields(TypedDict, total=False):
    """None means the same as absent. Values typed Any are as sent, and parsed only if needed."""

    kind: StepKind | None
    name: Any
    input: Any  # Messages, a function's arguments, or text.
    prompt: str | None  # The user's words, where the span states them outright.
    answer: str | None  # The agent's answer, where the span states it outright.
    cut: tuple[str, ...] | None  # The attributes that the library cut short.
    partial_input: bool | None  # The span dropped attributes, and `input` may have gaps.
    output: Any
    # The messages of a model span that lost them, as the span around it has them.
    recovered_input: tuple[Message, ...]
    recovered_output: tuple[Message, ...]
    system: Any
    documents: Any
    tools: Any  # The definitions of the tools that the model was offered.
    call_id: Any
    model: Any
    requested_model: Any
    provider: Any
    response_id: Any
    stop_reason: Any
    usage: Usage | None
    response: Any  # The provider's own response, for what it says of the price.
    running_totals: bool | None  # Each model call just below it adds the earlier ones' usage.
    inferred: bool | None  # It is a model call only if no agent or model call is below it.
    part_of_parent: bool | None  # A stage of the tool call above it, not a call of its own.
    arguments_by_call: dict[str, Any] | None  # The arguments of tools below it, by call id.
    failed: bool | None
