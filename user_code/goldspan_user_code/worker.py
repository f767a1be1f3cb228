"""The main loop of a worker process. It runs the tasks that arrive on its standard input."""

import faulthandler
import os
import pickle
import signal
from contextlib import suppress
from pathlib import Path

_EXIT_SECONDS = 5


def serve() -> None:
    """Runs tasks until the parent closes the pipe, or dies."""
    tasks, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a task prints must not get among the results.
    faulthandler.enable()
    # These reach the whole process group. The parent finishes its work first, and then stops us.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with suppress(OSError):  # When memory runs out, Linux is to kill this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError, BrokenPipeError):
        while True:
            seconds, task = pickle.load(tasks)
            # This timer needs no interpreter lock and no parent, and prints where the task hangs.
            faulthandler.dump_traceback_later(seconds, exit=True, file=2)
            result = pickle.dumps(_outcome(task))
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(result, results)
            results.flush()
    faulthandler.dump_traceback_later(_EXIT_SECONDS, exit=True)  # A task may have left a thread.


def _outcome(task: bytes) -> tuple[bool, object]:
    try:
        return True, pickle.loads(task)()
    except Exception as error:
        return False, error
