"""What the monitors saw in their checks, and when each stream's last run arrived."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.monitors import ServiceStream
from goldspan_collector.store.schema.monitor_tables import READINGS, STREAMS
from goldspan_stats.drift.monitoring import MonitorState
from goldspan_stats.drift.watch import MonitorReading


@dataclass(frozen=True)
class StoredReading:
    stream: ServiceStream
    time_ns: int  # Of the latest run.
    reading: MonitorReading
    state: MonitorState


def save(store: Store, readings: Iterable[StoredReading]) -> None:
    written = time.time_ns()
    rows = [
        {
            **each.stream._asdict(),
            "time": min(each.time_ns // (60 * 10**9) * 60, 2**32 - 1),
            "written": written,
            "monitor": each.reading.monitor,
            "baseline": math.nan if each.reading.baseline is None else each.reading.baseline,
            "current": math.nan if each.reading.current is None else each.reading.current,
            "firing": each.state == "firing",
            "state": each.state,
        }
        for each in readings
    ]
    store.insert(READINGS, rows)


def latest(store: Store, service: str | None = None) -> list[Row]:
    """Each monitor's last reading."""
    return store.query(
        """
        SELECT service, environment, monitor, toString(last.1) AS state, last.2 AS baseline,
            last.3 AS current, checked_ns
        FROM (
            SELECT service, environment, monitor, max(written) AS checked_ns,
                argMax((state, baseline, current), written) AS last
            FROM monitor_readings WHERE {service:String} = '' OR service = {service:String}
            GROUP BY service, environment, monitor)
        ORDER BY service, environment, monitor
        """,
        service=service or "",
    )


def save_arrivals(store: Store, arrived_ns: Mapping[ServiceStream, int]) -> None:
    store.insert(STREAMS, [each._asdict() | {"arrived": at} for each, at in arrived_ns.items()])


def arrivals(store: Store) -> dict[ServiceStream, int]:
    rows = store.poll(
        [STREAMS],
        f"""SELECT service, environment, toUnixTimestamp64Nano(arrived) AS arrived_ns
        FROM {STREAMS.name} FINAL""",
    )
    return {ServiceStream(row["service"], row["environment"]): row["arrived_ns"] for row in rows}
