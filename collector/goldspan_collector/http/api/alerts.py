"""Alerts: the list, one of them, and accepting a change as the new baseline."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, PeriodDep
from goldspan_collector.queries import alerts

router = APIRouter(prefix="/api", tags=["alerts"])


@router.get("/alerts")
def list_alerts(
    collector: CollectorDep,
    period: PeriodDep,
    state: Literal["firing", "resolved"] | None = None,
    service: str | None = None,
    environment: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 200,
) -> list[dict[str, Any]]:
    """Those that fire first, then the latest first."""
    given = {"service": service, "environment": environment}
    filters = {name: value for name, value in given.items() if value}
    return alerts.list_alerts(collector.store, period, filters, state, limit)


@router.get("/alerts/{alert_id}")
def get_alert(collector: CollectorDep, alert_id: str) -> dict[str, Any]:
    """One alert, with the attempts to deliver it."""
    return alerts.describe_alert(collector.store, alert_id)


@router.post("/alerts/{alert_id}/accept")
def accept_alert(collector: CollectorDep, alert_id: str) -> dict[str, Any]:
    """Resolves the alert, and moves the baselines of the monitors that were firing in it."""
    return alerts.accept_alert(collector.store, alert_id)


@router.get("/monitors")
def list_monitors(collector: CollectorDep, service: str | None = None) -> list[dict[str, Any]]:
    """Whether each monitor is learning, quiet, firing or accepted, and when it last looked."""
    return alerts.list_monitors(collector.store, service)
