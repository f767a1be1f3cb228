"""The agents' own figures, for /metrics.

They are gauges over a window, since a late span or an erasure would make a counter go down.
"""

import math
import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from goldspan_collector.collector import Collector
from goldspan_collector.store import services

_COUNTS = {
    "runs": "Production runs that arrived in the window.",
    "errors": "Those of the runs that ended in an error.",
    "tool_errors": "Those of the runs in which a tool failed.",
    "unpriced_calls": "Model calls of those runs that the cost leaves out.",
}
_SUMS = {
    "cost_usd": "What those runs cost. Absent while it is unknown.",
    "input_tokens": "The input tokens of those runs. Absent while they are unknown.",
    "output_tokens": "The output tokens of those runs. Absent while they are unknown.",
}
_RATES = {
    "failure_rate": ("estimate", "The share of those runs that fail. Absent with no verdict."),
    "failure_rate_low": ("low", "The lower bound of that share's 95% interval."),
    "failure_rate_high": ("high", "The upper bound of that share's 95% interval."),
    "verdicts": ("n", "The verdicts on which that share rests."),
}


def of_agents(collector: Collector) -> Iterator[Metric]:
    config, limits = collector.config.metrics, collector.limits
    seconds = config.window_minutes * 60
    found = services.figures(
        collector.store,
        time.time_ns() - round(seconds * 1e9),
        {"environment": config.environment} if config.environment else {},
        limits.metrics_services,
        limits.metrics_scorers,
    )
    yield GaugeMetricFamily("goldspan_agent_window_seconds", "The window's length.", seconds)
    for name, meaning in (_COUNTS | _SUMS).items():
        family = GaugeMetricFamily(f"goldspan_agent_{name}", meaning, labels=("service",))
        for service, row in found.totals.items():
            if (value := row.get(name, 0)) is not None:
                family.add_metric((service,), value)
        yield family
    latency = GaugeMetricFamily(
        "goldspan_agent_latency_seconds", "Their latency.", labels=("service", "percentile")
    )
    for service, row in found.totals.items():
        for level, value in zip(services.QUANTILES, row.get("latency_seconds") or (), strict=False):
            if not math.isnan(value):
                latency.add_metric((service, f"{100 * level:g}"), value)
    yield latency
    for name, (column, meaning) in _RATES.items():
        family = GaugeMetricFamily(f"goldspan_scorer_{name}", meaning, labels=("service", "scorer"))
        for rate in found.rates:
            if rate[column] is not None:
                family.add_metric((rate["one"], rate["name"]), rate[column])
        yield family
