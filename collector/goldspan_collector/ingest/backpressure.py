"""Backpressure: requests beyond a memory limit are refused, and their senders retry."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MAX_BYTES = 128 * 2**20  # Two requests of the largest size.
MAX_REQUESTS = 512
READ_SECONDS = 30  # For a body to arrive, so that a stalled sender frees its slot.
TOO_SLOW = f"the body did not arrive within {READ_SECONDS} seconds; send it again"


class OverloadedError(Exception):
    def __init__(self) -> None:
        super().__init__("the collector is overloaded; send the request again")


class Backpressure:
    def __init__(self) -> None:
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
                if self.bytes + size > MAX_BYTES:
                    raise OverloadedError
                self.bytes += size
                held += size

        with self._lock:
            if self._requests >= MAX_REQUESTS or self.bytes + announced > MAX_BYTES:
                raise OverloadedError
            self._requests += 1
        try:
            yield reserve
        finally:
            with self._lock:
                self._requests -= 1
                self.bytes -= held
