"""A time limit for the user's own scorers. Each call has a thread, which can be left behind."""

import asyncio
import contextvars
import ctypes
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait

from goldspan_scorers.score import Score
from goldspan_user_code import event_loop

DEFAULT_SECONDS = 30
# A scorer that hangs on every run would cost each its full deadline, and a thread. So after this
# many misses in a row, it is left alone for this many deadlines.
_MISSES = 3
_REST = 10
LOOP = "scorers"  # One for all async scorers, since they may share a client.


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
        call = _Call(work, self._seconds)
        if wait([call.outcome], self._seconds).done:
            self._misses = 0
            return call.outcome.result()
        # Not at once: a first call that loads a model must be able to finish.
        call.abandon(stop_after=_REST * self._seconds)
        if started >= self._last_miss:  # Calls that hang side by side count as one miss.
            self._misses += 1
            self._last_miss = time.monotonic()
        return Score.error(f"the scorer timed out: no result within {limit}", cause="timeout")


class _Call:
    def __init__(self, work: Callable[[], object], seconds: float) -> None:
        self.outcome: Future[object] = Future()
        self._awaits = False
        self._ending = threading.Lock()
        arguments = (self._run, work, (_REST + 1) * seconds)
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=arguments, daemon=True
        )
        self._thread.start()

    def abandon(self, stop_after: float) -> None:
        if self._awaits:
            # A coroutine that blocks the loop must not take the other async scorers with it.
            loop, free = event_loop.loop_named(LOOP), threading.Event()
            loop.call_soon_threadsafe(free.set)
            if not free.wait(0.5):
                event_loop.give_up(loop)
        else:
            timer = threading.Timer(stop_after, self._stop)
            timer.daemon = True
            timer.start()

    def _stop(self) -> None:
        """Raises SystemExit at the call's next line of Python, or it could spin for ever."""
        with self._ending:  # The id of a thread that has ended may be another's.
            if self._thread.ident and not self.outcome.done():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread.ident), ctypes.py_object(SystemExit)
                )

    def _run(self, work: Callable[[], object], cancel_after: float) -> None:
        try:
            result = work()
            if inspect.isawaitable(result):
                self._awaits = True
                result = event_loop.wait_for(_within(result, cancel_after), loop=LOOP)
        except KeyboardInterrupt:  # Ctrl-C never comes to this thread, so it is the scorer's own.
            result = Score.error("the scorer raised KeyboardInterrupt", cause="exception")
        except BaseException as error:
            with self._ending:
                self.outcome.set_exception(error)
            return
        with self._ending:
            self.outcome.set_result(result)


async def _within(pending: Awaitable[object], seconds: float) -> object:
    async with asyncio.timeout(seconds):
        return await pending
