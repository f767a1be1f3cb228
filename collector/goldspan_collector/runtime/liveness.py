"""Notices a loop whose thread has died, or whose step does not return."""

import math
import threading
import time
from collections.abc import Callable


class Liveness:
    def __init__(self) -> None:
        self._loops: dict[str, tuple[threading.Thread, float]] = {}  # With the step's deadline.

    def watch(self, name: str, step: Callable[[], float], seconds: float) -> Callable[[], float]:
        def watched() -> float:
            thread = threading.current_thread()
            self._loops[name] = thread, time.monotonic() + seconds
            try:
                return step()
            finally:
                self._loops[name] = thread, math.inf

        return watched

    def stalled(self) -> list[str]:
        """A step that fails and is tried again is alive: a restart would not help it."""
        now, loops = time.monotonic(), self._loops.copy()
        return sorted(
            name for name, (thread, due) in loops.items() if now > due or not thread.is_alive()
        )
