"""What is known about one traced call, as plain data that other modules fill in and read."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opentelemetry import trace

NO_RESULT: Any = object()  # The call returned nothing yet, as opposed to returning None.


class CallSite(NamedTuple):
    """What all calls of one function, or of one model, have in common."""

    kind: str
    name: str
    span_name: str
    metadata: Mapping[str, Any]
    function: Callable[..., Any] | None = None
    input: Callable[[Mapping[str, Any]], Any] | None = None
    output: Callable[[Any], Any] | None = None
    failed: Callable[[Any], object] | None = None
    not_errors: tuple[type[BaseException], ...] = ()
    side_effects: bool = False


class CallData:
    site: CallSite
    parent: "CallData | None"
    metadata: dict[str, Any]  # Span attributes that are not content.
    labels: dict[str, tuple[int, Any]]  # What `record` set, with the depth of the agent that did.

    # Snapshots, which keep these defaults where there is nothing to record.
    arguments: Any = None
    input: Any = None
    result: Any = NO_RESULT
    output: Any = None
    reply: Any = None  # A model's answer, as a list of messages.
    message: Any = None
    exception_fields: Any = None
    stack: str | None = None

    span: trace.Span = trace.INVALID_SPAN
    error_type: str | None = None
    control_flow_id: int | None = None  # The id of an exception that an inner call found no error.

    def outermost_agent(self) -> "CallData | None":
        """The agent call that is the root of this call's run, which may be this call itself."""
        trace_id, found = self.span.get_span_context().trace_id, None
        call: CallData | None = self
        while call and call.span.get_span_context().trace_id == trace_id:
            found = call if call.site.kind == "agent" else found
            call = call.parent
        return found
