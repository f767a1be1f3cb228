"""The unit that is stored: one span or log record, as the bytes that OTLP gave it."""

from typing import Literal, NamedTuple

from goldspan_traces.otlp.shared_bytes import SharedBytes

Signal = Literal["span", "log", "feedback_span", "feedback_log"]

EVALUATION_EVENT = "gen_ai.evaluation.result"
SCORER_VERSION = "goldspan.scorer.version"  # On the evaluation events that goldspan itself sends.
MAX_TIME_NS = 2**63 - 1  # OTLP's times are unsigned; ours fit a signed integer.


class Record(NamedTuple):
    """A span or log record with all that it takes to write it back as OTLP.

    A tuple, since ingest makes one for every span and hands it to the database as a row.
    """

    trace_id: str  # Lower-case hex. Empty for an evaluation event that has only a response id.
    id: bytes  # Eight bytes: the span id, or a hash of the log record. A resend has the same.
    signal: Signal
    time_ns: int  # When the span started or the record was logged.
    resource: bytes  # ResourceSpans or ResourceLogs, serialised without its children.
    scope: bytes  # ScopeSpans or ScopeLogs, likewise.
    payload: bytes | SharedBytes  # The serialised Span or LogRecord.

    @property
    def size(self) -> int:
        return len(self.resource) + len(self.scope) + len(self.payload)

    def is_fuller_than(self, other: "Record") -> bool:
        """Of two versions of a span the fuller one stands, whichever came first."""
        if len(self.payload) != len(other.payload):
            return len(self.payload) > len(other.payload)
        return bytes(self.payload) > bytes(other.payload)
