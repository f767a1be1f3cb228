"""One check of one stream: which monitors look at its runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from goldspan_collector.monitor.config import MonitorsConfig, monitor_name
from goldspan_collector.store.monitors import ScoredTraffic, ScorerColumns
from goldspan_stats.drift import limits
from goldspan_stats.drift.incidents import Finding, Incidents
from goldspan_stats.drift.metrics import FAILURES, FALLBACKS, LEVELS, MIXES, SKIPPED_SUFFIX, TOPICS
from goldspan_stats.drift.mix import topic_rows, watch_topics
from goldspan_stats.drift.monitoring import ServiceCheck
from goldspan_stats.drift.series import MonitoredMetric, divergence
from goldspan_stats.drift.traffic import Floats, Ints, Traffic
from goldspan_stats.drift.watch import MonitorReading

LIMIT_SUFFIX = "_limit"


class StreamCheck:
    def __init__(
        self, config: MonitorsConfig, traffic: ScoredTraffic, incidents: Incidents, now_ns: int
    ) -> None:
        self._config, self._scorers, self._now_ns = config, traffic.scorers, now_ns
        self._runs = _with_scores(traffic)
        self.service = ServiceCheck(self._runs, incidents, now_ns)
        self.last_ns = int(self._runs.time_ns[-1])

    def watch_rates_and_levels(self, samples: Mapping[str, ScoredTraffic]) -> None:
        """`samples` holds a longer history for the scorers that see only some of the runs."""
        config = self._config
        metrics = [(metric, self._runs) for metric in config.run_metrics()]
        limited = dict.fromkeys((*FAILURES, *FALLBACKS), self._runs)
        for name, scorer in self._scorers.items():
            shown = self._shown_to(name, samples.get(name))
            limited[monitor_name(name)] = shown
            if monitor_name(name) not in config.ignore:
                metrics += [(metric, shown) for metric in self._metrics_of(name, scorer)]
        self.service.watch([each for each in metrics if each[0].name not in config.ignore])
        self.service.add(
            self._rate_limit(name, limited[name], limit)
            for name, limit in config.limits.rates.items()
            if name in limited
        )
        if (limit := config.limits.p95_latency_ms) is not None:
            name, latency = f"p95_latency{LIMIT_SUFFIX}", self._runs.values["latency"]
            known = self.service.incidents.open_finding(name)
            self.service.add([limits.watch_p95_limit(self._runs, name, latency, limit, known)])

    def watch_mixes(self) -> None:
        for name, dimension in MIXES.items():
            if name not in self._config.ignore:
                self.service.watch_mix(self._config.mix_metric(name), dimension)

    def topic_rows(self) -> tuple[Traffic, Ints]:
        """The runs whose inputs `watch_topics` needs."""
        return self._runs, topic_rows(self._runs, self.service.incidents.history(TOPICS))

    def watch_topics(self, inputs: Mapping[str, str | None]) -> None:
        def texts(rows: Ints) -> list[str | None]:
            return [inputs.get(run_id) for run_id in self._runs.run_id[rows]]

        metric, history = self._config.mix_metric(TOPICS), self.service.incidents.history(TOPICS)
        self.service.add([watch_topics(self._runs, metric, texts, history)])

    def watch_daily_cost(self, limit: float, spent: float, costliest: list[str]) -> None:
        name = f"daily_cost{LIMIT_SUFFIX}"
        finding = known = self.service.incidents.open_finding(name)
        if spent > limit:
            finding = Finding(
                monitor=name,
                baseline=limit,
                current=spent,
                start_ns=known.start_ns if known else self.last_ns,
                examples=tuple(costliest),
                detail="over its fixed limit for the day (UTC)",
                unit="usd",
                rank=limits.RANK,
            )
        elif known:
            finding = replace(known, end_ns=max(self.last_ns, known.start_ns))
        self.service.add(
            [MonitorReading(monitor=name, baseline=limit, current=spent, finding=finding)]
        )

    def shares(self) -> dict[str, float]:
        """The current figure of each monitor that watches a share of the runs."""
        return {
            reading.monitor: reading.current
            for reading in self.service.readings
            if reading.current is not None and reading.monitor not in (*LEVELS, "confidence")
        }

    def finish(self) -> Incidents:
        """Ends the findings of monitors that were turned off, or whose scorer is gone."""
        incidents = self.service.incidents
        in_use = {reading.monitor for reading in self.service.readings}
        in_use |= {TOPICS} - set(self._config.ignore)  # It does not look in every check.
        for finding in [finding for alert in incidents.alerts for finding in alert.findings]:
            ours = finding.found_ns is not None or finding.monitor.endswith(LIMIT_SUFFIX)
            if ours and finding.end_ns is None and finding.monitor not in in_use:
                incidents = incidents.end(finding.monitor, self.last_ns, self._now_ns)
        return incidents

    def _metrics_of(self, name: str, scorer: ScorerColumns) -> Iterator[MonitoredMetric]:
        failed, skipped = self._config.scorer_metrics(name, scorer.version)
        metrics = [replace(failed, name=monitor_name(name)), skipped]
        if name in FAILURES and _agree(scorer.failed, self._runs.values[name]):
            del metrics[0]  # The monitor of that name already watches the same thing.
        for metric in metrics:
            known = self.service.incidents.open_finding(metric.name)
            if known is None or known.version == scorer.version:
                yield metric
                continue
            note = "the scorer was changed, and its new version learns a baseline of its own"
            ended = replace(known, end_ns=max(self.last_ns, known.start_ns), detail=note)
            self.service.add([MonitorReading(monitor=metric.name, finding=ended)])

    def _shown_to(self, name: str, sample: ScoredTraffic | None) -> Traffic:
        """The runs that a scorer was shown, each with its chance of being drawn."""
        scorer, runs = self._scorers[name], self._runs
        if not scorer.sampled:
            return runs
        if sample and name in sample.scorers and sample.scorers[name].version == scorer.version:
            scorer, runs = sample.scorers[name], _with_scores(sample)
        return replace(runs, probability=scorer.probability).take(np.isfinite(scorer.probability))

    def _rate_limit(self, name: str, traffic: Traffic, limit: float) -> MonitorReading:
        monitor = name + LIMIT_SUFFIX
        known = self.service.incidents.open_finding(monitor)
        return limits.watch_rate_limit(traffic, monitor, traffic.values[name], limit, known)


def surprise(traffic: ScoredTraffic, shares: Mapping[str, float]) -> float:
    """The most evidence among these runs that one of the `shares` has risen, as a log ratio."""
    values = _with_scores(traffic).values
    names = [name for name in shares if name in values]
    columns = np.array([values[name] for name in names]).reshape(-1, len(traffic.runs))
    runs, usual = np.isfinite(columns).sum(1), np.array([shares[name] for name in names])
    now = np.nansum(columns, 1) / runs.clip(min=1)
    return float((runs * divergence(now, usual))[now > usual].max(initial=0))


def _with_scores(traffic: ScoredTraffic) -> Traffic:
    """Adds the scorers' columns. A run that raised counts under `errors` and not again."""
    values, raised = dict(traffic.runs.values), traffic.runs.values["errors"] == 1
    for name, scorer in traffic.scorers.items():
        failed = np.where(raised, np.nan, scorer.failed) if name == "no_answer" else scorer.failed
        values[monitor_name(name)] = failed
        values[name + SKIPPED_SUFFIX] = np.where(raised, np.nan, scorer.no_verdict)
    return replace(traffic.runs, values=values)


def _agree(verdicts: Floats, figures: Floats) -> bool:
    judged = np.isfinite(verdicts)
    return bool((verdicts[judged] == figures[judged]).all())
