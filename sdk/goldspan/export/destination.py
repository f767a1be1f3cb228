"""What the sender asks of the place that spans go to."""

import enum
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from opentelemetry.sdk.trace import ReadableSpan


class Retry(enum.Enum):
    ALWAYS = enum.auto()  # The destination is away or busy.
    LIMITED = enum.auto()  # It may be away, or it may fail on this batch for ever.
    IN_HALVES = enum.auto()  # The batch is too large.
    NEVER = enum.auto()


class ExportError(Exception):
    def __init__(self, message: str, retry: Retry) -> None:
        super().__init__(message)
        self.retry = retry


class DropReport(NamedTuple):
    """How many spans were dropped since the last report that arrived."""

    id: str
    spans: int


class Destination(Protocol):
    def export(self, spans: Sequence[ReadableSpan], dropped: DropReport) -> int:
        """Makes one attempt, and returns how many spans were rejected. Raises ExportError."""

    def close(self) -> None: ...
