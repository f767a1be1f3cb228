"""Decorators and client wrappers that make an agent emit OpenTelemetry spans."""

from goldspan.annotations import feedback, record, record_usage
from goldspan.calls.intercept import SideEffectError
from goldspan.clients.wrapping import wrap
from goldspan.decorators import agent, llm, retriever, step, tool
from goldspan.export.sender import DeliveryLimits
from goldspan.scope import carry, from_headers, run_id, session, trace_id
from goldspan.setup import init
from goldspan.shutdown import flush

__all__ = [
    "DeliveryLimits",
    "SideEffectError",
    "agent",
    "carry",
    "feedback",
    "flush",
    "from_headers",
    "init",
    "llm",
    "record",
    "record_usage",
    "retriever",
    "run_id",
    "session",
    "step",
    "tool",
    "trace_id",
    "wrap",
]
