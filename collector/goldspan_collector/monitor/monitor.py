"""Checks of many streams at once, with the same few queries however many there are.

Every check starts from the store. What is kept in memory only saves work.
"""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from goldspan_collector.monitor.checks import StreamCheck, surprise
from goldspan_collector.monitor.config import SILENCE, MonitorsConfig
from goldspan_collector.monitor.failure_modes import FailureMonitor
from goldspan_collector.monitor.traffic import read_samples, read_traffic
from goldspan_collector.store import Store, StoreError, alerts, failures, monitors, readings
from goldspan_collector.store.client import in_chunks
from goldspan_collector.store.monitors import ServiceStream, Window
from goldspan_collector.store.readings import StoredReading
from goldspan_collector.times import Period
from goldspan_stats.drift.incidents import Finding, Incidents
from goldspan_stats.drift.metrics import MIXES, TOPICS
from goldspan_stats.drift.traffic import DAY_NS, LATEST_RUNS, MINUTE_NS, Traffic

logger = logging.getLogger(__name__)

# One read takes at most this many streams, and about this many runs.
_STREAMS_AT_ONCE, _RUNS_AT_ONCE = 250, 200_000
_RUNS_BETWEEN_TOPIC_CHECKS = 32  # Those read text, and their shortest window is 128 runs.
_NEWEST_RUNS, _ALARMING = 12, 4.0  # For `alarming`: how many new runs, and their log ratio.


