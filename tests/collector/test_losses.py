"""What a sender dropped shows on the health page, and failing writes show in /health."""

import re

import httpx2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from goldspan.export.destination import DropReport
from goldspan.export.exporters import destination_factory
from support.collector import running
from support.otlp import agent, request


def test_the_health_page_counts_each_report_of_dropped_spans_once():
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
    span = provider.get_tracer("test").start_span("turn")
    span.end()
    with running() as collector:
        destination = destination_factory(None, collector.url, None)()
        for report in (DropReport("a", 106), DropReport("a", 106), DropReport("b", 11)):
            destination.export([span], report)

        page = collector.http.get("/dashboards/health").text

    table = re.sub(r"(<[^>]*>|\s)+", " ", page.partition("Dropped by senders")[2])
    assert " shop 117 " in table


def test_health_is_not_ready_while_writes_fail():
    with running() as collector:
        collector.store.execute("ALTER TABLE records ADD CONSTRAINT full CHECK minute = 0")
        try:
            refused = collector.post(request(agent("Hi", "Hello")).SerializeToString())
            health = httpx2.get(f"{collector.url}/health")
            alive = httpx2.get(f"{collector.url}/health?probe=live")
        finally:
            collector.store.execute("ALTER TABLE records DROP CONSTRAINT full")
        assert (refused.status_code, health.status_code, alive.status_code) == (503, 503, 200)
        assert "Writes to the store fail" in health.json()["detail"]

        collector.send(agent("Hi", "Hello"))

        assert collector.get("/health") == {"status": "ok"}
