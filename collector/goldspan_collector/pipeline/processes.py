"""Shares the assembly of a backlog between the worker's thread and further processes."""

import gc
import logging
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from goldspan_collector.pipeline.assembler import AssembledTrace, Assembler
from goldspan_collector.pipeline.batch import TraceRead
from goldspan_user_code.worker_pool import TaskLimits, WorkerPool

logger = logging.getLogger(__name__)

_MOST_PROCESSES = 2  # About half of the work needs the store, so more would only wait.
_CHUNK_TRACES, _CHUNK_BYTES = 100, 4 * 2**20
_LIMITS = TaskLimits(seconds=120, memory_mb=2048)
_IDLE_SECONDS = 60

Assemble = Callable[[list[TraceRead]], list[AssembledTrace]]


@dataclass
class Chunk:
    reads: list[TraceRead]
    shared: Future[bytes] | None  # Its pickled traces, if it was offered to the processes.
    traces: list[AssembledTrace] | None = None  # Once the worker has assembled it.

    def take(self, assemble: Assemble) -> None:
        """Assembles it on this thread, unless a process has started on it."""
        if self.traces is None and (not self.shared or self.shared.cancel()):
            self.traces = assemble(self.reads)


class AssemblyProcesses:
    """They start with the first chunk that is offered, and stop when they have been idle."""

    def __init__(self, assembler: Assembler) -> None:
        self._settings = pickle.dumps(assembler)
        self._pool = WorkerPool(pipe_bytes=2**20)
        self._senders: ThreadPoolExecutor | None = None
        self._used_at = 0.0

    def begin(self, reads: Sequence[TraceRead], *, share: bool) -> list[Chunk]:
        """Cuts a batch into chunks. With `share`, the processes start on those that they can do."""
        return [
            Chunk(chunk, self._offer(chunk) if share and all(map(_stands_alone, chunk)) else None)
            for chunk in _chunks(sorted(reads, key=_stands_alone, reverse=True))
        ]

    def stop_if_idle(self) -> None:
        if time.monotonic() - self._used_at > _IDLE_SECONDS:
            self.stop()

    def stop(self) -> None:
        senders, self._senders = self._senders, None
        if senders:
            senders.shutdown(cancel_futures=True)
            self._pool.close()

    def _offer(self, reads: list[TraceRead]) -> Future[bytes]:
        self._used_at = time.monotonic()
        self._senders = self._senders or ThreadPoolExecutor(spare_cores(), "assembly")
        return self._senders.submit(self._pool.run, partial(_run, self._settings, reads), _LIMITS)


def finish(
    chunks: Sequence[Chunk], following: Sequence[Chunk], assemble: Assemble
) -> Iterator[tuple[TraceRead, AssembledTrace]]:
    """This thread works from the last chunk backwards, until it meets the processes.

    While they finish theirs, it works on the following batch.
    """
    for chunk in reversed(chunks):
        chunk.take(assemble)
    for chunk in reversed(following):
        if chunk.shared and any(each.shared and each.shared.running() for each in chunks):
            chunk.take(assemble)
    for chunk in chunks:
        traces = chunk.traces or _result(chunk) or assemble(chunk.reads)
        yield from zip(chunk.reads, traces, strict=True)


@cache
def spare_cores() -> int:
    import joblib  # It knows of containers' CPU limits. Only a backlog makes it worth importing.

    return min(int(joblib.cpu_count()) - 1, _MOST_PROCESSES)


def _size(read: TraceRead) -> int:
    return sum(len(each.record.payload) for each in read.records.values())


def _stands_alone(read: TraceRead) -> bool:
    """Whether the trace needs no further reads, and is small enough to be worth copying."""
    return read.grouping is None and not read.has_more and _size(read) < _CHUNK_BYTES


def _chunks(reads: Sequence[TraceRead]) -> Iterator[list[TraceRead]]:
    chunk, size = list[TraceRead](), 0
    for read in reads:
        chunk.append(read)
        size += _size(read)
        if len(chunk) == _CHUNK_TRACES or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _result(chunk: Chunk) -> list[AssembledTrace] | None:
    try:
        return pickle.loads(chunk.shared.result()) if chunk.shared else None
    except Exception as error:  # The process was lost, could not start, or could not pickle a run.
        logger.warning("The worker does the work of an assembly process, which failed: %s", error)
        return None


def _run(settings: bytes, reads: list[TraceRead]) -> bytes:
    """Runs in the other process. The worker unpickles the result, off the sender's thread."""
    return pickle.dumps(_assembler(settings).assemble(reads))


@lru_cache(maxsize=1)
def _assembler(settings: bytes) -> Assembler:
    assembler: Assembler = pickle.loads(settings)
    gc.freeze()  # As in the collector's own process, a pass need not visit every module.
    gc.set_threshold(50_000)
    return assembler
