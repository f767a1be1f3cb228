"""Measuring a process with all its descendants, and printing what was measured."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support import ROOT

# Not the system's temporary folder, which may be in memory, where a durable write costs nothing.
WORK = ROOT / ".bench"


def tree(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """User and system time, that of descendants which have ended included."""
    total = 0.0
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def memory_mb(pid: int) -> float:
    """Resident memory, with pages that processes share counted once."""
    total = 0
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def until_quiet(pid: int, patience: int = 120) -> None:
    """Waits for the work that a server does in the background after its start or a burst."""
    for _ in range(patience):
        before = cpu_seconds(pid)
        time.sleep(1)
        if cpu_seconds(pid) - before < 0.15:
            return


def wait_for(condition: Callable[[], object], pause: float = 0.5, patience: float = 1800) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        require(time.monotonic() < deadline, "the work was not finished in time")
        time.sleep(pause)


@contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"No figure, since {fault}.")


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
