"""The monitor's step. It keeps nothing in memory: every check starts from the store."""

import logging
import time
from collections.abc import Collection

from goldspan_collector.monitor.config import SILENCE, AlertsConfig, MonitorsConfig
from goldspan_collector.monitor.readings import LIMIT_SUFFIX, Check
from goldspan_collector.monitor.webhooks import deliver
from goldspan_collector.store import Store, StoreError, alerts, monitors
from goldspan_collector.store.monitors import Stream
from goldspan_collector.times import Period
from goldspan_stats.drift.incidents import Finding
from goldspan_stats.drift.monitoring import ServiceCheck
from goldspan_stats.drift.traffic import LATEST_RUNS, MINUTE_NS

logger = logging.getLogger(__name__)


class Monitor:
    def __init__(self, config: MonitorsConfig, alerts_config: AlertsConfig, store: Store) -> None:
        self._config = config
        self._alerts_config = alerts_config
        self._store = store

    def check(self, changed: Collection[tuple[str | None, str | None]]) -> None:
        """Looks at the streams (service, environment) that have new runs or verdicts."""
        for stream in sorted({Stream(service or "", where or "") for service, where in changed}):
            try:
                self._check(stream)
            except StoreError:
                raise
            except Exception:  # It would fail again, and hold up every other stream for good.
                logger.exception("The monitors of %r failed on its latest runs", stream.service)
        if self._config.silence_minutes is not None:
            self._check_silence(self._config.silence_minutes)
        deliver(self._store, self._alerts_config)

    def _check(self, stream: Stream) -> None:
        store, now_ns = self._store, time.time_ns()
        latest = monitors.last_window(store, stream, Period(), LATEST_RUNS)
        if latest is None:
            return
        last_ns = latest.period.until_ns - 1
        before = alerts.incidents(store, *stream)
        check = Check(self._config, store, stream, before, latest)
        traffic = check.traffic()
        readings = list(check.readings(traffic))
        service = ServiceCheck(traffic, before, now_ns)
        service.add(readings)
        after = service.incidents
        in_use = {reading.monitor for reading in readings}
        for finding in [finding for alert in after.alerts for finding in alert.findings]:
            ours = finding.found_ns is not None or finding.monitor.endswith(LIMIT_SUFFIX)
            if ours and finding.monitor not in in_use:  # It was turned off, or its scorer is gone.
                after = after.end(finding.monitor, last_ns, now_ns)
        if self._config.silence_minutes is None:
            after = after.end(SILENCE, last_ns, now_ns)
        else:
            monitors.mark_arrival(store, stream, latest.period)
        alerts.save(store, before, after)
        firing = {name for name in in_use if after.open_finding(name)}
        monitors.save_readings(store, stream, last_ns, readings, firing)

    def _check_silence(self, limit: float) -> None:
        now_ns = time.time_ns()
        for stream, arrived_ns in monitors.arrivals(self._store).items():
            minutes = (now_ns - arrived_ns) / MINUTE_NS
            if minutes < limit:
                clear(self._store, stream, SILENCE)
                continue
            finding = Finding(
                monitor=SILENCE,
                baseline=limit,
                current=max(limit, minutes // 1),  # Whole minutes, or each check would rewrite it.
                start_ns=arrived_ns,
                detail="no traces are arriving",
                unit="minutes",
            )
            report(self._store, stream, finding)


def report(store: Store, stream: tuple[str | None, str | None], finding: Finding) -> None:
    """Opens an alert for a finding made elsewhere, or brings the one that it has up to date.

    Call it from the monitor's thread: two writers could overwrite each other's findings.
    """
    before = alerts.incidents(store, stream[0] or "", stream[1] or "")
    alerts.save(store, before, before.record(finding, time.time_ns()))


def clear(
    store: Store, stream: tuple[str | None, str | None], monitor: str, end_ns: int | None = None
) -> None:
    """Ends what `report` opened under a monitor's name, if anything."""
    before = alerts.incidents(store, stream[0] or "", stream[1] or "")
    alerts.save(store, before, before.end(monitor, end_ns or time.time_ns(), time.time_ns()))
