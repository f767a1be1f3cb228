"""Monitors and alerts: feeding the drift tests, keeping incidents, and calling webhooks."""

from goldspan_collector.monitor.config import AlertsConfig, MonitorsConfig
from goldspan_collector.monitor.monitor import Monitor
from goldspan_collector.monitor.reporting import clear, report

__all__ = ["AlertsConfig", "Monitor", "MonitorsConfig", "clear", "report"]