class Monitor:
    def __init__(
        self, config: MonitorsConfig, store: Store, latest_runs: int = LATEST_RUNS
    ) -> None:
        self._config, self._store, self._latest_runs = config, store, latest_runs
        self._failures = FailureMonitor(config, store)
        self._windows: dict[ServiceStream, Window] = {}  # Of each stream's last check.
        self._shares: dict[ServiceStream, dict[str, float]] = {}  # As of that check too.
        self._topics_checked: dict[ServiceStream, int] = {}  # The time of the latest run then.

    def runs_read(self, stream: ServiceStream) -> int:
        """How many runs the stream's last check took as its latest."""
        return self._windows[stream].rows if stream in self._windows else 0

    def check(self, streams: Collection[ServiceStream]) -> None:
        """Looks at streams that have new runs or verdicts, and stores their alerts and readings."""
        for chunk in in_chunks(sorted(streams), _STREAMS_AT_ONCE):
            for group in _groups(self._latest_windows(chunk)):
                self._check_group(group)

    def alarming(self, streams: Collection[ServiceStream]) -> set[ServiceStream]:
        """The streams whose runs since their last check look like the start of an outage.

        This reads a few runs of each, and only says which to check first.
        """
        found = set()
        for chunk in in_chunks(self._shares.keys() & streams, _STREAMS_AT_ONCE):
            since = {stream: [Period(self._windows[stream].period.until_ns)] for stream in chunk}
            newest = monitors.last_windows(self._store, since, _NEWEST_RUNS)
            periods = {stream: [window.period] for stream, (window,) in newest.items()}
            found |= {
                stream
                for stream, traffic in monitors.read(self._store, periods).items()
                if surprise(traffic, self._shares[stream]) >= _ALARMING
            }
        return found

    def check_silence(self) -> None:
        limit = self._config.silence_minutes
        if limit is None:
            return
        now_ns, arrivals = time.time_ns(), readings.arrivals(self._store)
        before, after = alerts.incidents_of(self._store, arrivals), {}
        for stream, arrived_ns in arrivals.items():
            minutes = (now_ns - arrived_ns) / MINUTE_NS
            if minutes < limit:
                after[stream] = before[stream].end(SILENCE, now_ns, now_ns)
                continue
            finding = Finding(
                monitor=SILENCE,
                baseline=limit,
                current=max(limit, minutes // 1),  # Whole minutes, or each check would rewrite it.
                start_ns=arrived_ns,
                detail="no traces are arriving",
                unit="minutes",
            )
            after[stream] = before[stream].record(finding, now_ns)
        alerts.save_all(self._store, [(before[stream], after[stream]) for stream in after])

    def _latest_windows(self, streams: Sequence[ServiceStream]) -> dict[ServiceStream, Window]:
        """A full window only moves forward, so the search begins where the last one began."""
        size = self._latest_runs
        within = {
            stream: [Period(self._windows[stream].period.since_ns)]
            if self.runs_read(stream) == size
            else [Period()]
            for stream in streams
        }
        found = monitors.last_windows(self._store, within, size)
        shrunk = {  # By erasure or retention, or as rows of one run were merged.
            stream: [Period()]
            for stream, (period,) in within.items()
            if period.since_ns and sum(each.rows for each in found.get(stream, ())) < size
        }
        found |= monitors.last_windows(self._store, shrunk, size)
        latest = {stream: found[stream][0] for stream in streams if stream in found}
        self._windows |= latest
        return latest

    def _check_group(self, latest: Mapping[ServiceStream, Window]) -> None:
        store, config, now_ns = self._store, self._config, time.time_ns()
        before = alerts.incidents_of(store, latest)
        busy = {stream for stream, window in latest.items() if window.rows == self._latest_runs}
        traffic = read_traffic(store, latest, before, busy)
        of_busy = {stream: each for stream, each in traffic.items() if stream in busy}
        samples = read_samples(store, of_busy, before, self._latest_runs)
        cost_limit = config.limits.daily_cost_usd
        costs = monitors.costs(store, _last_days(latest)) if cost_limit else {}
        checks: dict[ServiceStream, StreamCheck] = {}
        for stream, scored in traffic.items():
            with _logging_faults(f"The monitors of {stream.service!r}"):
                check = StreamCheck(config, scored, before[stream], now_ns)
                check.watch_rates_and_levels(samples.get(stream, {}))
                check.watch_mixes()
                if cost_limit:
                    check.watch_daily_cost(cost_limit, *costs.get(stream, (0.0, [])))
                checks[stream] = check
        self._watch_topics(
            {s: check for s, check in checks.items() if self._topics_are_due(s, traffic[s].runs)}
        )
        checked: dict[ServiceStream, Incidents] = {}
        seen: list[StoredReading] = []
        for stream, check in checks.items():
            checked[stream], self._shares[stream] = check.finish(), check.shares()
            if config.silence_minutes is None:
                checked[stream] = checked[stream].end(SILENCE, check.last_ns, now_ns)
            seen += _worth_storing(stream, check)
        regressed: list[failures.ModeState] = []
        with _logging_faults("The monitor of failure modes"):
            checked, regressed = self._failures.check(latest, traffic, checked, now_ns)
        alerts.save_all(store, [(before[stream], after) for stream, after in checked.items()])
        failures.save_states(store, regressed)
        readings.save(store, seen)
        if config.silence_minutes is not None:
            readings.save_arrivals(store, {s: window.arrived_ns for s, window in latest.items()})

    def _topics_are_due(self, stream: ServiceStream, runs: Traffic) -> bool:
        checked_ns = self._topics_checked.get(stream, 0)
        new = (runs.time_ns > checked_ns).sum()
        if TOPICS in self._config.ignore or (checked_ns and new < _RUNS_BETWEEN_TOPIC_CHECKS):
            return False
        if runs.time_ns[-1] - runs.time_ns[0] >= DAY_NS:  # Until then the check reads no text.
            self._topics_checked[stream] = min(int(runs.time_ns[-1]), time.time_ns())
        return True

    def _watch_topics(self, checks: Mapping[ServiceStream, StreamCheck]) -> None:
        inputs = monitors.inputs(self._store, (check.topic_rows() for check in checks.values()))
        for stream, check in checks.items():
            with _logging_faults(f"The monitor of the topics of {stream.service!r}"):
                check.watch_topics(inputs)


@contextmanager
def _logging_faults(monitor: str) -> Iterator[None]:
    """A monitor that failed would fail again, and hold up every other one for good."""
    try:
        yield
    except StoreError:
        raise
    except Exception:
        logger.exception("%s failed on the latest runs.", monitor)


def _groups(latest: Mapping[ServiceStream, Window]) -> Iterator[dict[ServiceStream, Window]]:
    """Small streams come first, so that their alerts wait for no large one."""
    group: dict[ServiceStream, Window] = {}
    runs = 0
    for stream, window in sorted(latest.items(), key=lambda each: each[1].rows):
        if group and runs + window.rows > _RUNS_AT_ONCE:
            yield group
            group, runs = {}, 0
        group[stream] = window
        runs += window.rows
    if group:
        yield group


def _last_days(latest: Mapping[ServiceStream, Window]) -> dict[ServiceStream, Period]:
    """The UTC day of each stream's latest run."""
    ends = {stream: window.period.until_ns for stream, window in latest.items()}
    return {stream: Period((end - 1) // DAY_NS * DAY_NS, end) for stream, end in ends.items()}


def _worth_storing(stream: ServiceStream, check: StreamCheck) -> list[StoredReading]:
    """Leaves out the monitors of figures that no run has, such as an unreported confidence."""
    return [
        StoredReading(stream, check.last_ns, reading, state)
        for reading in check.service.readings
        if (state := check.service.state(reading)) != "learning"
        or reading.current is not None
        or reading.monitor in (*MIXES, TOPICS)
    ]
