"""A bounded queue of finished spans, and the thread that exports them.

OpenTelemetry's batch processor will not do: it skips spans that the application's sampler left
out, bounds its queue by count and not by size, drops a batch after ten seconds of failures, reports
a failed flush as a success, and can hold up the exit for 30 seconds.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan

from goldspan import private_apis
from goldspan.export.destination import Destination, DropReport, ExportError, Retry

log = logging.getLogger("goldspan")

BATCH_SIZE = 2_000_000  # Sizes are characters of content, plus SPAN_SIZE for each span.
SPAN_SIZE = 3_000
FIRST_BACKOFF_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 5.0
LIMITED_ATTEMPTS = 30  # About a minute and a half.


class DeliveryLimits(NamedTuple):
    """How much the SDK holds, and for how long."""

    queue_characters: int = 64_000_000
    delay_seconds: float = 1.0  # Between two exports, unless a batch is full or `flush` asks.
    exit_seconds: float = 3.0  # For the last flush of a process.


class Sender:
    def __init__(
        self,
        connect: Callable[[], Destination],
        limits: DeliveryLimits,
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called after `has_spans` may have changed, and must not block."""
        self._connect, self.limits, self._on_change = connect, limits, on_change
        self._retired = False
        self.reset()
        try:
            self._open()  # Here, so that the thread never holds an import lock during a fork.
        except Exception as error:
            log.warning("goldspan cannot export spans: %s", error)

    def reset(self) -> None:
        """Starts afresh. After a fork the queue and the connections belong to the parent."""
        # A finalizer can end a span at any moment, even in the sending thread, so `put` must
        # never wait for a lock: a deque and a SimpleQueue are safe there.
        self._queue: deque[tuple[Callable[[], ReadableSpan], int] | threading.Event] = deque()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._started = threading.Lock()  # Taken once and kept.
        self._destination: Destination | None = None
        self._size = self._failures = 0
        # Spans that were dropped, and how many of them each audience has been told of.
        self._dropped = self._told_flush = self._told_log = self._told_collector = 0
        self._warned = self._warned_of_retry = float("-inf")
        self._sending = self._done = False

    @property
    def has_spans(self) -> bool:
        return bool(self._queue) or self._sending

    @property
    def is_spent(self) -> bool:
        """Whether it is retired, and has nothing left to deliver or to tell `flush`."""
        return self._done and self._told_flush == self._dropped

    def put(self, render: Callable[[], ReadableSpan], size: int) -> None:
        size += SPAN_SIZE
        if self._size + size > self.limits.queue_characters and self._size:
            self._dropped += 1
            return
        first = not self._size or not self._queue
        self._size += size
        self._queue.append((render, size))
        if self._size - size < BATCH_SIZE <= self._size:
            self._wake.put(None)
        if not self._started.locked():
            self._start()
        if first:
            self._on_change()

    def drain(self, deadline: float) -> bool:
        """Waits until all that is queued now has been delivered or dropped."""
        if self._done or not self._started.locked():
            return True
        if self._retired and self._failures:  # Its endpoint may be gone for good.
            return False
        marker = threading.Event()
        self._queue.append(marker)
        self._wake.put(None)
        if marker.wait(max(deadline - time.monotonic(), 0)) or self._done:
            return True
        with suppress(ValueError, IndexError):  # Or a long outage would fill the queue with them.
            self._queue.remove(marker)
        return False

    def take_losses(self) -> int:
        told, self._told_flush = self._told_flush, self._dropped
        return self._told_flush - told

    def retire(self) -> None:
        """Lets the thread end once it has sent what it holds."""
        self._retired = True
        self._wake.put(None)
        self._done = self._done or not self._started.locked()

    def _start(self) -> None:
        if not self._started.acquire(blocking=False):
            return
        with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
            threading.Thread(target=self._work, name="goldspan", daemon=True).start()

    def _open(self) -> Destination:
        self._destination = self._destination or self._connect()
        return self._destination

    def _work(self) -> None:
        # Or an instrumented HTTP library would trace our own exports, for ever.
        private_apis.suppress_instrumentation()
        while self._queue or not self._retired:
            self._sleep(self.limits.delay_seconds)
            if self._queue:
                self._send_all()
        self._done = True
        for marker in list(self._queue):
            if isinstance(marker, threading.Event):
                marker.set()
        if self._destination:
            self._destination.close()

    def _send_all(self) -> None:
        self._sending = True
        while self._queue:
            self._send_batch()
        self._size = 0  # Threads add to it without a lock, so let no error build up.
        self._sending = False
        self._on_change()

    def _sleep(self, seconds: float) -> bool:
        """Returns True if it was woken early, by a flush or a full batch."""
        try:
            self._wake.get(timeout=seconds)
        except Empty:
            return False
        return True

    def _send_batch(self) -> None:
        spans, taken, marker = [], 0, None
        while taken < BATCH_SIZE and not marker:
            try:
                entry = self._queue.popleft()
            except IndexError:
                break
            if isinstance(entry, threading.Event):
                marker = entry
                continue
            taken += entry[1]
            try:
                spans.append(entry[0]())
            except Exception:
                log.debug("goldspan could not render a span", exc_info=True)
                self._drop(1, "A span could not be rendered.")
        if spans:
            self._deliver(spans)
        self._size -= taken
        self._log_drops("Its queue was full.")
        if marker:
            marker.set()

    def _deliver(self, spans: list[ReadableSpan]) -> None:
        """Returns once the spans are delivered, or are refused for good."""
        # The report stays the same in each attempt, so that the collector counts it once.
        report = DropReport(os.urandom(16).hex(), self._dropped - self._told_collector)
        backoff, limited = FIRST_BACKOFF_SECONDS, 0
        while error := self._attempt(spans, report):
            # The batch is to blame only if a request without it succeeds.
            limited += error.retry is Retry.LIMITED and not self._attempt([], DropReport("", 0))
            if error.retry is Retry.IN_HALVES and len(spans) > 1:
                self._deliver(spans[: len(spans) // 2])
                self._deliver(spans[len(spans) // 2 :])
                break
            if error.retry in (Retry.NEVER, Retry.IN_HALVES) or limited >= LIMITED_ATTEMPTS:
                self._drop(len(spans), str(error))
                break
            self._failures += 1
            self._log_retry(error)
            self._log_drops("Its queue was full.")
            # The jitter keeps many processes from all coming back at the same moment.
            woken = self._sleep(backoff * (0.5 + os.urandom(1)[0] / 512))
            backoff = FIRST_BACKOFF_SECONDS if woken else min(2 * backoff, MAX_BACKOFF_SECONDS)
        self._failures = 0

    def _attempt(self, spans: list[ReadableSpan], report: DropReport) -> ExportError | None:
        try:
            rejected = self._open().export(spans, report)
        except ExportError as error:
            return error
        except Exception as error:
            return ExportError(f"{type(error).__name__}: {error}", Retry.NEVER)
        self._told_collector += report.spans + rejected  # It has counted those that it rejected.
        if rejected:
            self._drop(rejected, "The collector rejected them as invalid.")
        return None

    def _drop(self, spans: int, reason: str) -> None:
        self._dropped += spans
        self._log_drops(reason)

    def _log_drops(self, reason: str) -> None:
        if self._dropped > self._told_log and time.monotonic() > self._warned + 60:
            self._told_log, self._warned = self._dropped, time.monotonic()
            log.warning("goldspan has dropped %d spans so far. %s", self._dropped, reason)

    def _log_retry(self, error: ExportError) -> None:
        if self._failures >= 3 and time.monotonic() > self._warned_of_retry + 60:
            self._warned_of_retry = time.monotonic()
            log.warning("goldspan cannot deliver spans, and keeps them to try again. %s", error)
