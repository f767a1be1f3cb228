"""A time limit for the user's own scorers. A thread cannot be stopped, so one is left behind."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from goldspan_scorers.score import Score

DEFAULT_SECONDS = 30
# A scorer that hangs on every run would cost each its full deadline, and a thread. So after this
# many misses in a row, it is left alone for this many deadlines.
_MISSES = 3
_REST = 10


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._misses = 0
        self._last_miss = 0.0

    def call(self, work: Callable[[], object]) -> object:
        """What `work` returns or raises, or else a score that says that it took too long."""
        started, limit = time.monotonic(), f"deadline_seconds ({self._seconds:g})"
        if self._misses >= _MISSES and started < self._last_miss + _REST * self._seconds:
            reason = f"the scorer is paused, since {self._misses} calls in a row passed {limit}"
            return Score.error(reason, cause="unavailable")
        outcome: Future[object] = Future()
        arguments = (_fulfil, outcome, work)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True).start()
        if wait([outcome], self._seconds).done:
            self._misses = 0
            return outcome.result()
        if started >= self._last_miss:  # Calls that hang side by side count as one miss.
            self._misses += 1
            self._last_miss = time.monotonic()
        return Score.error(f"the scorer timed out: no result within {limit}", cause="timeout")


def _fulfil(outcome: Future[object], work: Callable[[], object]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
