"""Keeps a long trace that grows a span at a time from being read again for each one.

A run is assembled anew from all its spans, so the work would grow with the square of its length.
"""

import time
from collections.abc import Iterable

from goldspan_collector.pipeline.batch import TraceRead

# About ten times what it takes to read and assemble them.
_SECONDS_FOR_A_RECORD, _SECONDS_FOR_A_BYTE = 2e-3, 1e-7
_SHORTEST_SECONDS = 1


class Pauses:
    """After a read, a trace waits for a time in step with how much of it had been read before."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def note(self, reads: Iterable[TraceRead]) -> None:
        for read in reads:
            if (seconds := _pause_after(read)) >= _SHORTEST_SECONDS:
                self._until[read.location.trace_id] = time.monotonic() + seconds

    def paused(self) -> set[str]:
        now = time.monotonic()
        self._until = {key: until for key, until in self._until.items() if until > now}
        return set(self._until)


def _pause_after(read: TraceRead) -> float:
    if read.is_new or read.has_more or read.postponed:
        return 0
    new = {key for receipt in read.settled.to_read() for key in receipt.ids}
    again = [held.record.size for key, held in read.records.items() if key not in new]
    return len(again) * _SECONDS_FOR_A_RECORD + sum(again) * _SECONDS_FOR_A_BYTE
