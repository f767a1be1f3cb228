"""Builds the collector's stages, and runs each as a background loop over the work queue."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from goldspan_collector.config import Config
from goldspan_collector.feedback import responses
from goldspan_collector.feedback.export import ScoreExport
from goldspan_collector.feedback.scoring import FeedbackScoring
from goldspan_collector.ingest.ingest import Ingest
from goldspan_collector.judging import consent
from goldspan_collector.judging.failure_names import FailureNamer
from goldspan_collector.judging.judging import Judging
from goldspan_collector.judging.learner import GuideLearner
from goldspan_collector.judging.sampling import Sampler
from goldspan_collector.limits import Limits
from goldspan_collector.monitor import Monitor
from goldspan_collector.monitor.stage import MonitorStage
from goldspan_collector.monitor.webhooks import deliver
from goldspan_collector.pipeline.failures import FailureGrouper
from goldspan_collector.pipeline.golden import GoldenSet, golden_scorers
from goldspan_collector.pipeline.scoring import Scoring
from goldspan_collector.pipeline.worker import Worker
from goldspan_collector.privacy.redaction import redactor_of
from goldspan_collector.privacy.retention import Retention
from goldspan_collector.runtime.config_watch import ConfigWatch
from goldspan_collector.runtime.leases import Lease, Leases, Step
from goldspan_collector.runtime.loops import Liveness, Loop
from goldspan_collector.store import Store, StoreError, queue
from goldspan_collector.store.queue import Shard
from goldspan_scorers.intent import IntentAgreement, IntentRouter
from goldspan_scorers.registry import models_of, online_scorers, require_prices
from goldspan_traces.prices import Prices

logger = logging.getLogger(__name__)

# A step that takes longer has stalled. Retention may have to rewrite days of data.
STALL_SECONDS = 15 * 60
_RETENTION_STALL_SECONDS = 12 * 3600
_VERDICT_SECONDS = 30  # At a reload, for the judge's calls in flight, which are paid for.

Role = Literal["all", "receiver", "worker"]


class _Configured:
    """All that follows from one configuration. A faulty one raises here, before it is used."""

    def __init__(
        self, store: Store, config: Config, shard: Shard, role: Role, limits: Limits
    ) -> None:
        self.config = config
        self.prices = Prices(config.prices)
        of_cases = golden_scorers(config) if config.cases.path else []
        self.scorers = consent.with_consent(online_scorers(config) + of_cases, config)
        require_prices(self.scorers)
        self.redactor = redactor_of(store, config.redaction)
        cases, model = config.cases, config.intent.model
        self.golden = GoldenSet(cases.path, cases.threshold) if cases.path else None
        # A receiver has the scorers for the API's sake, but assembles no runs.
        assembles = role != "receiver"
        intents = IntentAgreement(IntentRouter.load(model)) if model and assembles else None
        self.sampler = Sampler(config.sampling, store, shard.count, shard.index)
        self.learner = GuideLearner(store, self.scorers)
        names = [scorer.name for scorer in self.scorers]
        failures = FailureGrouper(store, self.scorers)
        feedback = FeedbackScoring(store, config.feedback, names, failures)
        self.scoring = scoring = Scoring(
            store,
            self.scorers,
            self.sampler,
            self.learner,
            self.golden,
            intents,
            feedback,
            failures,
        )
        self.judging = Judging(store, config, self.prices, scoring, shard, limits)
        config.monitors.check_names([*names, *map(feedback.score_name, config.feedback)])
        self.export = ScoreExport(store, config.export) if config.export and assembles else None


class Collector:
    def __init__(
        self,
        store: Store,
        config: Config,
        shard: Shard | None = None,
        role: Role = "all",
        limits: Limits | None = None,
    ) -> None:
        self.store, self.role, self.shard = store, role, shard or Shard()
        self.limits = limits or Limits()
        self.config_fault: str | None = None  # Why the changed configuration file is not in use.
        parts = _Configured(store, config, self.shard, role, self.limits)
        self.ingest = Ingest(store, parts.redactor, self.limits)
        self.liveness = Liveness()
        self.leases = Leases(store, role, self.shard, self.liveness.stalled)
        self._changing, self._stopped = threading.Lock(), False
        self._retention = Retention(store, config.retention, self.limits)
        self._heartbeat = self._loop("heartbeat", self.leases.step)
        self._lasting = [self._loop("counter", self._store_counts)]  # They outlive a reload.
        if role != "receiver":
            self._lasting += [
                self._loop("sweeper", self._sweep, "schedules"),
                self._loop("retention", self._expire, "schedules", _RETENTION_STALL_SECONDS),
            ]
        self._use(parts)

    def reload(self, config: Config) -> None:
        """Puts another configuration in use, or raises and changes nothing. Ingest goes on."""
        parts = _Configured(self.store, config, self.shard, self.role, self.limits)
        for timeout in (0, None):  # No two workers may ever have the same traces.
            for loop in self._loops:
                loop.stop(timeout)
        with suppress(StoreError):
            self.judging.close(timeout=_VERDICT_SECONDS)
            if models_of(parts.scorers):
                parts.sampler.refresh()  # What those last verdicts have cost.
        self._stop_processes()
        with self._changing:
            if self._stopped:
                return
            if config.retention != self.config.retention:
                self._retention = Retention(self.store, config.retention, self.limits)
            self._use(parts)
            for loop in self._loops:
                loop.start()

    def follow(self, watch: ConfigWatch, read: Callable[[], Config]) -> None:
        """Reloads whenever the configuration file changes."""

        def report(fault: str | None) -> None:
            self.config_fault = fault

        def apply() -> None:
            before = self.judge_notice()
            self.reload(read())
            if self.judge_notice() != before:
                logger.info("%s", self.judge_notice())

        self.add_loop("configuration reader", partial(watch.step, apply, report))

    def add_loop(self, name: str, step: Step) -> None:
        """Before the start. A step may take as long as it needs."""
        self._lasting.append(self._loop(name, step, seconds=math.inf))

    def _use(self, parts: _Configured) -> None:
        store, config = self.store, parts.config
        self.config, self.prices, self.scorers = config, parts.prices, parts.scorers
        self.golden, self.sampler, self.learner = parts.golden, parts.sampler, parts.learner
        self.scoring, self.judging, self.export = parts.scoring, parts.judging, parts.export
        self.ingest.redactor = parts.redactor
        self._loops: list[Loop] = []
        self._stages: list[Loop] = []  # In the order in which a trace passes them.
        if self.role != "receiver":
            judge = self._loop("judge", self.judging.step, "works")
            self._worker = Worker(
                store, config, self.prices, self.scoring, self.shard, judge.wake, self.limits
            )
            worker = self._loop("worker", self._worker.step, "works")
            # With no time to settle, there is nothing to wait for.
            self.ingest.on_write = None if config.runs.settle_seconds else worker.wake
            match = partial(responses.place_waiting, store, worker.wake)
            matcher = self._loop("feedback matcher", match, "schedules")
            self.ingest.on_wait = matcher.wake
            monitor, *webhooks = self._alerting_loops()
            self._worker.on_caught_up = monitor.wake  # It has been leaving the CPU to the backlog.
            self._stages = [worker, judge, monitor, *webhooks]
            if self.export:
                self._stages.append(self._loop("score exporter", self.export.step, "schedules"))
            self._loops += [
                *self._stages,
                matcher,
                self._loop("guide learner", self.learner.step),
                self._loop("feedback grader", self.scoring.feedback.catch_up),
            ]
        self.namer = FailureNamer(store, self.scorers, self.sampler)
        if self.role != "receiver" and self.namer.scorer:
            self._loops.append(self._loop("failure namer", self.namer.step, "schedules"))
        if models_of(self.scorers) and store.layout.kind != "embedded":
            self._loops.append(self._loop("budget", self._refresh_budget))
        if self.golden:
            self._loops.append(self._loop("case reader", self._refresh_cases))

    def judge_notice(self) -> str:
        """Tells the operator where conversation content will be sent, and under what budget."""
        if self.role == "receiver":
            return "A receiver only stores traces; the workers score them."
        return consent.notice(self.scorers, self.config)

    def start(self) -> None:
        with suppress(StoreError):  # So that health is right from the first request on.
            self.leases.beat()
        for loop in (self._heartbeat, *self._loops, *self._lasting):
            loop.start()

    def run_stages(self, timeout: float) -> None:
        """Takes the queued work through each stage once, without waiting for their next polls."""
        for stage in self._stages:
            stage.run_once(timeout)

    def stop(self) -> None:
        """Finishes the current batches. What is left in the queue waits for the next start."""
        with self._changing:
            self._stopped = True
        for timeout in (0, 10):  # All are told before any is waited for.
            for loop in (*self._lasting, *self._loops):
                loop.stop(timeout)
        with suppress(StoreError):
            self.judging.close(timeout=5)
            self.ingest.store_counts()
        self._stop_processes()
        self._heartbeat.stop(timeout=5)
        with suppress(StoreError):
            self.leases.release()

    def _stop_processes(self) -> None:
        self.config.workers.close()
        if self.role != "receiver":
            self._worker.close()

    def _loop(
        self, name: str, step: Step, lease: Lease | None = None, seconds: float | None = None
    ) -> Loop:
        if lease:
            step = self.leases.only_while_holding(lease, step)
        watched = self.liveness.watch(name, step, seconds or STALL_SECONDS)
        return Loop(name, watched, self.limits.retry_seconds, partial(self.liveness.forget, name))

    def _alerting_loops(self) -> list[Loop]:
        """Webhooks have a loop of their own, so that neither they nor a check waits for the other.

        One process runs both, because monitors need all of a service's runs and alerts one writer.
        """
        store, config = self.store, self.config
        webhooks = self._loop("webhook sender", partial(deliver, store, config.alerts), "schedules")
        stage = MonitorStage(
            store,
            Monitor(config.monitors, store),
            webhooks.wake,
            evaluation_rounds=self.limits.evaluation_rounds,
        )
        monitor = self._loop("monitor", stage.step, "schedules")
        return [monitor, webhooks] if config.alerts.webhooks else [monitor]

    def _store_counts(self) -> float:
        self.ingest.store_counts()
        return 10

    def _expire(self) -> float:
        return self._retention.step()

    def _sweep(self) -> float:
        queue.drop_finished(self.store)
        return 60

    def _refresh_budget(self) -> float:
        self.sampler.refresh()
        return 5

    def _refresh_cases(self) -> float:
        if self.golden:
            self.golden.refresh()
        return 1
