"""One check of one stream: which runs are read, and which monitors look at them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from goldspan_collector.monitor.config import MonitorsConfig, monitor_name
from goldspan_collector.store import Store, monitors
from goldspan_collector.store.monitors import ScorerVersion, Stream, Window
from goldspan_collector.times import Period
from goldspan_stats.drift import limits
from goldspan_stats.drift.incidents import Finding, Incidents
from goldspan_stats.drift.metrics import FAILURES, FALLBACKS, MIXES, TOPICS
from goldspan_stats.drift.mix import watch_mix, watch_topics
from goldspan_stats.drift.traffic import DAY_NS, EARLIER_RUNS, LATEST_RUNS, Floats, Ints, Traffic
from goldspan_stats.drift.watch import MonitorReading, watch

LIMIT_SUFFIX = "_limit"
_MAX_INCIDENTS_READ = 4
_SAMPLE_REACH = 20  # A sample's verdicts are sought over this many times the latest runs' span.


@dataclass(frozen=True)
class Check:
    config: MonitorsConfig
    store: Store
    stream: Stream
    incidents: Incidents
    latest: Window  # Of runs.

    def traffic(self) -> Traffic:
        return monitors.runs(self.store, self.stream, *self._periods(self.latest, None))

    def readings(self, traffic: Traffic) -> Iterator[MonitorReading]:
        """A reading from every monitor that is in use, also from one with nothing to say."""
        config, history = self.config, self.incidents.history
        for metric in config.run_metrics():
            if metric.name not in config.ignore and metric.name in traffic.values:
                yield watch(traffic, metric, history(metric.name))
        for name in (*FAILURES, *FALLBACKS):
            yield from self._rate_limit(name, traffic, traffic.values[name])
        for scorer in monitors.scorers(self.store, self.stream, self.latest.period):
            yield from self._scorer(scorer)
        for name, dimension in MIXES.items():
            if name not in config.ignore:
                yield watch_mix(traffic, config.mix_metric(name), dimension, history(name))
        if TOPICS not in config.ignore:
            yield self._topics(traffic)
        if (limit := config.limits.p95_latency_ms) is not None:
            name = f"p95_latency{LIMIT_SUFFIX}"
            known = self.incidents.open_finding(name)
            yield limits.watch_p95_limit(traffic, name, traffic.values["latency"], limit, known)
        if (limit := config.limits.daily_cost_usd) is not None:
            yield self._daily_cost(limit)

    def _scorer(self, scorer: ScorerVersion) -> Iterator[MonitorReading]:
        name = monitor_name(scorer.name)
        history, period = self.incidents.history(name), self.latest.period
        if history.open and history.open.version != scorer.version:
            note = "the scorer was changed, and its new version learns a baseline of its own"
            end_ns = max(period.until_ns - 1, history.open.start_ns)
            yield MonitorReading(
                monitor=name, finding=replace(history.open, end_ns=end_ns, detail=note)
            )
            return
        reach = _SAMPLE_REACH * (period.until_ns - period.since_ns) if self.latest.full else None
        within = Period(max(period.until_ns - reach, 0) if reach else 0, period.until_ns)
        latest = monitors.last_window(self.store, self.stream, within, LATEST_RUNS, scorer)
        if latest is None:
            yield MonitorReading(monitor=name)
            yield MonitorReading(monitor=name + LIMIT_SUFFIX)
            return
        periods = self._periods(replace(latest, full=latest.full or self.latest.full), scorer)
        verdicts = monitors.verdicts(self.store, self.stream, scorer, *periods)
        failed = verdicts.values["failed"]
        yield from self._rate_limit(name, verdicts, failed)
        if name not in self.config.ignore:
            metric = self.config.rate_metric(name, version=scorer.version)
            yield watch(replace(verdicts, values={name: failed}), metric, history)

    def _topics(self, traffic: Traffic) -> MonitorReading:
        known: dict[str, str | None] = {}

        def texts(rows: Ints) -> Sequence[str | None]:
            unread = [row for row in rows if traffic.run_id[row] not in known]
            known.update(monitors.inputs(self.store, traffic, unread))
            return [known.get(run_id) for run_id in traffic.run_id[rows]]

        metric = self.config.mix_metric(TOPICS)
        return watch_topics(traffic, metric, texts, self.incidents.history(TOPICS))

    def _rate_limit(self, name: str, traffic: Traffic, values: Floats) -> Iterator[MonitorReading]:
        if (limit := self.config.limits.rates.get(name)) is not None:
            known = self.incidents.open_finding(name + LIMIT_SUFFIX)
            yield limits.watch_rate_limit(traffic, name + LIMIT_SUFFIX, values, limit, known)

    def _daily_cost(self, limit: float) -> MonitorReading:
        name, last_ns = f"daily_cost{LIMIT_SUFFIX}", self.latest.period.until_ns - 1
        today = Period(last_ns - last_ns % DAY_NS, last_ns + 1)
        spent, costliest = monitors.cost(self.store, self.stream, today)
        finding = known = self.incidents.open_finding(name)
        if spent > limit:
            finding = Finding(
                monitor=name,
                baseline=limit,
                current=spent,
                start_ns=known.start_ns if known else last_ns,
                examples=tuple(costliest),
                detail="over its fixed limit for the day (UTC)",
                unit="usd",
                rank=limits.RANK,
            )
        elif known:
            finding = replace(known, end_ns=max(last_ns, known.start_ns))
        return MonitorReading(monitor=name, baseline=limit, current=spent, finding=finding)

    def _periods(self, latest: Window, scorer: ScorerVersion | None) -> tuple[list[Period], int]:
        """What to read, and the time from which it has no gaps.

        Besides the latest rows, those from a day earlier and from before each recent incident:
        however long that lasts, it is still compared with the good traffic before it.
        """
        if not latest.full:
            return [latest.period], 0
        since_ns, until_ns = latest.period.since_ns, latest.period.until_ns
        spans = [
            (alert.start_ns, alert.end_ns or until_ns)
            for alert in self.incidents.alerts
            if not alert.withdrawn and alert.accepted_ns is None
        ]
        earlier_day = until_ns - DAY_NS
        for start_ns, end_ns in sorted(spans, reverse=True):
            if start_ns < earlier_day <= end_ns:
                earlier_day -= -((start_ns - earlier_day) // DAY_NS) * DAY_NS
        recent = sorted((end, start) for start, end in spans if end > since_ns)
        periods = [latest.period]
        for end_ns in {earlier_day, *(start for _, start in recent[-_MAX_INCIDENTS_READ:])}:
            reach = _SAMPLE_REACH * (until_ns - since_ns)
            within = Period(max(end_ns - reach, 0), max(end_ns, 0))
            if found := monitors.last_window(self.store, self.stream, within, EARLIER_RUNS, scorer):
                periods.append(found.period)
        return periods, since_ns
