"""The room for requests in memory. What does not fit is refused, and its sender tries again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MAX_BYTES = 128 * 2**20  # Two requests of the largest size.
MAX_REQUESTS = 512
READ_SECONDS = 30  # For a body to arrive, so that a stalled sender gives up its place.
TOO_SLOW = f"the body did not arrive within {READ_SECONDS} seconds; send it again"


class NoRoomError(Exception):
    def __init__(self) -> None:
        super().__init__("the collector has no room for more requests; send it again")


class Room:
    def __init__(self) -> None:
        self.bytes = 0
        self._requests = 0
        self._lock = threading.Lock()

    @contextmanager
    def place(self, announced: int = 0) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes room for so many more bytes. Both raise NoRoomError.

        An announced size must fit, but takes no room: a sender holds only what it has sent.
        """
        held = 0

        def take(size: int) -> None:
            nonlocal held
            with self._lock:
                if self.bytes + size > MAX_BYTES:
                    raise NoRoomError
                self.bytes += size
                held += size

        with self._lock:
            if self._requests >= MAX_REQUESTS or self.bytes + announced > MAX_BYTES:
                raise NoRoomError
            self._requests += 1
        try:
            yield take
        finally:
            with self._lock:
                self._requests -= 1
                self.bytes -= held
