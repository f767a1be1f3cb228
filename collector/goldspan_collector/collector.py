"""Builds the collector's stages, and runs each as a background loop over the work queue."""

import logging
from contextlib import suppress
from functools import partial
from typing import Literal

from goldspan_collector.config import Config
from goldspan_collector.feedback.scoring import FeedbackScoring
from goldspan_collector.ingest.ingest import Ingest
from goldspan_collector.judging import consent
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

Role = Literal["all", "receiver", "worker"]


class Collector:
    def __init__(
        self,
        store: Store,
        config: Config,
        shard: Shard | None = None,
        role: Role = "all",
        limits: Limits | None = None,
    ) -> None:
        shard = shard or Shard()
        self.role, self.shard = role, shard
        self.limits = limits = limits or Limits()
        self.store = store
        self.config = config
        self.prices = Prices(config.prices)
        of_cases = golden_scorers(config) if config.cases.path else []
        self.scorers = consent.with_consent(online_scorers(config) + of_cases, config)
        require_prices(self.scorers)
        self.ingest = Ingest(store, redactor_of(store, config.redaction), limits)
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

        self.liveness = Liveness()
        self.leases = Leases(store, role, shard, self.liveness.stalled)
        self._heartbeat = self._loop("heartbeat", self.leases.step)
        self._loops = [self._loop("counter", self._store_counts)]
        self._stages: list[Loop] = []  # In the order in which a trace passes them.
        if assembles:
            judge = self._loop("judge", self.judging.step, "works")
            work = Worker(store, config, self.prices, scoring, shard, judge.wake, limits).step
            worker = self._loop("worker", work, "works")
            if not config.runs.settle_seconds:  # There is nothing to wait for.
                self.ingest.on_write = worker.wake
            retention = Retention(store, config.retention, limits)
            self._stages = [worker, judge, *self._alerting_loops()]
            self._loops += [
                *self._stages,
                self._loop("guide learner", self.learner.step),
                self._loop("feedback grader", feedback.catch_up),
                self._loop("sweeper", self._sweep, "schedules"),
                self._loop("retention", retention.step, "schedules", _RETENTION_STALL_SECONDS),
            ]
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
        for loop in (self._heartbeat, *self._loops):
            loop.start()

    def run_stages(self, timeout: float) -> None:
        """Takes the queued work through each stage once, without waiting for their next polls."""
        for stage in self._stages:
            stage.run_once(timeout)

    def stop(self) -> None:
        """Finishes the current batches. What is left in the queue waits for the next start."""
        for timeout in (0, 10):  # All are told before any is waited for.
            for loop in self._loops:
                loop.stop(timeout)
        with suppress(StoreError):
            self.judging.close(timeout=5)
            self.ingest.store_counts()
        self.config.workers.close()
        self._heartbeat.stop(timeout=5)
        with suppress(StoreError):
            self.leases.release()

    def _loop(
        self, name: str, step: Step, lease: Lease | None = None, seconds: float | None = None
    ) -> Loop:
        if lease:
            step = self.leases.only_while_holding(lease, step)
        watched = self.liveness.watch(name, step, seconds or STALL_SECONDS)
        return Loop(name, watched, self.limits.retry_seconds)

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
