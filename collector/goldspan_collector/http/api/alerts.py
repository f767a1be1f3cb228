"""Alerts: the list, one of them, and accepting a change as the new baseline."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.monitor.messages import as_json
from goldspan_collector.store import Store, alerts, monitors
from goldspan_collector.times import Period, iso
from goldspan_stats.drift.incidents import Alert

router = APIRouter(prefix="/api/alerts", tags=["alerts"])


@router.get("")
def list_alerts(
    collector: CollectorDep,
    state: Literal["firing", "resolved"] | None = None,
    service: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 200,
) -> list[dict[str, Any]]:
    """Those that fire first, then the latest first."""
    found = alerts.listed(collector.store, state=state, service=service, limit=limit)
    return [as_json(alert) for alert in found]


@router.get("/{alert_id}")
def get_alert(collector: CollectorDep, alert_id: str) -> dict[str, Any]:
    """One alert, with the attempts to deliver it."""
    described = as_json(find_alert(collector.store, alert_id))
    deliveries = [
        {
            "state": each.state,
            "delivered": each.delivered,
            "attempts": each.attempts,
            "tried": iso(each.tried_ns),
            "fault": each.fault or None,
        }
        for each in alerts.deliveries(collector.store, [alert_id])
    ]
    return described | {"deliveries": deliveries}


@router.post("/{alert_id}/accept")
def accept_alert(collector: CollectorDep, alert_id: str) -> dict[str, Any]:
    """Resolves the alert, and makes the traffic since its start the baseline."""
    store = collector.store
    alert = find_alert(store, alert_id)
    if alert.accepted_ns is None:
        if alert.state == "resolved":
            raise HTTPException(409, "the alert has resolved, so there is no change to accept")
        latest = monitors.stretch(
            store, monitors.Stream(alert.service, alert.environment), Period(), 1
        )
        alerts.accept(store, alert, latest.period.until_ns if latest else time.time_ns())
    return as_json(find_alert(store, alert_id))


def find_alert(store: Store, alert_id: str) -> Alert:
    alert = alerts.find(store, alert_id)
    if alert is None:
        raise HTTPException(404, f"there is no alert {alert_id[:40]!r}; see `goldspan alerts list`")
    return alert
