"""Alerts: the list, one of them, and accepting a change as the new baseline."""

import time
from typing import Any

from goldspan_collector.monitor.messages import as_json
from goldspan_collector.queries.errors import ConflictError, NotFoundError
from goldspan_collector.store import Store, alerts, monitors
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
    """Resolves the alert, and makes the traffic since its start the baseline."""
    alert = find_alert(store, alert_id)
    if alert.accepted_ns is None:
        if alert.state == "resolved":
            raise ConflictError("the alert has resolved, so there is no change to accept")
        latest = monitors.last_window(
            store, monitors.Stream(alert.service, alert.environment), Period(), 1
        )
        alerts.accept(store, alert, latest.period.until_ns if latest else time.time_ns())
    return as_json(find_alert(store, alert_id))


def find_alert(store: Store, alert_id: str) -> Alert:
    alert = alerts.find(store, alert_id)
    if alert is None:
        raise NotFoundError(f"there is no alert {alert_id[:40]!r}; see `goldspan alerts list`")
    return alert
