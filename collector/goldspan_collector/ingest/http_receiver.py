"""OTLP over HTTP. Replies and errors are OTLP's own messages, in the encoding of the request."""

import asyncio
import io
import zlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect

from goldspan_collector.ingest import backpressure
from goldspan_collector.ingest.ingest import MAX_BODY_BYTES, RETRY_AFTER_SECONDS, Ingest
from goldspan_collector.store import StoreError
from goldspan_traces import InputError
from goldspan_traces.otlp.codec import Kind

PATHS: dict[str, Kind] = {
    "/v1/traces": "traces",
    "/v1/logs": "logs",
    "/api/public/otel/v1/traces": "traces",  # Where Langfuse's SDK posts.
}
_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_REASONS = {
    400: "undecodable",
    401: "unauthorized",
    403: "foreign_host",
    413: "too_large",
    415: "unsupported_type",
    503: "unavailable",
}
_CODES = {401: code_pb2.UNAUTHENTICATED, 403: code_pb2.PERMISSION_DENIED, 503: code_pb2.UNAVAILABLE}
_STEP_BYTES = 2**18  # Of one step of inflating.


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _PlainRoute(APIRoute):
    """Hands the request straight to the endpoint. Resolving parameters would slow each export."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def router(ingest: Ingest) -> APIRouter:
    # Threads of their own: requests that wait for a slow store must leave the API its threads.
    threads = anyio.CapacityLimiter(ingest.backpressure.limits.requests_in_flight)

    async def accept(request: Request) -> Message:
        def receive() -> Message:
            plain = body if encoding is None else _inflate(body, encoding, reserve)
            kind = PATHS[request.scope["route"].path]
            return ingest.receive(plain, kind, json=_media_type(request) == _JSON)

        if _media_type(request) not in (_JSON, _PROTOBUF):
            raise _RefusedError(415, f"The content type must be {_PROTOBUF} or {_JSON}.")
        encoding = _encoding(request)
        announced = int(request.headers.get("content-length", 0))
        _check_size(announced)
        with ingest.backpressure.admit(announced) as reserve:
            async with asyncio.timeout(ingest.backpressure.limits.read_seconds):
                body = await _read(request, reserve)
            return await anyio.to_thread.run_sync(receive, abandon_on_cancel=True, limiter=threads)

    async def export(request: Request) -> Response:
        try:
            return _reply(request, 200, await accept(request))
        except _RefusedError as error:
            return refusal(request, error.status, str(error))
        except InputError as error:
            return refusal(request, 400, str(error))
        except StoreError:
            return refusal(request, 503, "the store is unavailable; send it again")
        except backpressure.OverloadedError as error:
            return refusal(request, 503, str(error), reason="overloaded")
        except TimeoutError:
            response = refusal(request, 503, backpressure.TOO_SLOW, reason="too_slow")
            response.headers["Connection"] = "close"
            return response
        except asyncio.CancelledError:  # The server's own answer, 500, would lose the batch.
            return refusal(request, 503, "the collector is stopping; send it again")

    routes = APIRouter(tags=["OTLP"], route_class=_PlainRoute)
    for path in PATHS:
        routes.post(path)(export)
    return routes


def refusal(request: Request, status: int, message: str, reason: str | None = None) -> Response:
    request.app.state.collector.ingest.count_refusal(reason or _REASONS[status])
    code = _CODES.get(status, code_pb2.INVALID_ARGUMENT)
    response = _reply(request, status, Status(code=code, message=message))
    if status == 503:
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return response


def _reply(request: Request, status: int, message: Message) -> Response:
    if _media_type(request) == _PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=_PROTOBUF)
    return Response(json_format.MessageToJson(message, indent=None), status, media_type=_JSON)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _encoding(request: Request) -> str | None:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return None
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise _RefusedError(415, "The content encoding must be gzip, deflate or none.")
    return encoding


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"a request holds at most {MAX_BODY_BYTES >> 20} MiB, uncompressed"
        raise _RefusedError(413, limit)


async def _read(request: Request, reserve: Callable[[int], None]) -> bytes:
    with io.BytesIO() as body:
        try:
            async for chunk in request.stream():
                _append(body, chunk, reserve)
        except ClientDisconnect as error:
            raise InputError("The connection closed before the body's end.") from error
        return body.getvalue()


def _inflate(packed: bytes, encoding: str, reserve: Callable[[int], None]) -> bytes:
    with io.BytesIO() as body:
        try:
            for chunk in _inflated_chunks(packed):
                _append(body, chunk, reserve)
        except zlib.error as error:
            raise InputError(f"The body is not valid {encoding}: {error}") from error
        return body.getvalue()


def _append(body: io.BytesIO, chunk: bytes, reserve: Callable[[int], None]) -> None:
    _check_size(body.tell() + len(chunk))
    reserve(len(chunk))
    body.write(chunk)


def _inflated_chunks(packed: bytes) -> Iterator[bytes]:
    source, rest = io.BytesIO(packed), b""
    for _ in range(64):  # A gzip body may be several streams, one after the other.
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes a gzip or a zlib header.
        while not stream.eof:
            given = rest or source.read(_STEP_BYTES)
            chunk = stream.decompress(given, _STEP_BYTES)
            if not (given or chunk or stream.eof):
                raise zlib.error("it is cut short")
            rest = stream.unconsumed_tail
            yield chunk
        if not (rest := stream.unused_data or source.read(_STEP_BYTES)):
            return
    raise zlib.error("it has too many streams")
