"""Runs tasks in worker processes, so that a crash, a hang or runaway memory costs only one task.

A task is a picklable callable, such as a `functools.partial` of a module's function. The workers
start as fresh interpreters: a fork would copy the database's threads, and multiprocessing's spawn
would run the user's main script again.
"""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

import psutil

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_CHECK_SECONDS = 0.05  # How often a running task's memory is measured.
_GRACE_SECONDS = 0.5
_IDLE_SECONDS = 300
_WAIT_SECONDS = 1  # For a busy process, before another one is started.
_LONGEST_LINE = 10_000
_MAIN = "import sys; sys.path[:] = sys.argv[1:]; import goldspan_user_code.worker as w; w.serve()"


@dataclass(frozen=True)
class TaskLimits:
    seconds: float
    memory_mb: float  # How much the process may grow during the task.


_SETUP_LIMITS = TaskLimits(seconds=600, memory_mb=float("inf"))  # It may load a large model.


class WorkerLostError(Exception):
    """The worker process died or was killed during a task. The message says what the task did."""

    def __init__(self, message: str, cause: Literal["crashed", "timeout", "out_of_memory"]) -> None:
        super().__init__(message)
        self.cause = cause


class WorkerPool:
    """Safe to share among threads. It adds one process at a time, while tasks have to wait."""

    def __init__(self, pipe_bytes: int = -1) -> None:
        """Large pipes suit large results, since each read has to wait for the interpreter lock."""
        self._folder, self._pipe_bytes = Path.cwd(), pipe_bytes
        self._lock = threading.Condition()
        self._busy = 0
        self._newest: _WorkerProcess | None = None  # Until it is ready for tasks.
        self._idle: deque[_WorkerProcess] = deque()  # The one used last is on the right.

    def run(
        self,
        task: Callable[[], _Result],
        limits: TaskLimits = _SETUP_LIMITS,
        *,
        setup: Callable[[], object] | None = None,
    ) -> _Result:
        """Returns what the task returns, and raises what it raises, or WorkerLostError.

        `setup` is a hashable task that runs once in each process first, outside the limits.
        """
        pickled = pickle.dumps(task)
        worker = self._take()
        try:
            if setup and setup not in worker.prepared:
                worker.run(pickle.dumps(setup), _SETUP_LIMITS)
            self._mark_ready(worker)
            result: _Result = worker.run(pickled, limits)
            worker.replace_if_leaking(setup, limits)
            return result
        finally:
            self._give_back(worker)

    def close(self) -> None:
        """Stops the idle processes. A later task starts a new one."""
        with self._lock:
            idle, self._idle = self._idle, deque()
        for worker in idle:
            worker.stop()

    def _take(self) -> "_WorkerProcess":
        with self._lock:
            self._lock.wait_for(lambda: self._idle or not self._busy, _WAIT_SECONDS)
            self._lock.wait_for(lambda: self._idle or not self._newest)
            while self._idle and not self._idle[-1].is_alive():
                self._idle.pop()
            if self._idle:
                worker = self._idle.pop()
            else:
                worker = self._newest = _WorkerProcess(self._folder, self._pipe_bytes)
            self._busy += 1
            return worker

    def _mark_ready(self, worker: "_WorkerProcess") -> None:
        with self._lock:
            if self._newest is worker:
                self._newest = None
                self._lock.notify_all()

    def _give_back(self, worker: "_WorkerProcess") -> None:
        worker.used_at = time.monotonic()
        with self._lock:
            self._mark_ready(worker)
            self._busy -= 1
            self._lock.notify_all()
            if worker.is_alive():
                self._idle.append(worker)
            if not self._idle or self._idle[0].used_at > worker.used_at - _IDLE_SECONDS:
                return
            unused = self._idle.popleft()
        unused.stop()


class _WorkerProcess:
    def __init__(self, folder: Path, pipe_bytes: int) -> None:
        self.prepared: set[object] = set()
        self.used_at = 0.0
        self._usual_mb = 0.0  # Its size after the first task of its latest setup.
        self._process = process = psutil.Popen(
            [sys.executable, "-u", "-c", _MAIN, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            pipesize=pipe_bytes,
        )
        self._results: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        _in_background(_read_results, process.stdout, self._results)
        output = _in_background(_log_output, process.stderr)
        self.stop = weakref.finalize(self, _stop, process, output)  # It also runs at exit.

    def is_alive(self) -> bool:
        return self.stop.alive and self._process.poll() is None

    def run(self, task: bytes, limits: TaskLimits) -> Any:
        started, before_mb = time.monotonic(), self._size_mb()
        try:
            with suppress(BrokenPipeError):  # The wait below finds out why.
                pickle.dump((limits.seconds, task), self._process.stdin)
                self._process.stdin.flush()
            result = self._wait(limits, started, before_mb)
        except BaseException:  # Also on Ctrl-C, or the next task would get this one's result.
            _kill(self._process)
            self.stop()
            raise
        succeeded, value = pickle.loads(result)
        if not succeeded:
            raise value
        return value

    def replace_if_leaking(self, setup: object, limits: TaskLimits) -> None:
        """Stops a process that has grown by the limit over many tasks, with none to blame."""
        if setup not in self.prepared:
            self.prepared.add(setup)
            self._usual_mb = self._size_mb()
        elif self._size_mb() > self._usual_mb + limits.memory_mb:
            self.stop()

    def _wait(self, limits: TaskLimits, started: float, before_mb: float) -> bytes:
        while True:
            try:
                if result := self._results.get(timeout=_CHECK_SECONDS):
                    return result
                with suppress(psutil.TimeoutExpired):  # The pipe closes just before the exit.
                    self._process.wait(_GRACE_SECONDS)
            except queue.Empty:
                pass
            has_ended = self._process.poll() is not None
            # At the deadline the worker prints where it hangs, and exits by itself.
            if time.monotonic() - started > limits.seconds + (0 if has_ended else _GRACE_SECONDS):
                raise WorkerLostError(f"gave no result within {limits.seconds:g} s", "timeout")
            if has_ended:
                how = _describe_exit(self._process.returncode)
                raise WorkerLostError(f"crashed its process ({how})", "crashed")
            if self._size_mb() - before_mb > limits.memory_mb:
                message = f"took more than {limits.memory_mb:g} MB of memory"
                raise WorkerLostError(message, "out_of_memory")

    def _size_mb(self) -> float:
        try:
            return float(self._process.memory_info().rss) / 2**20
        except psutil.Error:  # It has just ended.
            return 0.0


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"{name}, which the system sends when memory runs out" if name == "SIGKILL" else name


def _in_background(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="goldspan-worker", daemon=True)
    thread.start()
    return thread


def _read_results(pipe: IO[bytes], results: "queue.SimpleQueue[bytes | None]") -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            results.put(pickle.load(pipe))
    results.put(None)


def _log_output(pipe: IO[bytes]) -> None:
    """Logs what the user's code prints, so that it gets the log's format and its secret filter."""
    with pipe:
        while line := pipe.readline(_LONGEST_LINE):
            if text := line.decode(errors="replace").rstrip():
                logger.warning("%s", text)


def _stop(process: psutil.Popen, output: threading.Thread) -> None:
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(2 * _GRACE_SECONDS)
    except psutil.TimeoutExpired:
        _kill(process)
    if output is not threading.current_thread():  # The garbage collector runs on any thread.
        output.join(_GRACE_SECONDS)


def _kill(process: psutil.Popen) -> None:
    """Kills the process and those that it has started."""
    with suppress(psutil.Error):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                each.kill()
    process.wait()
