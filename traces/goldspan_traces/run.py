"""A run: one turn of a conversation, whichever library traced it. What is unknown is None.

Runs pass between processes. The classes have no slots, which make pickling slow.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

PRODUCTION = "production"

Role = Literal["system", "user", "assistant", "tool"]
StepKind = Literal["agent", "llm", "tool", "retriever", "embedding", "step"]
# The parts of a run that its sender may have cut or dropped.
RunPart = Literal[
    "input",
    "output",
    "system_prompt",
    "history",
    "documents",
    "tool_calls",  # Which tools ran, or their arguments.
    "tool_results",
    "usage",  # Tokens and dollars are then lower bounds.
]
_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A tool that ran or, inside a message, one that the model asked for."""

    name: str
    arguments: Any = None  # Parsed JSON where it is JSON, else text.
    result: Any = None
    error: bool = False  # It raised an exception, or it returned an error as its result.
    error_type: str | None = None  # The exception's class. None for a returned error.
    error_message: str | None = None
    error_returned: bool = False  # The tool raised nothing, and `result` is its error.
    hosted: bool = False  # The model's provider ran it, as with a built-in web search.
    call_id: str | None = None
    span_id: str | None = None  # None when the call appears only in the messages.


@dataclass(frozen=True, kw_only=True)
class ToolDefinition:
    """A tool that was offered to a model."""

    name: str
    description: str | None = None
    parameters: Mapping[str, Any] | None = None  # The JSON Schema of its arguments.


@dataclass(frozen=True, kw_only=True)
class Message:
    role: Role
    text: str | None = None  # For the role "tool", the result.
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None  # The call that a "tool" message answers.
    error: bool = False  # The sender marked this tool result as an error.


@dataclass(frozen=True, kw_only=True)
class Document:
    text: str | None = None
    id: str | None = None
    score: float | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Token counts. Input includes cache reads and writes; output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # The part of the writes that is kept for an hour.
    reasoning_tokens: int | None = None  # The part of the output that the model spent thinking.


