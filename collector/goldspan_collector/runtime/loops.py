"""Threads for background work. None of them keeps the process from exiting."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class Loop:
    """Calls `step` repeatedly, also after errors. It returns the seconds to pause for."""

    def __init__(
        self,
        name: str,
        step: Callable[[], float],
        retry_seconds: float,
        on_stop: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_stop = on_stop
        self._retry_seconds = retry_seconds
        self._step = step
        self._stopping = False
        self._woken = threading.Event()
        self._waiters: SimpleQueue[threading.Event] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Ends the current pause. Work from other processes is found when a pause runs out."""
        self._woken.set()

    def run_once(self, timeout: float) -> None:
        """Has the loop take a step now, and returns when that step has ended."""
        self._waiters.put(ended := threading.Event())
        self.wake()
        ended.wait(timeout)

    def stop(self, timeout: float | None) -> None:
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while not self._stopping:
            waiters = [self._waiters.get() for _ in range(self._waiters.qsize())]
            try:
                rest = self._step()
            except StoreError as error:
                logger.warning("The %s will try again: %s", self._thread.name, error)
                rest = self._retry_seconds
            except Exception:
                logger.exception("The %s failed, and will try again", self._thread.name)
                rest = self._retry_seconds
            for ended in waiters:
                ended.set()
            self._woken.wait(rest)
            self._woken.clear()
        self._on_stop()


class Liveness:
    """Detects a loop whose thread has died, or whose step does not return."""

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

    def forget(self, name: str) -> None:
        """A loop that was told to stop has not stalled."""
        self._loops.pop(name, None)

    def stalled(self) -> list[str]:
        """A step that fails and is tried again is alive: a restart would not help it."""
        now, loops = time.monotonic(), self._loops.copy()
        return sorted(
            name for name, (thread, due) in loops.items() if now > due or not thread.is_alive()
        )


class Pool(Executor):
    """Like ThreadPoolExecutor, which at exit waits for every call, however long it takes."""

    def __init__(self, name: str, size: int) -> None:
        self._name, self._size, self._started = name, size, 0
        self._starting = threading.Lock()
        self._idle = threading.Semaphore(0)
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def submit(self, task: Callable[..., _Result], /, *args: Any, **named: Any) -> Future[_Result]:
        future: Future[_Result] = Future()
        self._tasks.put(partial(_fulfil, future, partial(task, *args, **named)))
        with self._starting:
            if not self._idle.acquire(blocking=False) and self._started < self._size:
                self._started += 1
                threading.Thread(target=self._run, name=self._name, daemon=True).start()
        return future

    def close(self) -> None:
        """The threads end once the tasks that were not cancelled are done."""
        for _ in range(self._started):
            self._tasks.put(None)

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # An idle thread must not keep a request's body alive.
            self._idle.release()


def _fulfil(future: Future[_Result], task: Callable[[], _Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
