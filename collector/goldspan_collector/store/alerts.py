"""Reading and writing alerts, their acceptance and their deliveries."""

import json
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import filter_conditions
from goldspan_collector.store.monitors import ServiceStream
from goldspan_collector.store.schema.monitor_tables import ACCEPTANCES, ALERTS, DELIVERIES
from goldspan_collector.times import Period
from goldspan_stats.drift.incidents import Alert, Finding, Incidents, ModeRise
from goldspan_stats.drift.traffic import Slice

_REMEMBERED = 200  # Alerts of one stream that its monitors take into account.
_HOUR_NS = 3600 * 10**9


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """The attempts to send one message about an alert to one webhook."""

    id: str
    opened_ns: int  # The alert's `updated_ns`, so that each announcement is a message of its own.
    webhook: str
    state: str
    attempts: int = 0
    delivered: bool = False
    tried_ns: int = 0
    fault: str = ""


def incidents(store: Store, service: str, environment: str) -> Incidents:
    stream = ServiceStream(service, environment)
    return incidents_of(store, [stream])[stream]


def incidents_of(
    store: Store, streams: Collection[ServiceStream]
) -> dict[ServiceStream, Incidents]:
    found: dict[ServiceStream, list[Alert]] = {stream: [] for stream in streams}
    services = sorted({stream.service for stream in streams})
    limit = f"{_REMEMBERED} BY service, environment"
    where = "service IN {services:Array(String)}"
    for alert in _read(store, where, limit, services=services):
        found.get(ServiceStream(alert.service, alert.environment), []).append(alert)
    return {
        stream: Incidents(*stream, tuple(sorted(own, key=lambda alert: alert.opened_ns)))
        for stream, own in found.items()
    }


def listed(
    store: Store,
    *,
    state: str | None = None,
    period: Period | None = None,
    filters: Mapping[str, str] = {},
    limit: int,
) -> list[Alert]:
    """Those that fire first, then the latest first. `filters` may name a service or environment.

    With a period, they are those that fired at some time in it.
    """
    period = period or Period()
    where = f"""NOT withdrawn AND ({{state:String}} = '' OR state = {{state:String}})
        AND {Period(0, period.until_ns).of("started")}
        AND (resolved IS NULL OR {Period(period.since_ns).of("ifNull(ended, resolved)")})
        AND {" AND ".join(filter_conditions(Period(), filters))}"""
    return _read(store, where, limit, state=state or "", **filters)


def find(store: Store, alert_id: str) -> Alert | None:
    return next(iter(_read(store, "id = {id:String} AND NOT withdrawn", 1, id=alert_id)), None)


def current(store: Store, resolved_since_ns: int) -> list[Alert]:
    """Those that fire, or did since the start of the hour of `resolved_since_ns`."""
    where = "resolved IS NULL OR toUnixTimestamp64Nano(resolved) >= {since:Int64}"
    return _read(store, where, 10_000, since=resolved_since_ns // _HOUR_NS * _HOUR_NS)


def save(store: Store, before: Incidents, after: Incidents) -> None:
    save_all(store, [(before, after)])


def save_all(store: Store, changes: Iterable[tuple[Incidents, Incidents]]) -> None:
    """Writes the alerts that differ between each pair of an earlier and a later state."""
    changed = [new for before, after in changes for new in after.alerts if new not in before.alerts]
    store.insert(ALERTS, [_row(alert) for alert in changed])


def accept(store: Store, alert: Alert, latest_run_ns: int) -> None:
    row = {"id": alert.id, "accepted": time.time_ns(), "latest_run": latest_run_ns}
    store.insert(ACCEPTANCES, [row])


def deliveries(store: Store, alert_ids: Collection[str]) -> list[Delivery]:
    rows = store.poll(
        [DELIVERIES],
        """
        SELECT id, toUnixTimestamp64Nano(opened) AS opened_ns, webhook, state, attempts, delivered,
            toUnixTimestamp64Nano(tried) AS tried_ns, fault
        FROM alert_deliveries FINAL WHERE id IN {ids:Array(String)} ORDER BY tried
        """,
        ids=list(alert_ids),
    )
    return [Delivery(**row) for row in rows]


def save_delivery(store: Store, delivery: Delivery) -> None:
    row = {name.removesuffix("_ns"): value for name, value in asdict(delivery).items()}
    store.insert(DELIVERIES, [row])


def _read(store: Store, where: str, limit: int | str, **parameters: Any) -> list[Alert]:
    rows = store.poll(
        [ALERTS, ACCEPTANCES],
        f"""
        SELECT id, service, environment, findings, modes, withdrawn,
            toUnixTimestamp64Nano(opened) AS opened_ns,
            toUnixTimestamp64Nano(resolved) AS resolved_ns,
            toUnixTimestamp64Nano(accepted) AS accepted_ns
        FROM alert_states WHERE {where} ORDER BY state, opened DESC, id LIMIT {limit}
        """,
        **parameters,
    )
    for row in rows:
        row["findings"] = tuple(map(_finding, json.loads(row["findings"])))
        row["modes"] = tuple(ModeRise(*each) for each in json.loads(row["modes"]))
    return [Alert(**row) for row in rows]


def _finding(fields: Row) -> Finding:
    fields["culprits"] = tuple(Slice(*part) for part in fields["culprits"])
    fields.setdefault("announced_culprits", fields["culprits"])  # Schema 1 stored none.
    fields["announced_culprits"] = tuple(Slice(*part) for part in fields["announced_culprits"])
    fields["examples"] = tuple(filter(None, fields["examples"]))  # Erased ones are blank.
    fields["subject"] = fields["subject"] and Slice(*fields["subject"])
    return Finding(**fields)


def _row(alert: Alert) -> Row:
    return {
        "id": alert.id,
        "written": time.time_ns(),
        "service": alert.service,
        "environment": alert.environment,
        "opened": alert.opened_ns,
        "resolved": alert.resolved_ns,
        "withdrawn": alert.withdrawn,
        "started": alert.start_ns,
        "ended": alert.end_ns,
        "monitor": alert.lead.monitor,
        "monitors": [finding.monitor for finding in alert.findings],
        "baseline": alert.lead.baseline,
        "current": alert.lead.current,
        "unit": alert.lead.unit,
        "culprits.dimension": [part.dimension for part in alert.culprits],
        "culprits.value": [part.value for part in alert.culprits],
        "examples": list(alert.lead.examples),
        "findings": json.dumps([asdict(finding) for finding in alert.findings]),
        "modes": json.dumps(alert.modes),
    }
