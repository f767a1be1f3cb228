"""Prometheus metrics. Those named goldspan_store_* are the same from every process of a store."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from importlib.metadata import version

from fastapi import APIRouter, Response
from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from goldspan_collector.collector import Collector
from goldspan_collector.http.api.agent_metrics import of_agents
from goldspan_collector.judging.health import RETRIED_CAUSES
from goldspan_collector.queries.doctor import spent_today
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import StoreError, alerts, processes, queue

logger = logging.getLogger(__name__)

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# These start at 0, since rate() cannot see the first step of a counter that was not there before.
_REFUSALS = (
    *("undecodable", "unauthorized", "foreign_host", "too_large", "unsupported_type"),
    *("unavailable", "overloaded", "too_slow"),
)

_Source = Callable[[Collector], Iterator[Metric]]


class Metrics:
    """One for each application, and not prometheus_client's registry of the whole process."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._reader = Pool("metrics", 2)
        self._readings: dict[_Source, Future[list[Metric]]] = {}
        self._of_store: list[Metric] = []
        self._of_agents: list[Metric] = []
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.durations = Histogram(
            "goldspan_http_request_duration_seconds",
            "Time until this process has answered a request.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._info = GaugeMetricFamily(
            "goldspan_info", "This process.", labels=("version", "role", "shard")
        )
        shard = f"{collector.shard.index}/{collector.shard.count}"
        shard = "" if collector.role == "receiver" else shard
        self._info.add_metric((version("goldspan"), collector.role, shard), 1)
        self.router = APIRouter()
        self.router.get("/metrics", name="metrics", response_class=_Exposition)(self._scrape)

    def collect(self) -> Iterator[Metric]:
        yield self._info
        yield from _of_process(self._collector)
        up = bool(self._of_store)
        yield _gauge("store_up", "Whether the store answered this process for this scrape.", up)
        yield from self._of_store
        yield from self._of_agents

    async def _scrape(self) -> Response:
        """Prometheus's text format. While the store is unavailable, its figures are left out."""
        self._of_store, self._of_agents = await asyncio.gather(
            self._in_time(_of_store), self._in_time(of_agents)
        )
        return _Exposition(generate_latest(self._registry))

    async def _in_time(self, source: _Source) -> list[Metric]:
        # A store that hangs holds one thread for each source, however many scrapes come.
        if source not in self._readings or self._readings[source].done():
            self._readings[source] = self._reader.submit(self._read, source)
        timeout = self._collector.limits.probe_seconds
        done, _ = await asyncio.wait([asyncio.wrap_future(self._readings[source])], timeout=timeout)
        return done.pop().result() if done else []

    def _read(self, source: _Source) -> list[Metric]:
        try:
            return list(source(self._collector))
        except StoreError as error:
            logger.warning("The metrics lack the store's figures: %s", error)
            return []


class _Exposition(Response):
    media_type = _CONTENT_TYPE


class Timing:
    """Times each request under its route's template, so that no sender can make up a label."""

    def __init__(self, app: ASGIApp, durations: Histogram) -> None:
        self._app = app
        self._durations = durations

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watch)
        finally:
            method = scope["method"] if scope.get("method") in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._durations.labels(method, route, status).observe(time.perf_counter() - started)


def _of_process(collector: Collector) -> Iterator[Metric]:
    counts: dict[str, dict[str, int]] = {
        "accepted": {"": 0},
        "rejected": {"invalid": 0},
        "refused_requests": dict.fromkeys(_REFUSALS, 0),
    }
    for (reason, column), count in collector.ingest.totals().items():
        counts.setdefault(column, {})[reason or ""] = count
    yield CounterMetricFamily(
        "goldspan_accepted_records",
        "Spans and log records that this process has stored, resent ones included.",
        sum(counts["accepted"].values()),
    )
    yield _by_reason(
        "rejected_records", "Left out of requests that were otherwise stored.", counts["rejected"]
    )
    yield _by_reason(
        "refused_requests", "OTLP requests of which nothing was kept.", counts["refused_requests"]
    )
    in_flight = collector.ingest.bytes_in_flight
    yield _gauge("ingest_in_flight_bytes", "Requests received, and not yet stored.", in_flight)
    stalled = len(collector.liveness.stalled())
    yield _gauge("stalled_loops", "Background loops whose step does not return.", stalled)
    in_use = collector.config_fault is None
    yield _gauge("config_in_use", "0 while the changed configuration file is refused.", in_use)
    if collector.export:
        failures = collector.export.failures
        yield _gauge("score_export_failures", "Failed attempts in a row to send scores.", failures)
    budget = collector.config.sampling.daily_budget_usd
    yield _gauge("judge_daily_budget_usd", "The budget of all workers together.", budget)
    yield from _of_judge(collector)


def _of_judge(collector: Collector) -> Iterator[Metric]:
    verdicts = CounterMetricFamily(
        "goldspan_judge_verdicts", "Verdicts that the judge gave.", labels=("scorer",)
    )
    failures = CounterMetricFamily(
        "goldspan_judge_failures", "Attempts that gave no verdict.", labels=("scorer", "cause")
    )
    failing = GaugeMetricFamily(
        "goldspan_judge_failing", "1 while the judge keeps failing.", labels=("scorer",)
    )
    for name, health in collector.judging.health.scorers.items():
        counts = dict.fromkeys(("ok", *RETRIED_CAUSES), 0) | health.outcomes
        verdicts.add_metric((name,), counts.pop("ok"))
        for cause, count in sorted(counts.items()):
            failures.add_metric((name, cause), count)
        failing.add_metric((name,), health.problem is not None)
    yield from (verdicts, failures, failing)


def _of_store(collector: Collector) -> Iterator[Metric]:
    store = collector.store
    backlog = queue.backlog(store)
    yield _gauge("store_pending_traces", "Traces with work still to do.", backlog.pending)
    yield _gauge("store_deferred_traces", "Traces whose work is due later.", backlog.deferred)
    oldest = backlog.oldest_seconds
    yield _gauge("store_oldest_pending_seconds", "Absent while nothing is pending.", oldest)
    unworked = len(processes.unworked_shards(store))
    yield _gauge("store_unworked_shards", "Shards whose traces no live worker takes.", unworked)
    today = spent_today(store)
    yield _gauge("store_judge_spent_today_usd", "The judge's cost since midnight, UTC.", today)
    firing = len(alerts.listed(store, state="firing", limit=10_000))
    yield _gauge("store_firing_alerts", "Alerts that fire, over all services.", firing)


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    return GaugeMetricFamily(f"goldspan_{name}", meaning, value)


def _by_reason(name: str, meaning: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"goldspan_{name}", meaning, labels=("reason",))
    for reason, count in sorted(counts.items()):
        family.add_metric((reason,), count)
    return family
