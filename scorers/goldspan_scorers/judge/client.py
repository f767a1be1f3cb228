"""Asking the judge model: bounded, retried, under a deadline, and paid for once."""

import asyncio
import hashlib
import json
import os
import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

import orjson
from opentelemetry import context
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from goldspan_files.config import Section
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError, encodable
from goldspan_traces import Usage
from goldspan_traces.prices import Prices
from goldspan_traces.redaction.redactor import Redaction, Redactor
from goldspan_user_code.event_loop import wait_for

if TYPE_CHECKING:
    import anthropic

UNAVAILABLE = "unavailable"  # The cause of a failure that may pass if it is tried again later.
_REMEMBERED_VERDICTS = 10_000


class JudgeConfig(Section):
    model: str = Field(default="claude-haiku-5-5", min_length=1)
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_tokens: PositiveInt = 8192  # Thinking spends them too.
    max_characters: int = Field(default=60_000, ge=2_000)  # Of the run, in one request.
    concurrency: PositiveInt = 8
    retries: NonNegativeInt = 3
    deadline_seconds: PositiveFloat = 90  # For one verdict, retries included.


@dataclass(frozen=True)
class Reply:
    verdict: dict[str, Any]  # Fits the schema that was asked for.
    cost_usd: float | None
    cached: bool = False


class Judge:
    """One model behind ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL. Safe to share among threads."""

    def __init__(
        self, config: JudgeConfig, prices: Prices, redaction: Redaction | None = None
    ) -> None:
        self.config = config
        self.redactor = Redactor(redaction or Redaction(), os.urandom(32))
        self._prices = prices
        self._key = os.environ.get("ANTHROPIC_API_KEY", "").strip() or None
        self._token = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip() or None
        self._url = os.environ.get("ANTHROPIC_BASE_URL", "").strip() or "https://api.anthropic.com"
        self.unavailable = None if self._key or self._token else "ANTHROPIC_API_KEY is not set"
        self._slots = threading.BoundedSemaphore(config.concurrency)
        self._lock = threading.Lock()
        self._replies: OrderedDict[bytes, Future[Reply | Score]] = OrderedDict()
        self._client: anthropic.AsyncAnthropic | None = None

    @property
    def address(self) -> str:
        """The base URL with no user, password or query."""
        url = urlsplit(self._url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    @property
    def priced(self) -> bool:
        return self._price(self.config.model, Usage(input_tokens=1, output_tokens=1)) is not None

    def ask(self, instructions: str, material: str, schema: dict[str, Any]) -> Reply:
        """The judge's verdict. Raises NoVerdictError for anything less than a whole one."""
        if self.unavailable:
            raise NoVerdictError(Score.skipped(self.unavailable, cause="no_api_key"))
        key = hashlib.sha256(json.dumps([instructions, material, schema]).encode()).digest()
        mine: Future[Reply | Score] = Future()
        with self._lock:
            shared = self._replies.setdefault(key, mine)
            self._replies.move_to_end(key)
            if len(self._replies) > _REMEMBERED_VERDICTS:
                self._replies.popitem(last=False)
        if shared is mine:
            outcome: Reply | Score = Score.error("the request was abandoned", cause=UNAVAILABLE)
            try:
                outcome = self._request(encodable(instructions), encodable(material), schema)
            finally:
                if isinstance(outcome, Score):  # A failure is not remembered.
                    with self._lock:
                        self._replies.pop(key, None)
                mine.set_result(outcome)
        else:
            outcome = replace(shared.result(), cost_usd=0.0)
        if isinstance(outcome, Score):
            raise NoVerdictError(outcome)
        return replace(outcome, cached=shared is not mine)

    def _request(self, instructions: str, material: str, schema: dict[str, Any]) -> Reply | Score:
        import anthropic

        # Bounds on numbers move into descriptions, since the API takes none.
        output: Any = {
            "format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
        }
        if self.config.effort:
            output["effort"] = self.config.effort
        try:
            with self._slots:
                message = wait_for(self._send(instructions, material, output), loop="judge")
        except TimeoutError:
            seconds = self.config.deadline_seconds
            reason = f"the judge gave no verdict within {seconds:g} s (judge.deadline_seconds)"
            return Score.error(reason, cause=UNAVAILABLE)
        except anthropic.APIConnectionError:
            reason = f"cannot reach the judge at {self.address}; check ANTHROPIC_BASE_URL"
            return Score.error(reason, cause=UNAVAILABLE)
        except anthropic.APIStatusError as error:
            passing = error.status_code in (408, 409, 429) or error.status_code >= 500
            reason = f"the judge answered {error.status_code}: {self._message_of(error)}"
            return Score.error(reason, cause=UNAVAILABLE if passing else "rejected")
        except (anthropic.APIResponseValidationError, json.JSONDecodeError):
            message = None
        if not isinstance(message, anthropic.types.Message) or not message.stop_reason:
            return Score.error(f"{self.address} did not reply with a message", cause="malformed")
        return _read(message, schema, self._cost(message))

    async def _send(self, instructions: str, material: str, output: Any) -> object:
        import anthropic

        if self._client is None:  # Only the one loop's thread comes here.
            self._client = anthropic.AsyncAnthropic(
                api_key=self._key,
                auth_token=None if self._key else self._token,
                base_url=self._url,
                max_retries=self.config.retries,
                timeout=self.config.deadline_seconds,
                open_telemetry=False,
            )
        # Libraries that patch the client or its transport would trace the judge all the same.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        async with asyncio.timeout(self.config.deadline_seconds):
            return await self._client.messages.create(
                model=self.config.model,
                max_tokens=self.config.max_tokens,
                system=instructions,
                messages=[{"role": "user", "content": material}],
                output_config=output,
            )

    def _message_of(self, error: "anthropic.APIStatusError") -> str:
        detail = error.body.get("error") if isinstance(error.body, dict) else None
        text = str(detail.get("message")) if isinstance(detail, dict) else error.message
        return " ".join(text.replace(self._key or self._token or "", "[key]").split())[:300]

    def _cost(self, message: "anthropic.types.Message") -> float | None:
        used = message.usage
        if not used or used.input_tokens is None or used.output_tokens is None:
            return None
        read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        usage = Usage(
            input_tokens=used.input_tokens + read + written,
            output_tokens=used.output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        cost = self._price(self.config.model, usage)
        return self._price(message.model, usage) if cost is None and message.model else cost

    def _price(self, model: str, usage: Usage) -> float | None:
        return self._prices.cost(model, usage, provider="anthropic")


def _read(
    message: "anthropic.types.Message", schema: dict[str, Any], cost: float | None
) -> Reply | Score:
    import jsonschema

    if message.stop_reason != "end_turn":
        cause = "refusal" if message.stop_reason == "refusal" else "cut_reply"
        reason = f"the judge stopped with {message.stop_reason}"
        if message.stop_reason == "max_tokens":
            reason += "; raise judge.max_tokens"
        return Score.error(reason, cause=cause, cost_usd=cost)
    # The whole text must be the verdict. An object found inside it could be a quotation.
    text = "".join(block.text for block in message.content or () if block.type == "text")
    try:
        verdict = orjson.loads(text)
        jsonschema.Draft202012Validator(schema).validate(verdict)
    except orjson.JSONDecodeError:
        fault = "is not JSON"
    except jsonschema.ValidationError as error:
        fault = f"does not fit the schema: {error.message[:200]}"
    else:
        return Reply(verdict, cost)
    return Score.error(f"the judge's reply {fault}", cause="malformed", cost_usd=cost)
