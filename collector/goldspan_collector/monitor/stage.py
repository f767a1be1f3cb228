"""The last stage of the work queue: it decides which streams have enough new runs for a check."""

import time
from collections.abc import Callable

from goldspan_collector.limits import Limits
from goldspan_collector.monitor.monitor import Monitor
from goldspan_collector.monitor.scheduled_evaluations import ENVIRONMENT, check_canaries
from goldspan_collector.store import Store, monitors, queue
from goldspan_collector.store.monitors import ServiceStream

_RECEIPTS_AT_ONCE = 50_000
# While more traces are on their way, a stream waits for this many new runs and this share of the
# runs that a check of it reads, but never longer than the time limit.
_MIN_NEW_RUNS, _MIN_NEW_SHARE, _MAX_WAIT_SECONDS = 100, 0.1, 10.0


class MonitorStage:
    def __init__(
        self,
        store: Store,
        monitor: Monitor,
        after_check: Callable[[], None],
        max_wait_seconds: float = _MAX_WAIT_SECONDS,
        evaluation_rounds: int = Limits.evaluation_rounds,
    ) -> None:
        self._evaluation_rounds = evaluation_rounds
        self._store, self._monitor, self._after_check = store, monitor, after_check
        self._max_wait_seconds = max_wait_seconds
        self._waiting_since: dict[ServiceStream, float] = {}

    def step(self) -> float:
        """Checks the streams that are due, and returns the seconds to pause for."""
        started = time.monotonic()
        due = self._due(started)
        # Read before the runs are, so that every receipt that is closed has had its check.
        receipts = queue.for_monitors(self._store, limit=_RECEIPTS_AT_ONCE) if due else []
        for stream in due:
            if stream.environment == ENVIRONMENT:
                check_canaries(self._store, stream.service, self._evaluation_rounds)
        self._monitor.check(due)
        self._monitor.check_silence()
        if due:
            self._after_check()
        done = [each for each in receipts if (each.service or "", each.environment or "") in due]
        queue.move(self._store, [receipt.at("done") for receipt in done])
        if len(done) == _RECEIPTS_AT_ONCE:
            return 0
        # However heavy a check is, monitoring takes about a tenth of the process's time.
        return min(max(1.0, 9 * (time.monotonic() - started)), 15.0)

    def _due(self, now: float) -> set[ServiceStream]:
        new, more_coming = monitors.unchecked(self._store)
        since = {stream: self._waiting_since.get(stream, now) for stream in new}
        due = {
            stream
            for stream, count in new.items()
            if not more_coming
            or count >= max(_MIN_NEW_RUNS, _MIN_NEW_SHARE * self._monitor.runs_read(stream))
            or now - since[stream] >= self._max_wait_seconds
        }
        self._waiting_since = {stream: at for stream, at in since.items() if stream not in due}
        return due
