"""Runs jobs on threads, for `eval`'s cases and a backtest's conversations alike."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def run_jobs(
    jobs: Iterable[_Job],
    work: Callable[[_Job], Iterable[_Result]],
    *,
    workers: int,
    may_start: Callable[[], bool],
    runs_alone: Callable[[_Job], bool] = lambda job: False,
) -> Generator[_Result, None, None]:
    """Yields each job's results as they come. Once it is closed, no job goes on to its next one."""
    waiting, closed = deque(jobs), threading.Event()
    # A result, what a job raised, or None when a job has ended.
    finished: queue.SimpleQueue[tuple[_Result] | BaseException | None] = queue.SimpleQueue()

    def run(job: _Job) -> None:
        try:
            for result in work(job):
                finished.put((result,))
                if closed.is_set():
                    break
        except BaseException as error:
            finished.put(error)
        finished.put(None)

    running, alone = 0, False
    try:
        while True:
            while waiting and running < workers and may_start():
                if running and (alone or runs_alone(waiting[0])):
                    break
                alone = runs_alone(waiting[0])
                # Daemons, unlike an executor's threads, let the process end at Ctrl-C.
                threading.Thread(target=run, args=[waiting.popleft()], daemon=True).start()
                running += 1
            if not running:
                return
            if isinstance(event := finished.get(), BaseException):
                raise event
            running -= event is None
            yield from event or ()
    finally:
        closed.set()
