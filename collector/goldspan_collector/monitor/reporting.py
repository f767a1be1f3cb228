"""Alerts for findings that are made outside the monitors, such as by a scheduled evaluation.

Call these from the monitors' thread: two writers could overwrite each other's findings.
"""

import time

from goldspan_collector.store import Store, alerts
from goldspan_stats.drift.incidents import Finding


def report(store: Store, stream: tuple[str | None, str | None], finding: Finding) -> None:
    """Opens an alert for a finding, or updates the one that it has."""
    before = alerts.incidents(store, stream[0] or "", stream[1] or "")
    alerts.save(store, before, before.record(finding, time.time_ns()))


def clear(
    store: Store, stream: tuple[str | None, str | None], monitor: str, end_ns: int | None = None
) -> None:
    """Ends what `report` opened under a monitor's name, if anything."""
    before = alerts.incidents(store, stream[0] or "", stream[1] or "")
    alerts.save(store, before, before.end(monitor, end_ns or time.time_ns(), time.time_ns()))
