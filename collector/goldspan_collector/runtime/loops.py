"""Threads for background work. None of them keeps the process from exiting."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from goldspan_collector.store import StoreError

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 2.0
_Result = TypeVar("_Result")


class Loop:
    """Calls `step`, which says how many seconds to rest unless it is woken. Outlives failures."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._step = step
        self._stopping = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Only a short cut: work that another process leaves is found after the rest."""
        self._woken.set()

    def stop(self, timeout: float) -> None:
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        while not self._stopping:
            try:
                rest = self._step()
            except StoreError as error:
                logger.warning("The %s will try again: %s", self._thread.name, error)
                rest = _PAUSE_AFTER_FAILURE
            except Exception:
                logger.exception("The %s failed, and will try again", self._thread.name)
                rest = _PAUSE_AFTER_FAILURE
            self._woken.wait(rest)
            self._woken.clear()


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
