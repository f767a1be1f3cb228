"""A bounded queue of finished spans, and the thread that exports them.

OpenTelemetry's batch processor will not do: it skips spans that the application's sampler left
out, bounds its queue by count and not by size, reports a failed flush as a success, and can hold
up the exit for 30 seconds.
"""

import atexit
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from opentelemetry.sdk.trace import ReadableSpan

from goldspan import private_apis

if TYPE_CHECKING:  # Slow to import.
    from opentelemetry.sdk.trace.export import SpanExporter

log = logging.getLogger("goldspan")

QUEUE_SIZE = 64_000_000  # Sizes are characters of content, plus SPAN_SIZE for each span.
BATCH_SIZE = 2_000_000
SPAN_SIZE = 3_000
DELAY_SECONDS = 1.0
EXIT_SECONDS = 3.0

_senders: list["Sender"] = []  # The current one, and earlier ones until they are drained.


class Sender:
    def __init__(self, connect: Callable[[], "SpanExporter"]) -> None:
        self._connect = connect
        self._retired = False
        self.reset()
        self._open()  # Here, so that the thread never holds an import lock during a fork.
        _senders.append(self)

    def reset(self) -> None:
        """Starts afresh. After a fork the queue and the connections belong to the parent."""
        # A finalizer can end a span at any moment, even in the sending thread, so `put` must
        # never wait for a lock: a deque and a SimpleQueue are safe there.
        self._queue: deque[tuple[Callable[[], ReadableSpan], int] | threading.Event] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._started = threading.Lock()  # Taken once and kept.
        self._exporter: SpanExporter | None = None
        self._size = self._lost = self._reported = self._logged = 0
        self._warned = float("-inf")
        self.done = False

    def put(self, render: Callable[[], ReadableSpan], size: int) -> None:
        size += SPAN_SIZE
        if self._size + size > QUEUE_SIZE and self._queue:
            self._lost += 1
            return
        self._size += size
        self._queue.append((render, size))
        if self._size - size < BATCH_SIZE <= self._size:
            self._wake.put(None)
        if not self._started.locked():
            self._start()

    def drain(self, deadline: float) -> bool:
        """Waits until all that is queued now has been tried."""
        if self.done or not self._started.locked():
            return True
        marker = threading.Event()
        self._queue.append(marker)
        self._wake.put(None)
        return marker.wait(max(deadline - time.monotonic(), 0)) or self.done

    def take_losses(self) -> int:
        reported, self._reported = self._reported, self._lost
        return self._reported - reported

    def retire(self) -> None:
        """Lets the thread end once it has sent what it holds."""
        self._retired = True
        self._wake.put(None)
        self.done = self.done or not self._started.locked()

    def _start(self) -> None:
        if not self._started.acquire(blocking=False):
            return
        with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
            threading.Thread(target=self._work, name="goldspan", daemon=True).start()
        if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
            # Its forked workers leave by os._exit, which skips atexit.
            processes.util.Finalize(None, flush, args=(EXIT_SECONDS,), exitpriority=0)

    def _open(self) -> "SpanExporter | None":
        try:
            self._exporter = self._exporter or self._connect()
        except Exception as error:
            log.warning("goldspan cannot export spans: %s", error)
        return self._exporter

    def _work(self) -> None:
        # Or an instrumented HTTP library would trace our own exports, for ever.
        private_apis.suppress_instrumentation()
        while self._queue or not self._retired:
            with suppress(Empty):
                self._wake.get(timeout=DELAY_SECONDS)
            while self._queue:
                self._send_batch()
            self._size = 0  # Threads add to it without a lock, so let no error build up.
        self.done = True
        for marker in list(self._queue):
            if isinstance(marker, threading.Event):
                marker.set()
        if self._exporter:
            self._exporter.shutdown()

    def _send_batch(self) -> None:
        spans, taken, marker = [], 0, None
        while self._queue and taken < BATCH_SIZE and not marker:
            entry = self._queue.popleft()
            if isinstance(entry, threading.Event):
                marker = entry
                continue
            taken += entry[1]
            try:
                spans.append(entry[0]())
            except Exception:
                log.debug("goldspan could not render a span", exc_info=True)
                self._lost += 1
        if spans and not self._export(spans):
            self._lost += len(spans)
        self._size -= taken
        if self._lost > self._logged and time.monotonic() > self._warned + 60:
            self._logged, self._warned = self._lost, time.monotonic()
            log.warning("goldspan has lost %d spans that it could not deliver", self._lost)
        if marker:
            marker.set()

    def _export(self, spans: list[ReadableSpan]) -> bool:
        try:
            exporter = self._open()
            return exporter is not None and exporter.export(spans).name == "SUCCESS"
        except Exception as error:
            log.warning("goldspan cannot export spans: %s", error)
            return False


def flush(timeout: float = 10.0) -> bool:
    """Waits up to `timeout` seconds for finished spans to be delivered.

    False if some are still waiting, or if any was dropped or refused since the last flush.
    """
    deadline = time.monotonic() + timeout
    delivered = True
    for sender in _senders[::-1]:  # Newest first: an old endpoint may be dead.
        done = sender.done
        delivered &= sender.drain(deadline)
        delivered &= not sender.take_losses()
        if done:
            with suppress(ValueError):
                _senders.remove(sender)
    return delivered


def _after_fork() -> None:
    del _senders[:-1]
    for sender in _senders:
        sender.reset()


atexit.register(flush, EXIT_SECONDS)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
