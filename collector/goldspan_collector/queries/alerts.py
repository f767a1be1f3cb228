"""Alerts: the list, one of them, and accepting a change as the new baseline."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from goldspan_collector.monitor.messages import as_json
from goldspan_collector.queries import failures
from goldspan_collector.queries.errors import ConflictError, NotFoundError
from goldspan_collector.store import Store, alerts, monitors, queue, readings
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period, iso
from goldspan_stats.drift.incidents import Alert


def list_alerts(
    store: Store,
    period: Period,
    filters: Mapping[str, str],
    state: str | None = None,
    limit: int = 200,
) -> list[dict[str, Any]]:
    """Returns the firing alerts first, then the others from the latest back."""
    found = alerts.listed(store, state=state, period=period, filters=filters, limit=limit)
    return _with_titles(store, found)


def describe_alert(store: Store, alert_id: str) -> dict[str, Any]:
    """One alert, with the attempts to deliver it."""
    (described,) = _with_titles(store, [find_alert(store, alert_id)])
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
            raise ConflictError("The alert has resolved, so there is no change to accept.")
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


def mode_titles(store: Store, found: Sequence[Alert]) -> dict[str, str]:
    """The title of each failure mode that these alerts list, or else its label."""
    labels = {rise.id: rise.label for alert in found for rise in alert.modes}
    since_ns = min((alert.start_ns for alert in found if alert.modes), default=0)
    return labels | failures.titles(store, Selection(period=Period(since_ns)), labels)


def _with_titles(store: Store, found: Sequence[Alert]) -> list[dict[str, Any]]:
    """A title may quote a conversation, so the API has it and a webhook does not."""
    titles, described = mode_titles(store, found), [as_json(alert) for alert in found]
    for mode in (mode for alert in described for mode in alert["failure_modes"]):
        mode["title"] = titles[mode["id"]]
    return described


def find_alert(store: Store, alert_id: str) -> Alert:
    alert = alerts.find(store, alert_id)
    if alert is None:
        raise NotFoundError(f"There is no alert {alert_id[:40]!r}. See `goldspan alerts list`.")
    return alert