@dataclass(frozen=True, kw_only=True)
class Billing:
    """What a response says of its price. Each count of tokens is a part of one in `Usage`."""

    service_tier: str | None = None  # Such as "flex", "priority" or "batch". None if standard.
    speed: str | None = None  # "fast" in Anthropic's fast mode.
    inference_geo: str | None = None
    input_audio_tokens: int | None = None  # Cached ones included.
    cache_audio_read_tokens: int | None = None
    output_audio_tokens: int | None = None
    input_image_tokens: int | None = None
    cache_image_read_tokens: int | None = None
    output_image_tokens: int | None = None
    web_searches: int | None = None
    file_searches: int | None = None
    compaction: Usage | None = None  # What the provider spent on summarising the context.


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """One request to a model, however many spans recorded it."""

    model: str | None = None  # The one that answered, else the one requested.
    requested_model: str | None = None
    provider: str | None = None
    usage: Usage = Usage()
    billing: Billing | None = None  # None if the tokens are all text, at the standard rate.
    cost_usd: float | None = None
    input: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()
    tools: tuple[ToolDefinition, ...] = ()  # Those offered in the request, where it is recorded.
    stop_reason: str | None = None
    response_id: str | None = None
    error: bool = False
    error_type: str | None = None
    error_message: str | None = None
    counted_elsewhere: bool = False  # Its tokens are in a total that another call carries.
    embedding: bool = False  # Costs money, but is no LLM call and adds no tokens to the run.
    span_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Step:
    """A span without its content: enough for a waterfall or a workflow graph."""

    span_id: str
    parent_id: str | None = None
    kind: StepKind = "step"  # A span that only repeats another's call is a plain "step".
    name: str  # The agent's, tool's or model's name where there is one, else the span's.
    start_ns: int = 0
    end_ns: int = 0
    error: bool = False


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """What a user or another evaluator said of the run."""

    name: str
    value: float | None = None
    label: str | None = None
    comment: str | None = None
    time_ns: int = 0


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str = ""  # By default, the trace id.
    trace_id: str = ""
    caller_id: str | None = None  # The run of another service that called this one.
    start_ns: int = 0
    latency_ms: float | None = None

    service: str | None = None
    environment: str | None = None
    version: str | None = None
    prompt_version: str | None = None
    agent: str | None = None  # The name of the outermost agent.
    session_id: str | None = None
    user_id: str | None = None
    origin: str = PRODUCTION
    dimensions: Mapping[str, str] = field(default_factory=dict)
    # Those of the resource and of the root span and its ancestors, for scorers to filter on.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    upstream_rate: float | None = None  # The share of traces kept before us, by `tracestate`.

    input: str | None = None  # The user's latest message.
    output: str | None = None
    system_prompt: str | None = None
    history: tuple[Message, ...] = ()  # What came before `input`, earlier tool results included.
    documents: tuple[Document, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()  # By start time.
    model_calls: tuple[ModelCall, ...] = ()  # By start time.
    steps: tuple[Step, ...] = ()  # One for each span, by start time.
    feedback: tuple[Feedback, ...] = ()

    intent: str | None = None
    intent_predicted: bool = False  # By the collector's router, since the agent reported none.
    confidence: float | None = None
    llm_fallback: bool | None = None
    cache_hit: bool | None = None
    error: bool = False
    error_type: str | None = None
    error_message: str | None = None
    cancelled: bool = False
    truncated: bool = False  # Content or usage is known to be missing.
    truncated_parts: tuple[RunPart, ...] = ()  # What is missing. Use `lacks` to ask.
    truncated_by: tuple[str, ...] = ()  # The sender's settings to raise, where they are known.

    def __post_init__(self) -> None:
        if not self.id:
            object.__setattr__(self, "id", self.trace_id)

    def lacks(self, *parts: RunPart) -> bool:
        """Whether the sender cut or dropped some of any of these parts."""
        return any(part in self.truncated_parts for part in parts)

    @property
    def offered_tools(self) -> tuple[ToolDefinition, ...]:
        """The tools offered in any model call, each once. Empty if none were recorded."""
        return tuple({t.name: t for call in self.model_calls for t in call.tools}.values())

    @property
    def span_count(self) -> int:
        return len(self.steps)

    @property
    def model(self) -> str | None:
        """The model of the last call that answered, else of the last one tried."""
        named = [call for call in self._llm_calls() if call.model]
        answered = [call for call in named if not call.error] or named
        return answered[-1].model if answered else None

    @property
    def llm_calls(self) -> int:
        return len(self._llm_calls())

    @property
    def input_tokens(self) -> int | None:
        return _total(call.usage.input_tokens for call in self._llm_calls())

    @property
    def output_tokens(self) -> int | None:
        return _total(call.usage.output_tokens for call in self._llm_calls())

    @property
    def cache_read_tokens(self) -> int | None:
        return _total(call.usage.cache_read_tokens for call in self._llm_calls())

    @property
    def cache_write_tokens(self) -> int | None:
        return _total(call.usage.cache_write_tokens for call in self._llm_calls())

    @property
    def reasoning_tokens(self) -> int | None:
        return _total(call.usage.reasoning_tokens for call in self._llm_calls())

    @property
    def cost_usd(self) -> float | None:
        """The cost of the calls that could be priced; None if none could."""
        return _total(call.cost_usd for call in self.model_calls)

    @property
    def unpriced_calls(self) -> int:
        """How many calls `cost_usd` leaves out. A call that failed without usage costs nothing."""
        return sum(
            call.cost_usd is None and not (call.error and call.usage == Usage())
            for call in self.model_calls
        )

    def _llm_calls(self) -> list[ModelCall]:
        return [call for call in self.model_calls if not call.embedding]


def _total(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
