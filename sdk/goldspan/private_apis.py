"""Every use of a private part of Python, OpenTelemetry, or the Anthropic and OpenAI clients.

No public call does these things. When a new release of one of those libraries breaks goldspan,
look here first. tests/sdk/test_private_apis.py checks each name against the installed releases.
"""

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider


def hidden_signal_handler(handler: Callable[..., None]) -> object:
    """A handler that the `signal` module reports as SIG_DFL, as it does any integer that equals 0.

    An application that looks at the previous handler, or chains to it, then acts as it would
    without goldspan.
    """
    return type("DefaultAction", (int,), {"__call__": staticmethod(handler)})(0)


def signal_handler(number: int) -> object:
    """As `signal.getsignal`, but it sees a hidden handler."""
    return _signal.getsignal(number)


def set_signal_handler(number: int, handler: object) -> bool:
    """As `signal.signal`, but it takes a hidden handler. False outside the main thread."""
    try:
        _signal.signal(number, handler)
    except ValueError:
        return False
    return True


def post_once(exporter: Any, body: bytes) -> Any:
    """Posts with an OTLP exporter's settings. Its `export` does not say why a request failed."""
    client = exporter._client
    return client._submit(client._compress(body), client._timeout)


def set_replaceable_global_provider(provider: TracerProvider) -> None:
    """`set_tracer_provider` works only once in a process, and that call is the application's."""
    trace._TRACER_PROVIDER = provider


def is_disabled(provider: TracerProvider) -> bool:
    """Whether the provider was made with OTEL_SDK_DISABLED set."""
    return provider._disabled


def enable(provider: TracerProvider) -> None:
    provider._disabled = False


def existing_tracers(provider: TracerProvider) -> list[Any]:
    return list(getattr(provider, "_tracers", {}).values())


def suppress_instrumentation() -> None:
    """Stops instrumented HTTP libraries from tracing the requests of this thread."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))


def client_tracer(client: Any) -> trace.Tracer | None:
    """The tracer with which an Anthropic client makes spans of its own."""
    return getattr(client, "_tracer", None)


def set_client_tracer(client: Any, tracer: object) -> None:
    client._lazy_tracer = tracer


def expects_aws_event_stream(client: Any, options: Any) -> bool:
    """Whether the client reads this request's stream as Bedrock's frames, and not as SSE."""
    if "Bedrock" not in type(client).__name__:
        return False
    return type(client._make_sse_decoder(options)).__name__ == "AWSEventStreamDecoder"


def parse_response(
    client: Any, response: Any, cast_to: Any, options: Any, stream: bool, stream_class: Any
) -> Any:
    """Has a client turn an HTTP response into its own types, or raise its own error for it."""
    if response.status_code >= 400:
        raise client._make_status_error_from_response(response)
    return client._process_response(
        cast_to=cast_to, options=options, response=response, stream=stream, stream_cls=stream_class
    )


def response_type(client: Any, cast_to: Any, options: Any) -> Any:
    """The type to parse into. A raw-response helper passes it in a header, which this removes."""
    return client._maybe_override_cast_to(cast_to, options)
