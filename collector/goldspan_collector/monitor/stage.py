"""The last stage of the work queue: it decides which streams have enough new runs for a check."""

import time
from collections.abc import Callable, Mapping

from goldspan_collector.limits import Limits
from goldspan_collector.monitor.monitor import Monitor
from goldspan_collector.monitor.scheduled_evaluations import ENVIRONMENT, check_canaries
from goldspan_collector.store import Store, monitors, queue
from goldspan_collector.store.monitors import ServiceStream

_RECEIPTS_AT_ONCE = 50_000
# While more traces are on their way, a stream waits for this many new runs and this share of the
# runs that a check of it reads, but never longer than the time limit.
_MIN_NEW_RUNS, _MIN_NEW_SHARE, _MAX_WAIT_SECONDS = 100, 0.1, 10.0
# A step reads about this many runs. Checking one more stream costs as much as reading 800.
_RUNS_IN_A_STEP, _RUNS_FOR_A_STREAM = 200_000, 800
_BEHIND_SECONDS = 180  # Once a stream has waited this long, the pauses are cut short.


class MonitorStage:
    def __init__(
        self,
        store: Store,
        monitor: Monitor,
        after_check: Callable[[], None],
        max_wait_seconds: float = _MAX_WAIT_SECONDS,
        evaluation_rounds: int = Limits.evaluation_rounds,
        runs_in_a_step: int = _RUNS_IN_A_STEP,
    ) -> None:
        self._evaluation_rounds = evaluation_rounds
        self._store, self._monitor, self._after_check = store, monitor, after_check
        self._max_wait_seconds, self._runs_in_a_step = max_wait_seconds, runs_in_a_step
        self._waiting_since: dict[ServiceStream, float] = {}

    def step(self) -> float:
        """Checks the streams that are due, and returns the seconds to pause for."""
        started = time.monotonic()
        due = self._most_urgent(self._due(started), started)
        # Read before the runs are, so that every receipt that is closed has had its check.
        services = {stream.service for stream in due}
        receipts = queue.for_monitors(self._store, services, _RECEIPTS_AT_ONCE) if due else []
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
        self._waiting_since = {s: at for s, at in self._waiting_since.items() if s not in due}
        behind = started - min(self._waiting_since.values(), default=started) > _BEHIND_SECONDS
        # However heavy a check is, monitoring takes about a tenth of the time, or half if behind.
        return min(max(1.0, (1 if behind else 9) * (time.monotonic() - started)), 15.0)

    def _due(self, now: float) -> dict[ServiceStream, int]:
        """The streams to check, each with its number of new runs."""
        new, more_coming = monitors.unchecked(self._store)
        self._waiting_since = {stream: self._waiting_since.get(stream, now) for stream in new}
        waited = now - min(self._waiting_since.values(), default=now)
        if not more_coming or waited >= self._max_wait_seconds:
            return new  # All of them, since they share the queries.
        return {
            stream: count
            for stream, count in new.items()
            if count >= max(_MIN_NEW_RUNS, _MIN_NEW_SHARE * self._monitor.runs_read(stream))
        }

    def _most_urgent(self, due: Mapping[ServiceStream, int], now: float) -> set[ServiceStream]:
        """As many as one step takes: first the alarming ones, then by their delay for the cost."""
        costs = {stream: self._monitor.runs_read(stream) + _RUNS_FOR_A_STREAM for stream in due}
        if sum(costs.values()) <= self._runs_in_a_step:
            return set(due)
        alarming = self._monitor.alarming(due)

        def urgency(stream: ServiceStream) -> tuple[bool, float]:
            waited = now - self._waiting_since[stream]
            return stream in alarming, due[stream] * (1 + waited) / costs[stream]

        chosen, left = set(), self._runs_in_a_step
        for stream in sorted(due, key=urgency, reverse=True):
            if left > 0:
                chosen.add(stream)
                left -= costs[stream]
        return chosen
