"""Records one call of a wrapped client, by watching its response go by unchanged."""

import json
import time
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from goldspan import attributes
from goldspan.calls.active_call import Recording, Site
from goldspan.clients.protocols import PROTOCOLS, Protocol
from goldspan.messages import Json
from goldspan.settings import log
from goldspan.values import valid

_SETTINGS = {
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
}


@contextmanager
def _quietly() -> Iterator[None]:
    """A response of a shape that we do not know is the caller's business, not a reason to fail."""
    try:
        yield
    except Exception:
        log.debug("goldspan could not read a model's response", exc_info=True)


class ModelCall:
    def __init__(self, protocol: Protocol, provider: str, body: Json, stream: str | None) -> None:
        """`stream` is "sync" or "async" for a call that streams."""
        model = valid(str(body.get("model", "")))
        facts: Json = {
            attributes.KIND: "llm",
            attributes.NAME: protocol.name,
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
        }
        for key, name in _SETTINGS.items():
            if isinstance(body.get(key), int | float):
                facts[f"gen_ai.request.{name}"] = body[key]
        if stream:
            facts["gen_ai.request.stream"] = True
        site = Site(kind="llm", name=protocol.name, span_name=f"chat {model}", facts=facts)
        self.recording = Recording(site, body)
        self._protocol, self._stream = protocol, stream
        self._started = time.perf_counter()
        self._response: Json | None = None
        self._unread = bytearray()
        self._events: list[Json] = []
        self._watching = self._reading = self._complete = self._ended = False

    def saw(self, model: Any) -> None:
        """Takes the client's parsed response, before a `parse` helper can reject it."""
        with _quietly():
            if hasattr(model, "to_dict"):
                self._response = model.to_dict(mode="json", warnings=False)

    def returned(self, result: Any) -> None:
        """Ends the call, unless its body has yet to be read."""
        with _quietly():
            if self._response is None:
                http = getattr(result, "http_response", None) or getattr(result, "response", None)
                if http is None:
                    self.saw(result)
                elif http.is_closed and not self._stream:
                    self._response = http.json()
                else:
                    self._watch(http)
                    return
        self.end()

    def _watch(self, http: Any) -> None:
        """Every way to read or drop a stream ends in these four methods of the HTTP response."""
        read, read_async, close, close_async = (
            http.iter_bytes,
            http.aiter_bytes,
            http.close,
            http.aclose,
        )

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            with self._body():
                for chunk in read(*args, **kwargs):
                    with self._handing_over(chunk):
                        yield chunk

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            with self._body():
                async for chunk in read_async(*args, **kwargs):
                    with self._handing_over(chunk):
                        yield chunk

        def closed() -> None:
            if not self._reading:  # A read closes the response before it gives its last bytes.
                self.end()

        async def aclose() -> None:
            closed()
            await close_async()

        def sync_close() -> None:
            closed()
            close()

        self._watching = True
        vars(http).update(
            iter_bytes=iter_bytes, aiter_bytes=aiter_bytes, close=sync_close, aclose=aclose
        )
        weakref.finalize(http, self.end)

    @contextmanager
    def _body(self) -> Iterator[None]:
        self._reading = True
        try:
            yield
        except BaseException as error:
            self.end(None if isinstance(error, GeneratorExit) else error)
            raise
        self._complete = True
        self.end()

    @contextmanager
    def _handing_over(self, chunk: bytes) -> Iterator[None]:
        self._unread += chunk
        if self._stream and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read_line(line)
        self._reading = False
        yield
        self._reading = True

    def _read_line(self, line: bytearray) -> None:
        if not line.startswith(b"data:") or bytes(line[5:]).strip() in (b"", b"[DONE]"):
            return
        with _quietly():
            event = json.loads(line[5:])
            if event.get("type") == "ping":
                return
            self._complete |= self._protocol.is_last(event)
            piece = self._protocol.piece(event)
            if piece or (self._complete and not self._events):
                waited = time.perf_counter() - self._started
                self.recording.facts.setdefault(attributes.TIME_TO_FIRST_TOKEN, waited)
            # Pieces of one text become one event: the envelopes would be most of the recording.
            last = self._protocol.piece(self._events[-1]) if piece and self._events else None
            if piece and last and piece[0] == last[0]:
                last[1][last[2]] += piece[1][piece[2]]
            else:
                self._events.append(event)

    def end(self, error: BaseException | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        recording = self.recording
        with _quietly():
            if self._watching and self._stream:
                self._read_line(self._unread)
                self._describe_stream()
            elif self._watching and self._complete:
                self._describe(json.loads(self._unread))
            elif self._response is not None:
                self._describe(self._response)
            elif isinstance(status := getattr(error, "status_code", None), int):
                recording.facts[attributes.HTTP_STATUS] = status
                with suppress(ValueError):
                    recording.returned(error.response.json())  # type: ignore[union-attr]
        if self._watching and not (self._complete or error or recording.error_type):
            recording.facts[attributes.CANCELLED] = True
        recording.end(error)

    def _describe_stream(self) -> None:
        self.recording.facts[attributes.STREAM] = self._stream
        for event in self._events:
            if event.get("error") or event.get("type") == "error":
                self._failed(event.get("error") or event)
        self._describe(self._protocol.assemble(self._events), recorded=self._events)

    def _describe(self, response: Json, recorded: Any = None) -> None:
        self.recording.returned(response if recorded is None else recorded)
        if response.get("error"):
            self._failed(response["error"])
        _note(self.recording, self._protocol, response)

    def _failed(self, error: Any) -> None:
        """An error that arrived under status 200."""
        details = error if isinstance(error, dict) else {"message": error}
        self.recording.error_type = valid(
            str(details.get("code") or details.get("type") or "error")
        )
        self.recording.message = self.recording.snapshot(str(details.get("message", "")))


def read_response(recording: Recording, result: Any) -> None:
    """Takes usage and reply from what a `@goldspan.llm` function returned, if it is a response."""
    with _quietly():
        if type(result).__module__.startswith(("anthropic.", "openai.")):
            result = result.to_dict(mode="json", warnings=False)
        if type(result) is dict and result.get("usage"):
            for protocol in PROTOCOLS.values():
                if isinstance(result.get(protocol.reply_key), list):
                    _note(recording, protocol, result)


def _note(recording: Recording, protocol: Protocol, response: Json) -> None:
    facts = recording.facts
    facts |= protocol.usage(response)
    for key in ("id", "model"):
        if response.get(key):
            facts[f"gen_ai.response.{key}"] = valid(str(response[key]))
    reply = protocol.reply(response)
    if reasons := tuple(each["finish_reason"] for each in reply if each["finish_reason"]):
        facts["gen_ai.response.finish_reasons"] = reasons
    recording.reply = recording.snapshot([each for each in reply if each["parts"]])
