"""Alerts: the list, one of them, and accepting a change as the new baseline."""

import time
from typing import Any

from goldspan_collector.monitor.messages import as_json
from goldspan_collector.queries.errors import ConflictError, NotFoundError
from goldspan_collector.store import Store, alerts, monitors, queue, readings
from goldspan_collector.times import Period, iso
from goldspan_stats.drift.incidents import Alert


def list_alerts(
    store: Store, *, state: str | None = None, service: str | None = None, limit: int = 200
) -> list[dict[str, Any]]:
    """Returns the firing alerts first, then the others from the latest back."""
    found = alerts.listed(store, state=state, service=service, limit=limit)
    return [as_json(alert) for alert in found]


def describe_alert(store: Store, alert_id: str) -> dict[str, Any]:
    """One alert, with the attempts to deliver it."""
    described = as_json(find_alert(store, alert_id))
    deliveries = [
        {
            "state": each.state,
            "delivered": each.delivered,
            "attempts": each.attempts,
            "tried": iso(each.tried_ns),
            "fault": each.fault or None,
        }
        for each in alerts.deliveries(store, [alert_id])
    ]
    return described | {"deliveries": deliveries}


def accept_alert(store: Store, alert_id: str) -> dict[str, Any]:
    """Resolves the alert, and moves the baselines of the monitors that were firing in it."""
    alert = find_alert(store, alert_id)
    if alert.accepted_ns is None:
        if alert.state == "resolved":
            raise ConflictError("the alert has resolved, so there is no change to accept")
        stream = monitors.ServiceStream(alert.service, alert.environment)
        latest = monitors.last_windows(store, {stream: [Period()]}, 1).get(stream)
        alerts.accept(store, alert, latest[0].period.until_ns if latest else time.time_ns())
        queue.add_for_monitors(store, alert.id, *stream)  # So that their state follows at once.
    return as_json(find_alert(store, alert_id))


def list_monitors(store: Store, service: str | None = None) -> list[dict[str, Any]]:
    """Each monitor's state and figures at its last check."""
    return [
        {
            "service": row["service"] or None,
            "environment": row["environment"] or None,
            **{key: row[key] for key in ("monitor", "state", "baseline", "current")},
            "checked": iso(row["checked_ns"]),
        }
        for row in readings.latest(store, service)
    ]


def find_alert(store: Store, alert_id: str) -> Alert:
    alert = alerts.find(store, alert_id)
    if alert is None:
        raise NotFoundError(f"there is no alert {alert_id[:40]!r}; see `goldspan alerts list`")
    return alert
