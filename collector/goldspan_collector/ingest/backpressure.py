"""Backpressure: requests beyond a memory limit are refused, and their senders retry."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from goldspan_collector.limits import Limits

TOO_SLOW = "the body did not arrive in time; send it again"


class OverloadedError(Exception):
    def __init__(self) -> None:
        super().__init__("the collector is overloaded; send the request again")


class Backpressure:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.bytes = 0
        self._requests = 0
        self._lock = threading.Lock()

    @contextmanager
    def admit(self, announced: int = 0) -> Iterator[Callable[[int], None]]:
        """Admits a request, and yields a function that reserves memory for more of its bytes.

        Both raise OverloadedError. The announced size must fit, but is not reserved, so that a
        sender holds only as much memory as it has really sent.
        """
        held = 0

        def reserve(size: int) -> None:
            nonlocal held
            with self._lock:
                if self.bytes + size > self.limits.bytes_in_flight:
                    raise OverloadedError
                self.bytes += size
                held += size

        with self._lock:
            too_many = self._requests >= self.limits.requests_in_flight
            if too_many or self.bytes + announced > self.limits.bytes_in_flight:
                raise OverloadedError
            self._requests += 1
        try:
            yield reserve
        finally:
            with self._lock:
                self._requests -= 1
                self.bytes -= held
