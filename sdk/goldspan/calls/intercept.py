"""The one point that every decorated call and every wrapped model call passes before it runs.

    def answer(call: Call) -> Answer | None:
        return Answer(value={"status": "shipped"}) if call.name == "find_order" else None

    with intercept(answer):
        agent("Where is order 7?")

An answered call is traced like a live one, and marked `goldspan.replayed`. Its span holds what an
`Answer` is made from: the result in `goldspan.result` (or, for a tool without that attribute, in
`gen_ai.tool.call.result`), which is a list of items if `goldspan.stream` is set; the exception in
`goldspan.exception.type` and `.message`; a refused model call's `http.response.status_code`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from opentelemetry import baggage

from goldspan import attributes
from goldspan.calls.active_call import ActiveCall
from goldspan.scope import state, within
from goldspan.values import Export


class Call(NamedTuple):
    kind: str  # agent, tool, retriever, llm or step
    name: str  # For a wrapped client: "anthropic.messages", "openai.chat" or "openai.responses".
    function: Callable[..., Any] | None  # Undecorated. None for a wrapped client.
    arguments: Mapping[str, Any]  # As passed, without the ignored ones; or a request's body.
    recorded: Mapping[str, Any]  # The same as JSON data: what the span will hold.
    redacted: Mapping[str, Any]  # `recorded` after the `redact` function given to `init`.
    stream: bool  # A generator function, or a model call that streams.
    side_effects: bool


class Answer(NamedTuple):
    """Stands in for a call: it returns `value`, or yields `items`; then `error` is raised, if any.

    For a wrapped client, `value` is the response's JSON and `items` are the stream's events, as
    recorded; the client builds its own types from them. With a `status` of 400 or more, `value` is
    the body of the refusal, and the client raises its own exception for it.
    """

    value: Any = None
    items: Iterable[Any] | None = None
    error: BaseException | None = None
    status: int = 200


# None lets the call run. What an interceptor raises is raised by the call, which does not run.
Interceptor = Callable[[Call], Answer | None]


class SideEffectError(RuntimeError):
    """A tool declared with `side_effects=True` was called by evaluation traffic."""


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Shows `interceptor` each call made inside, also in threads that it is carried to."""
    with within(state.get()[0]._replace(interceptor=interceptor)):
        yield


def intercept_unrecorded(name: str) -> None:
    """Lets an interceptor refuse a client's request that is never recorded, such as embeddings."""
    if interceptor := state.get()[0].interceptor:
        nothing: dict[str, Any] = {"arguments": {}, "recorded": {}, "redacted": {}}
        interceptor(
            Call(kind="llm", name=name, function=None, stream=False, side_effects=False, **nothing)
        )


def apply_interceptor(
    active: ActiveCall, arguments: Mapping[str, Any], stream: bool
) -> Answer | None:
    """Decides whether a call is answered, refused or (None) run."""
    scope, site = active.scope, active.site
    if scope.interceptor:
        call = Call(
            kind=site.kind,
            name=site.name,
            function=site.function,
            arguments=arguments,
            recorded=Export().of(active.arguments),
            redacted=Export(active.settings.redact).of(active.arguments),
            stream=stream,
            side_effects=site.side_effects,
        )
        answer: Answer | None = scope.interceptor(call)
        if answer:
            active.metadata[attributes.REPLAYED] = True
            return answer
    if site.side_effects:
        origin = scope.origin_in(active.otel_context)
        by_baggage = baggage.get_baggage(attributes.ALLOW_SIDE_EFFECTS, active.otel_context)
        allowed = scope.allow_side_effects or str(by_baggage).lower() == "true"
        if origin not in (None, "production") and not allowed:
            raise SideEffectError(
                f"The tool {site.name} has side effects, so {origin!r} traffic may not run it. "
                f"Allow side effects in the evaluation (baggage {attributes.ALLOW_SIDE_EFFECTS}"
                "=true), or answer the tool from a recording."
            )
    return None
