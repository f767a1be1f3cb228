"""A live HTTP endpoint as the agent."""

import functools
import json
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import httpx2

from goldspan import attributes, origin
from goldspan_replay.config import EvalConfig
from goldspan_replay.results.gate import GateCheck
from goldspan_replay.targets import request
from goldspan_replay.targets.events import read_events
from goldspan_replay.targets.reply import ORIGIN, Conversation, Reply, at, read_data
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError, Run
from goldspan_traces.prices import Prices
from goldspan_user_code import deadline

MAX_REPLY_BYTES = 16 << 20
_HEALTHY = ("ok", "healthy", "up", "pass", "ready", "true")
_REFUSALS = (400, 413, 422)  # A 401, 404 or 429 says nothing of the input.
_tls = functools.cache(httpx2.create_ssl_context)  # Slow to make, and each turn has its own client.


class ReplyError(Exception):
    """The endpoint gave no answer. The message is "Kind: details"."""


class EndpointTarget:
    def __init__(self, url: str, config: EvalConfig) -> None:
        try:
            self._url = httpx2.URL(url)
            self._headers = httpx2.Headers(request.expand_headers(config.target.headers))
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise InputError(f"The agent's URL or headers are not valid: {error}") from error
        if not self._url.host:
            raise InputError(f"{url!r} names no host. Give one, as in http://127.0.0.1:8000/chat")
        # Credentials and query strings stay out of reports.
        self.name = f"{self._url.scheme}://{self._url.netloc.decode()}{self._url.path}"
        self._config, self._target = config, config.target
        self._prices = Prices(config.prices)
        _tls()  # Now, or it would count as the latency of the first case.

    def ask(self, turn: Case, conversation: Conversation) -> Reply:
        timeout, started = self._config.eval.timeout, time.perf_counter()
        run = Run(
            trace_id=secrets.token_hex(16), start_ns=time.time_ns(), origin=ORIGIN, input=turn.input
        )
        reply = Reply(run, shows_tools=False, shows_models=False)
        try:
            reply = deadline.call(lambda: self._exchange(reply, turn, conversation), timeout)
        except (deadline.DeadlineError, httpx2.TimeoutException):
            reply = replace(reply, error=f"timeout: no answer within {timeout:g} s")
        except ReplyError as error:
            reply = replace(reply, error=str(error))
        except (httpx2.HTTPError, OSError, ValueError, RecursionError) as error:
            reply = replace(reply, error=f"{type(error).__name__}: {error}")
        latency_ms = (time.perf_counter() - started) * 1000
        return replace(
            reply, run=replace(reply.run, latency_ms=latency_ms, error=bool(reply.error))
        )

    def preflight(self) -> list[GateCheck]:
        """Checks the endpoint's health, and then that it refuses empty and oversized input."""
        if not (health := self._health()).passed:
            return [health]
        checks = [health]
        for name, text in (("empty", ""), ("oversized", "x" * self._target.oversized)):
            case = Case(input=text, id=f"preflight-{name}")
            error = self.ask(case, Conversation(case)).error or "it was answered"
            refused = error.startswith(tuple(f"HTTP {status}" for status in _REFUSALS))
            # A server may hang up on a large body without reading it.
            if text and error.startswith(("ReadError", "WriteError")):
                refused = self._health().passed
            checks.append(GateCheck(f"preflight: {name} input is refused", refused, error))
        return checks

    def _health(self) -> GateCheck:
        name = "preflight: health"
        try:
            with self._client({}) as client:
                url = self._url.join(self._target.health)
                response = deadline.call(lambda: client.get(url), self._config.eval.timeout)
        except (httpx2.HTTPError, httpx2.InvalidURL, deadline.DeadlineError) as error:
            return GateCheck(name, False, f"{type(error).__name__}: {error}")
        status = at(_parse(response.text), "status")
        healthy = response.is_success and (status is None or str(status).lower() in _HEALTHY)
        return GateCheck(name, healthy, f"HTTP {response.status_code}: {response.text[:100]}")

    def _client(self, cookies: dict[str, str]) -> httpx2.Client:
        settings, headers = self._config.eval, self._headers.copy()
        allowed = str(settings.allow_side_effects).lower()
        entries = origin.baggage_for(ORIGIN) | {attributes.ALLOW_SIDE_EFFECTS: allowed}
        marks = ",".join(f"{name}={value}" for name, value in entries.items())
        headers["baggage"] = ",".join(filter(None, [headers.get("baggage"), marks]))
        return httpx2.Client(
            headers=headers, cookies=cookies, timeout=settings.timeout, verify=_tls()
        )

    def _exchange(self, reply: Reply, turn: Case, conversation: Conversation) -> Reply:
        started = time.monotonic()
        headers = {"traceparent": f"00-{reply.run.trace_id}-{secrets.token_hex(8)}-01"}
        content = request.content(self._target, turn, conversation)
        with (
            self._client(conversation.cookies) as client,
            client.stream("POST", self._url, headers=headers, **content) as response,
        ):
            conversation.cookies.update({c.name: c.value or "" for c in response.cookies.jar})
            chunks = _bounded(response.iter_text(), started + self._config.eval.timeout)
            if not response.is_success:
                body = response.headers.get("location") or next(chunks, "")
                raise ReplyError(f"HTTP {response.status_code}: {body[:200]}")
            kind, config = response.headers.get("content-type", "").lower(), self._target
            if kind.startswith("text/event-stream"):
                stream = read_events(chunks, config)
                if stream.error:
                    raise ReplyError(f"stream error: {stream.error[:200]}")
                data, reply = (
                    stream.fields,
                    replace(reply, run=replace(reply.run, output=stream.text)),
                )
                if stream.first_text_at:
                    waited = (stream.first_text_at - started) * 1000
                    reply = replace(reply, numbers={"first_token_ms": waited})
                    config = config.model_copy(
                        update={"paths": config.paths.model_copy(update={"answer": None})}
                    )
            else:
                text = "".join(chunks)
                data = json.loads(text) if "json" in kind else _parse(text)
        return read_data(reply, data, turn, config, self._prices)


def _parse(text: str) -> Any:
    """The object in a body that is not labelled as JSON, or else its text."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else text
    except ValueError:
        return text


def _bounded(chunks: Iterable[str], end: float) -> Iterator[str]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise ReplyError(f"reply too large: over {MAX_REPLY_BYTES >> 20} MiB")
        if time.monotonic() > end:
            raise deadline.DeadlineError
        yield chunk
