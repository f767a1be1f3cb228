"""Calls one model of any provider, under one concurrency limit, retry policy, deadline and price.

client = ModelClient(ModelConfig(provider="openai", model="gpt-4o-mini"), Prices())
reply = client.chat(ChatRequest(messages=[Message(role="user", text="Hello")]))
"""

import asyncio
import re
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from opentelemetry import context

from goldspan_scorers.providers.chat import Backend, Cause, ChatReply, ChatRequest, ModelError
from goldspan_scorers.providers.config import ModelConfig
from goldspan_scorers.providers.endpoint import find_endpoint
from goldspan_traces import InputError, Usage
from goldspan_traces.prices import Prices
from goldspan_user_code.event_loop import wait_for

_Result = TypeVar("_Result")
# A local server often works on one request at a time, and slowly.
_LOCAL_DEFAULTS = {"concurrency": 2, "deadline_seconds": 300.0}
_SELLERS = {"bedrock": "aws", "vertex": "google"}  # Their names in the price catalogue.
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|spend.limit|credit balance", re.I)
_FILTERED = re.compile(
    r"content_filter|content.policy|content management policy|content filtering|invalid_prompt",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|(?:prompt|input) is too long|input token count", re.I
)


class ModelClient:
    """Safe to share among threads. Creating one reads the environment, and calls nothing."""

    def __init__(self, config: ModelConfig, prices: Prices) -> None:
        if (
            config.provider not in ("anthropic", "vertex")
            and "model" not in config.model_fields_set
        ):
            what = "the deployment's name" if config.provider == "azure" else "the model's name"
            raise InputError(
                f"The provider {config.provider} needs {what} as `model` under [judge]."
            )
        self.config, self._prices = config, prices
        self.endpoint = find_endpoint(config)
        self.unavailable = self.endpoint.unavailable
        # A gateway on the same network may well pass calls on to a model that has a price.
        is_local = self.endpoint.self_hosted and not self._has_price
        self.local = is_local if config.local is None else config.local
        if self.local:
            unset = {k: v for k, v in _LOCAL_DEFAULTS.items() if k not in config.model_fields_set}
            self.config = config.model_copy(update=unset)
        self._slots = threading.BoundedSemaphore(self.config.concurrency)

    def __str__(self) -> str:
        return f"{self.config.model} at {self.endpoint.address}"

    @property
    def priced(self) -> bool:
        return not self.local and self._has_price

    def cost(self, usage: Usage, model: str | None = None) -> float | None:
        """Returns the dollars for one call, or None for a local model or one with no price.

        `model` is the name in the reply, which is used where the configured one has no price. On
        Azure it comes first, since a deployment may be named after another model than it runs.
        """
        if self.local:
            return None
        names = (model, self.config.model)
        in_order = names if self.config.provider == "azure" else reversed(names)
        costs = (self._price(name, usage) for name in in_order)
        return next((cost for cost in costs if cost is not None), None)

    def chat(self, request: ChatRequest) -> ChatReply:
        """Returns the model's reply with its cost, even a cut or refused one. Raises ModelError."""
        with self._slots:
            reply = self._call(lambda backend: backend.chat(request))
        if reply is None:
            raise self._foreign_reply()
        if self.local and _was_truncated(request, reply.usage.input_tokens or 0):
            raise ModelError(
                f"{self} read only {reply.usage.input_tokens} tokens of the prompt; "
                "give the server a longer context",
                "too_long",
            )
        usage = _estimated(request, reply) if reply.usage.input_tokens is None else reply.usage
        return replace(reply, cost_usd=self.cost(usage, reply.model))

    def filled_context(self, usage: Usage) -> bool:
        """Whether a local server had no room for more tokens. It reports that as any cut reply."""
        tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
        return self.local and _is_a_context_length(tokens)

    def models(self) -> list[str] | None:
        """Returns the models that the key can use, or None where no free call lists them."""
        try:
            return self._call(lambda backend: backend.models()) or None
        except ModelError as error:
            if error.status in (404, 405, 501):
                return None
            raise

    @cached_property
    def _has_price(self) -> bool:
        return self._price(self.config.model, Usage(input_tokens=1, output_tokens=1)) is not None

    def _price(self, model: str | None, usage: Usage) -> float | None:
        seller = _SELLERS.get(self.config.provider, self.config.provider)
        return self._prices.cost(model, usage, provider=seller, requested_model=self.config.model)

    @cached_property
    def _backend(self) -> Backend:
        """Imported at the first call, since each library takes a second to load."""
        if self.config.provider in ("openai", "azure"):
            from goldspan_scorers.providers.openai_api import OpenAIBackend

            return OpenAIBackend(self.config, self.endpoint, local=self.local)
        from goldspan_scorers.providers.anthropic_api import AnthropicBackend

        return AnthropicBackend(self.config, self.endpoint)

    def _call(self, ask: Callable[[Backend], Awaitable[_Result]]) -> _Result:
        if self.unavailable:
            raise ModelError(self.unavailable, "rejected")
        return wait_for(self._send(ask), loop="models")

    async def _send(self, ask: Callable[[Backend], Awaitable[_Result]]) -> _Result:
        # Libraries that patch the client or its transport would trace this call all the same.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        backend, seconds = self._backend, self.config.deadline_seconds
        try:
            async with asyncio.timeout(seconds):  # The clients obey any Retry-After, however long.
                return await ask(backend)
        except (TimeoutError, backend.library.APITimeoutError):
            message = f"{self} did not reply within {seconds:g} s (judge.deadline_seconds)"
            raise ModelError(message, "unavailable") from None
        except backend.library.APIConnectionError as error:
            raise ModelError(
                f"cannot reach {self.endpoint.address} ({self._quote(error.__cause__ or error)}); "
                f"check {self.endpoint.url_setting}, and this machine's proxy and firewall",
                "unavailable",
            ) from None
        except backend.library.APIStatusError as error:
            raise self._refused(error.status_code, error.body or error.message) from None
        except (backend.library.APIResponseValidationError, ValueError, AttributeError, TypeError):
            raise self._foreign_reply() from None  # The clients do not validate what they parse.
        except Exception as error:  # Each cloud's library for credentials has its own exceptions.
            said = f"{type(error).__name__}: {self._quote(error)}"
            raise ModelError(f"cannot call {self} ({said})", "rejected") from None

    def _refused(self, status: int, body: Any) -> ModelError:
        cause: Cause = "rejected"
        if _NO_CREDIT.search(str(body)):
            cause = "rejected"  # OpenAI sends this with the status of a rate limit.
        elif status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(str(body))):
            cause = "too_long"
        elif status in (408, 409, 429) or status >= 500:
            cause = "unavailable"
        elif status == 400 and _FILTERED.search(str(body)):
            cause = "refusal"
        message = f"{self} answered {status}: {self._quote(_message_in(body))}"
        return ModelError(message, cause, status)

    def _foreign_reply(self) -> ModelError:
        return ModelError(
            f"{self.endpoint.address} does not answer as the API of {self.config.provider} does; "
            f"check {self.endpoint.url_setting} and `provider`",
            "malformed",
        )

    def _quote(self, said: object) -> str:
        text = str(said).replace(self.endpoint.key, "[key]") if self.endpoint.key else str(said)
        return " ".join(text.split())[:300]


def _message_in(body: Any) -> object:
    """Finds the message in an error's body, which each provider nests in its own way."""
    if isinstance(body, list) and body:
        return _message_in(body[0])
    if isinstance(body, dict):
        inner = body.get("error") or body.get("message") or body.get("detail")
        return _message_in(inner) if inner else body
    return body


def _estimated(request: ChatRequest, reply: ChatReply) -> Usage:
    """Where a gateway reports no tokens, the call must still count against the budget."""
    return Usage(input_tokens=len(repr(request)) // 3, output_tokens=len(repr(reply.message)) // 3)


def _was_truncated(request: ChatRequest, input_tokens: int) -> bool:
    """Ollama silently cuts a prompt to its context length, or half of it: a power of two."""
    characters = len(request.system or "") + sum(len(each.text or "") for each in request.messages)
    return _is_a_context_length(input_tokens) and characters > 3 * input_tokens


def _is_a_context_length(tokens: int) -> bool:
    return any(abs(tokens - 2**power) <= 4 for power in range(11, 19))
