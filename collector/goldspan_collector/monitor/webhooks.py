"""Telling webhooks of alerts: at least once each, with the attempts kept in the store."""

import hashlib
import logging
import time
from dataclasses import replace

import httpx2

from goldspan_collector.monitor.config import AlertsConfig, Webhook
from goldspan_collector.monitor.messages import as_json, as_slack
from goldspan_collector.store import Store, alerts
from goldspan_collector.store.alerts import Delivery
from goldspan_stats.drift.incidents import Alert
from goldspan_stats.drift.traffic import DAY_NS, MINUTE_NS

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_IDLE_SECONDS, _BUSY_SECONDS = 5, 2  # A check of the monitors ends either pause.
_FIRST_PAUSE_NS = 2 * 10**9
_LONGEST_PAUSE_NS = 10 * MINUTE_NS


def deliver(store: Store, config: AlertsConfig, now_ns: int | None = None) -> float:
    """Makes the attempts that are due, and returns the seconds until it should be called again."""
    now_ns = now_ns or time.time_ns()
    current = alerts.current(store, now_ns - DAY_NS)
    if not current:
        return _IDLE_SECONDS
    made = alerts.deliveries(store, [alert.id for alert in current])
    for webhook in config.webhooks:
        key = hashlib.sha256(f"{webhook.format} {webhook.address}".encode()).hexdigest()[:16]
        for alert in current:
            own = [each for each in made if (each.id, each.webhook) == (alert.id, key)]
            due = _due(alert, key, own, config, now_ns)
            if due is None:
                continue
            fault = _post(webhook, alert, config, _announced_ns(own))
            attempt = replace(due, attempts=due.attempts + 1, tried_ns=time.time_ns())
            alerts.save_delivery(store, replace(attempt, delivered=not fault, fault=fault))
            if fault:
                host = httpx2.URL(webhook.address).host  # The rest of the address is a secret.
                logger.warning("Will try again to send alert %s to %s: %s", alert.id, host, fault)
                break  # One dead webhook costs one time-out, not one for each alert.
    return _BUSY_SECONDS


def _due(
    alert: Alert, webhook: str, made: list[Delivery], config: AlertsConfig, now_ns: int
) -> Delivery | None:
    told_ns = _announced_ns(made)
    if alert.state == "resolved":
        if told_ns is None:  # Nobody hears of the end of an alert without its start.
            return None
    elif told_ns is None:
        if now_ns - alert.opened_ns < config.min_minutes * MINUTE_NS:
            return None
    elif told_ns >= alert.updated_ns:
        return None
    for each in made:
        if (each.opened_ns, each.state) == (alert.updated_ns, alert.state):
            pause = min(_FIRST_PAUSE_NS * 2 ** min(each.attempts - 1, 20), _LONGEST_PAUSE_NS)
            return each if now_ns >= each.tried_ns + pause else None
    return Delivery(id=alert.id, opened_ns=alert.updated_ns, webhook=webhook, state=alert.state)


def _announced_ns(made: list[Delivery]) -> int | None:
    """The `updated_ns` in the last message that a webhook got, unless that told of the end."""
    last = next((each for each in reversed(made) if each.delivered), None)
    return last.opened_ns if last and last.state == "firing" else None


def _post(webhook: Webhook, alert: Alert, config: AlertsConfig, told_ns: int | None) -> str:
    """Sends one message. Returns what went wrong, or an empty string."""
    slack = webhook.format == "slack"
    body = as_slack(alert, config.public_url, told_ns) if slack else as_json(alert)
    headers = {"Idempotency-Key": f"{alert.id}-{alert.updated_ns}-{alert.state}"}
    try:
        with httpx2.stream(
            "POST", webhook.address, json=body, headers=headers, timeout=_TIMEOUT_SECONDS
        ) as response:
            return "" if response.is_success else f"HTTP {response.status_code}"
    except httpx2.HTTPError as error:
        return type(error).__name__
