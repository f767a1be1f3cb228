"""`wrap`: traces an Anthropic or OpenAI client.

Every helper of these clients (`create`, `stream`, `parse`, `beta`, raw responses, tool runners)
ends in the client's `request` method, so that is the one thing that we replace.
"""

import copy
import functools
import inspect
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, TypeVar

from opentelemetry import trace

from goldspan import private_apis
from goldspan.calls.active_call import is_idle
from goldspan.calls.intercept import Answer, apply_interceptor, intercept_unrecorded
from goldspan.clients.aws_event_stream import to_frame
from goldspan.clients.model_call import ClientCall
from goldspan.clients.protocols import PROTOCOLS
from goldspan.messages import Json
from goldspan.scope import state
from goldspan.settings import log

Client = TypeVar("Client")
_HOSTS = {"Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai", "Azure": "azure.ai.openai"}


def wrap(client: Client) -> Client:
    """Traces the model calls of this client, and of its copies. Gives back the same client."""
    libraries = {base.__module__.partition(".")[0] for base in type(client).__mro__}
    library = min(libraries & {"anthropic", "openai"}, default=None)
    if library is None or not hasattr(client, "request"):
        log.warning(
            "goldspan.wrap cannot trace a %s: it supports Anthropic and OpenAI clients. "
            "Use @goldspan.llm for other models.",
            type(client).__name__,
        )
    elif not hasattr(client.request, "goldspan"):
        _patch(client, library)
    return client


def _patch(client: Any, library: str) -> None:
    hosts = (host for name, host in _HOSTS.items() if name in type(client).__name__)
    provider = next(hosts, library)
    asynchronous = inspect.iscoroutinefunction(client.request)
    traced = (_trace_async if asynchronous else _trace)(client, client.request, provider)
    traced.goldspan = True  # type: ignore[attr-defined]
    client.request = traced
    make_copy = client.copy
    client.copy = client.with_options = functools.wraps(make_copy)(
        lambda *args, **kwargs: wrap(make_copy(*args, **kwargs))
    )
    if tracer := private_apis.client_tracer(client):
        private_apis.set_client_tracer(client, _NoDuplicateTracer(tracer))


class _NoDuplicateTracer:
    """The Anthropic client's tracer, but it makes no span for a call that we already record."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(self, name: str, *args: Any, **kwargs: Any) -> trace.Span:
        call = state.get()[1]
        if call and call.site.function is None and call.span is trace.get_current_span():
            # With our span's ids, so that the request still gets its traceparent header.
            return trace.NonRecordingSpan(call.span.get_span_context())
        return self._tracer.start_span(name, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer, name)


def _begin(provider: str, options: Any, stream: str | None) -> tuple[ClientCall, Json, Any] | None:
    """For a model call: its recording, its body, and options that show us the parsed response."""
    if is_idle():
        return None
    path = str(options.url).partition("?")[0]
    protocol = PROTOCOLS.get(path) if options.method.lower() == "post" else None
    if not protocol or not isinstance(options.json_data, Mapping):
        intercept_unrecorded(f"{provider} {path}")
        return None
    body = {
        key: value
        for key, value in {**options.json_data, **(options.extra_json or {})}.items()
        if type(value).__name__ not in ("Omit", "NotGiven")
    }
    call = ClientCall(protocol, provider, body, stream)
    if not stream:
        parse = options.post_parser

        def post_parser(parsed: Any) -> Any:
            call.set_response(parsed)
            return parse(parsed) if callable(parse) else parsed

        options = copy.copy(options)
        options.post_parser = post_parser
    return call, body, options


def _trace(client: Any, request: Callable[..., Any], provider: str) -> Callable[..., Any]:
    @functools.wraps(request)
    def traced(cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        stream = bool(kwargs.get("stream"))
        if not (begun := _begin(provider, options, "sync" if stream else None)):
            return request(cast_to, options, *args, **kwargs)
        call, body, options = begun
        try:
            with call.active.position:
                if answer := apply_interceptor(call.active, body, stream):
                    result = _give(client, answer, cast_to, options, kwargs, _chunks)
                else:
                    result = request(cast_to, options, *args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        call.returned(result)
        return result

    return traced


def _trace_async(client: Any, request: Callable[..., Any], provider: str) -> Callable[..., Any]:
    @functools.wraps(request)
    async def traced(cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        stream = bool(kwargs.get("stream"))
        if not (begun := _begin(provider, options, "async" if stream else None)):
            return await request(cast_to, options, *args, **kwargs)
        call, body, options = begun
        try:
            with call.active.position:
                if answer := apply_interceptor(call.active, body, stream):
                    result = await _give(client, answer, cast_to, options, kwargs, _chunks_async)
                else:
                    result = await request(cast_to, options, *args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        call.returned(result)
        return result

    return traced


def _give(
    client: Any,
    answer: Answer,
    cast_to: Any,
    options: Any,
    kwargs: Json,
    chunks: Callable[[Answer, bool], Any],
) -> Any:
    """Has the client read an answer as if it came over HTTP, so that it builds its own types."""
    if answer.error and answer.items is None and answer.status < 400:
        raise answer.error
    http = sys.modules[type(client.base_url).__module__.partition(".")[0]]
    cast_to = private_apis.response_type(client, cast_to, options)
    headers = {k: v for k, v in (options.headers or {}).items() if isinstance(v, str)}
    request = http.Request("POST", client.base_url.join(options.url), headers=headers)
    if answer.items is None:
        response = http.Response(answer.status, json=answer.value, request=request)
    else:
        framed = private_apis.expects_aws_event_stream(client, options)
        media_type = "application/vnd.amazon.eventstream" if framed else "text/event-stream"
        kind = {"content-type": media_type}
        response = http.Response(200, headers=kind, content=chunks(answer, framed), request=request)
    stream, stream_class = bool(kwargs.get("stream")), kwargs.get("stream_cls")
    return private_apis.parse_response(client, response, cast_to, options, stream, stream_class)


def _chunks(answer: Answer, framed: bool) -> Iterator[bytes]:
    event: Json = {}
    for event in answer.items or ():
        name = f"event: {event['type']}\n" if "type" in event else ""
        yield to_frame(event) if framed else f"{name}data: {json.dumps(event)}\n\n".encode()
    if answer.error:
        raise answer.error
    if "choices" in event:
        yield b"data: [DONE]\n\n"


async def _chunks_async(answer: Answer, framed: bool) -> AsyncIterator[bytes]:
    for chunk in _chunks(answer, framed):
        yield chunk
