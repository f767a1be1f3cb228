"""Records one call of a wrapped client, by watching its response go by unchanged."""

import json
import time
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from goldspan import attributes
from goldspan.call_data import CallSite
from goldspan.calls.active_call import ActiveCall
from goldspan.clients.aws_event_stream import FrameReader
from goldspan.clients.protocols import PROTOCOLS, ModelApi
from goldspan.messages import Json
from goldspan.settings import log
from goldspan.values import valid_unicode

_SETTINGS = {
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
}


@contextmanager
def _log_errors() -> Iterator[None]:
    """A response of a shape that we do not know is the caller's business, not a reason to fail."""
    try:
        yield
    except Exception:
        log.debug("goldspan could not read a model's response", exc_info=True)


class ClientCall:
    def __init__(self, protocol: ModelApi, provider: str, body: Json, stream: str | None) -> None:
        """`stream` is "sync" or "async" for a call that streams."""
        model = valid_unicode(str(body.get("model", "")))
        metadata: Json = {
            attributes.KIND: "llm",
            attributes.NAME: protocol.name,
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
        }
        for key, name in _SETTINGS.items():
            if isinstance(body.get(key), int | float):
                metadata[f"gen_ai.request.{name}"] = body[key]
        if stream:
            metadata["gen_ai.request.stream"] = True
        site = CallSite(
            kind="llm", name=protocol.name, span_name=f"chat {model}", metadata=metadata
        )
        self.active = ActiveCall(site, body)
        self._protocol, self._stream = protocol, stream
        self._started = time.perf_counter()
        self._response: Json | None = None
        self._unread = bytearray()
        self._frames: FrameReader | None = None
        self._events: list[Json] = []
        self._watching = self._reading = self._complete = self._ended = False

    def set_response(self, model: Any) -> None:
        """Takes the client's parsed response, before a `parse` helper can reject it."""
        with _log_errors():
            if hasattr(model, "to_dict"):
                self._response = model.to_dict(mode="json", warnings=False)

    def returned(self, result: Any) -> None:
        """Ends the call, unless its body has yet to be read."""
        with _log_errors():
            if self._response is None:
                http = getattr(result, "http_response", None) or getattr(result, "response", None)
                if http is None:
                    self.set_response(result)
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
                    with self._passing_chunk(chunk):
                        yield chunk

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            with self._body():
                async for chunk in read_async(*args, **kwargs):
                    with self._passing_chunk(chunk):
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
    def _passing_chunk(self, chunk: bytes) -> Iterator[None]:
        with _log_errors():
            self._read_chunk(chunk)
        self._reading = False
        yield
        self._reading = True

    def _read_chunk(self, chunk: bytes) -> None:
        at_start = not (self._frames or self._unread or self._events)
        if self._stream and at_start and chunk.startswith(b"\0"):  # A frame's length, not text.
            self._frames = FrameReader()
        if self._frames:
            for data in self._frames.read(chunk):
                self._read_event(data)
            return
        self._unread += chunk
        if self._stream and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read_line(line)

    def _read_line(self, line: bytearray) -> None:
        if line.startswith(b"data:") and bytes(line[5:]).strip() not in (b"", b"[DONE]"):
            self._read_event(line[5:])

    def _read_event(self, data: bytes | bytearray) -> None:
        with _log_errors():
            event = json.loads(data)
            if event.get("type") == "ping":
                return
            self._complete |= self._protocol.is_last(event)
            text_delta = self._protocol.text_delta(event)
            if text_delta or (self._complete and not self._events):
                waited = time.perf_counter() - self._started
                self.active.metadata.setdefault(attributes.TIME_TO_FIRST_TOKEN, waited)
            # Pieces of one text become one event: the envelopes would be most of the recording.
            last = (
                self._protocol.text_delta(self._events[-1]) if text_delta and self._events else None
            )
            if text_delta and last and text_delta[0] == last[0]:
                last[1][last[2]] += text_delta[1][text_delta[2]]
            else:
                self._events.append(event)

    def end(self, error: BaseException | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        active = self.active
        with _log_errors():
            if self._watching and self._stream:
                self._read_line(self._unread)
                self._describe_stream()
            elif self._watching and self._complete:
                self._describe(json.loads(self._unread))
            elif self._response is not None:
                self._describe(self._response)
            elif isinstance(status := getattr(error, "status_code", None), int):
                active.metadata[attributes.HTTP_STATUS] = status
                with suppress(ValueError):
                    active.returned(error.response.json())  # type: ignore[union-attr]
        if self._watching and not (self._complete or error or active.error_type):
            active.metadata[attributes.CANCELLED] = True
        active.end(error)

    def _describe_stream(self) -> None:
        self.active.metadata[attributes.STREAM] = self._stream
        for event in self._events:
            if event.get("error") or event.get("type") == "error":
                self._failed(event.get("error") or event)
        self._describe(self._protocol.assemble(self._events), recorded=self._events)

    def _describe(self, response: Json, recorded: Any = None) -> None:
        self.active.returned(response if recorded is None else recorded)
        if response.get("error"):
            self._failed(response["error"])
        _record_response(self.active, self._protocol, response)

    def _failed(self, error: Any) -> None:
        """An error that arrived under status 200."""
        details = error if isinstance(error, dict) else {"message": error}
        self.active.error_type = valid_unicode(
            str(details.get("code") or details.get("type") or "error")
        )
        self.active.message = self.active.snapshot(str(details.get("message", "")))


def read_response(active: ActiveCall, result: Any) -> None:
    """Takes usage and reply from what a `@goldspan.llm` function returned, if it is a response."""
    with _log_errors():
        if type(result).__module__.startswith(("anthropic.", "openai.")):
            result = result.to_dict(mode="json", warnings=False)
        if type(result) is dict and result.get("usage"):
            for protocol in PROTOCOLS.values():
                if isinstance(result.get(protocol.reply_key), list):
                    _record_response(active, protocol, result)


def _record_response(active: ActiveCall, protocol: ModelApi, response: Json) -> None:
    metadata = active.metadata
    metadata |= protocol.usage(response)
    for key in ("id", "model"):
        if response.get(key):
            metadata[f"gen_ai.response.{key}"] = valid_unicode(str(response[key]))
    reply = protocol.reply(response)
    if reasons := tuple(each["finish_reason"] for each in reply if each["finish_reason"]):
        metadata["gen_ai.response.finish_reasons"] = reasons
    active.reply = active.snapshot([each for each in reply if each["parts"]])
