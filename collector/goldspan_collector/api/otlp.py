"""OTLP over HTTP. Replies and errors are OTLP's own messages, in the encoding of the request."""

import logging
import zlib

from fastapi import APIRouter, Request, Response
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from goldspan_collector.ingest import MAX_BODY_BYTES, RETRY_AFTER_SECONDS, Ingest, Kind
from goldspan_collector.store import StoreError
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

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


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def router(ingest: Ingest) -> APIRouter:
    async def export(request: Request) -> Response:
        def receive(body: bytes) -> Message:
            body = _decompress(body, request.headers.get("content-encoding", ""))
            return ingest.receive(body, PATHS[request.scope["route"].path], json=is_json)

        is_json = _media_type(request) == _JSON
        try:
            if not is_json and _media_type(request) != _PROTOBUF:
                raise _RefusedError(415, f"the content type must be {_PROTOBUF} or {_JSON}")
            return _reply(request, 200, await run_in_threadpool(receive, await _read(request)))
        except _RefusedError as error:
            return refusal(request, error.status, str(error))
        except InputError as error:
            return refusal(request, 400, str(error))
        except StoreError as error:
            logger.warning("Asked a sender to try again, since the store failed: %s", error)
            return refusal(request, 503, "the store is unavailable; send it again")

    routes = APIRouter(tags=["OTLP"])
    for path in PATHS:
        routes.post(path)(export)
    return routes


def refusal(request: Request, status: int, message: str) -> Response:
    request.app.state.collector.ingest.count_refusal(_REASONS[status])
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


def _too_large() -> _RefusedError:
    return _RefusedError(413, f"a request holds at most {MAX_BODY_BYTES >> 20} MiB, uncompressed")


async def _read(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large()
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise _too_large()
    except ClientDisconnect as error:
        raise InputError("the connection closed before the body's end") from error
    return b"".join(chunks)


def _decompress(body: bytes, encoding: str) -> bytes:
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise _RefusedError(415, "the content encoding must be gzip, deflate or none")
    parts, room = [], MAX_BODY_BYTES
    for _ in range(64):  # A gzip body may be several streams, one after the other.
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes a gzip or a zlib header.
        try:
            parts.append(stream.decompress(body, room + 1))
        except zlib.error as error:
            raise InputError(f"the body is not valid {encoding}: {error}") from error
        room -= len(parts[-1])
        if room < 0:
            raise _too_large()
        if not stream.eof:
            raise InputError(f"the {encoding} body is cut short")
        if not (body := stream.unused_data):
            return b"".join(parts)
    raise InputError(f"the {encoding} body has too many streams")
