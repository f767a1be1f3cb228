"""A chat request and its reply, in the same form for every provider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, Protocol

from goldspan_traces.run import Message, ToolDefinition, Usage

IGNORES_SCHEMA = (
    "ignored the JSON schema of the request; use a server and a model that support structured "
    'outputs (for llama.cpp, Ollama and vLLM, provider = "openai")'
)

# The causes of a failed call. The first two say nothing about the request.
Cause = Literal[
    "unavailable",  # An outage, a rate limit or the deadline.
    "rejected",  # A wrong key or model, or no credit.
    "refusal",  # The provider's content filter stopped the request.
    "too_long",  # The request does not fit the model's context window.
    "malformed",  # The reply is not what the API promises.
]


@dataclass(frozen=True, kw_only=True)
class ChatRequest:
    system: str | None = None
    messages: Sequence[Message]
    tools: Sequence[ToolDefinition] = ()
    schema: Mapping[str, Any] | None = None  # The JSON Schema that the reply's text must fit.
    max_tokens: int | None = None  # By default, that of the settings.


@dataclass(frozen=True, kw_only=True)
class ChatReply:
    message: Message  # Its text, and the tools that it asks for.
    stop: Literal["finished", "tool_calls", "max_tokens", "refusal", "other"]
    stop_detail: str  # The provider's own words for why it stopped.
    model: str | None
    usage: Usage
    cost_usd: float | None = None


class ModelError(Exception):
    """A call gave no reply. The message is a sentence for the user, and holds no key."""

    def __init__(self, message: str, cause: Cause, status: int | None = None) -> None:
        super().__init__(message)
        self.cause, self.status = cause, status


class Backend(Protocol):
    """One API, through its official client. It lets the client's exceptions through."""

    library: ModuleType  # Both libraries give their exceptions the same names.

    async def chat(self, request: ChatRequest) -> ChatReply | None:
        """Returns the reply, or None if what the server sent is not one."""

    async def models(self) -> list[str] | None:
        """Returns the names of the available models, or None if the API cannot list them."""


def without_keywords(schema: Any, keywords: Sequence[str]) -> Any:
    """Returns a JSON Schema without these keywords. A property of the same name stays."""
    kept = {key: value for key, value in schema.items() if key not in keywords}
    if "items" in kept:
        kept["items"] = without_keywords(kept["items"], keywords)
    if "properties" in kept:
        inner = kept["properties"].items()
        kept["properties"] = {name: without_keywords(each, keywords) for name, each in inner}
    return kept
