"""Fixed limits on a rate or on the 95th percentile of latency, over the latest runs."""

from dataclasses import replace

import numpy as np

from goldspan_stats.drift.culprits import blame, examples
from goldspan_stats.drift.incidents import Finding
from goldspan_stats.drift.series import MonitoredMetric, Series, dispersion, divergence
from goldspan_stats.drift.traffic import Floats, Traffic
from goldspan_stats.drift.watch import MonitorReading

RANK = 3
_WINDOW = 500
_MIN_RUNS = 20
_BREACH = 3.0  # A log likelihood ratio: about 99% sure, one-sided.


def watch_rate_limit(
    traffic: Traffic, monitor: str, values: Floats, limit: float, known: Finding | None
) -> MonitorReading:
    """Fires when the rate is surely over the limit, and ends when it is no longer over it."""
    metric = MonitoredMetric(name=monitor, kind="rate", min_change=0)
    series = Series.of(traffic, metric, values, np.ones(len(traffic), dtype=np.bool_))
    if len(series) < _MIN_RUNS:
        return MonitorReading(monitor=monitor)
    series = series.pooled()
    latest = slice(-_WINDOW, None)
    rate = series.mean(latest)
    size = len(series.x[latest]) / dispersion(series, latest)
    if known is None and (rate <= limit or size * divergence(rate, limit) < _BREACH):
        return MonitorReading(monitor=monitor, baseline=limit, current=rate)
    if known and rate <= limit:
        ended = replace(known, end_ns=max(series.time_ns(-1), known.start_ns))
        return MonitorReading(monitor=monitor, baseline=limit, current=rate, finding=ended)
    excess = series.weight * (series.x - (limit + rate) / 2)
    start = int(np.argmax(np.cumsum(excess[::-1])[::-1]))
    start, culprits = blame(series, start)
    if known and known.start_ns < traffic.complete_since_ns:
        return MonitorReading.of(replace(known, baseline=limit, current=rate))
    finding = Finding(
        monitor=monitor,
        baseline=limit,
        current=rate,
        start_ns=series.time_ns(start),
        culprits=culprits,
        examples=examples(series, start, culprits),
        detail="over its fixed limit",
        rank=RANK,
    )
    return MonitorReading.of(finding)


def watch_p95_limit(
    traffic: Traffic, monitor: str, latency_ms: Floats, limit: float, known: Finding | None
) -> MonitorReading:
    """The 95th percentile is over the limit exactly when more than 5% of the runs are."""
    timed = np.isfinite(latency_ms)
    slow = np.where(timed, latency_ms > limit, np.nan)
    reading = watch_rate_limit(traffic, monitor, slow, 0.05, known)
    if reading.current is None:
        return reading
    latest, weights = latency_ms[timed][-_WINDOW:], traffic.weight[timed][-_WINDOW:]
    p95 = float(np.quantile(latest, 0.95, weights=weights, method="inverted_cdf"))
    finding = reading.finding
    if finding and finding.end_ns is None:
        finding = replace(finding, baseline=limit, current=p95, unit="ms")
    return MonitorReading(monitor=monitor, baseline=limit, current=p95, finding=finding)
