"""The checks of `goldspan doctor` that run inside the collector: the store and the judge."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from goldspan_collector.collector import Collector
from goldspan_collector.judging.budget import day_of
from goldspan_collector.judging.consent import NOT_ASKED
from goldspan_collector.runtime.logs import without_secrets
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import Store, StoreError, processes, queue, sampling
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.providers.probe import probe
from goldspan_scorers.registry import models_of
from goldspan_traces import InputError

_LATE_SECONDS = 300  # Beyond the time that a trace may wait for its root span.


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str  # Unless all is well, it ends with what to fix.


def diagnose(collector: Collector) -> dict[str, Diagnosis]:
    """Runs both checks at once and with a deadline, since what is broken often hangs."""
    checks: dict[str, Callable[[Collector], Diagnosis]] = {"store": _store, "judge": _judge}
    seconds = collector.limits.doctor_seconds
    pool, deadline = Pool("doctor", len(checks)), time.monotonic() + seconds
    pending = {name: pool.submit(partial(check, collector)) for name, check in checks.items()}
    pool.close()
    diagnoses = {}
    for name, future in pending.items():
        try:
            found = future.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            late = f"no answer within {seconds:g} s; check its load and the network"
            found = Diagnosis("failed", late)
        diagnoses[name] = Diagnosis(found.status, without_secrets(found.detail))
    return diagnoses


def spent_today(store: Store) -> float:
    """The judge's dollars since midnight UTC, over all workers."""
    spend = sampling.spend(store, day_of(time.time()), queue.Shard())
    return sum(each.cost_usd for each in spend.values())


def _store(collector: Collector) -> Diagnosis:
    try:
        backlog = queue.backlog(collector.store)
        unworked = processes.unworked_shards(collector.store)
    except StoreError as error:
        cause = without_secrets(str(error))[:300]
        remedy = "check that it runs and has disk space, and the DSN in --clickhouse"
        return Diagnosis("failed", f"ClickHouse fails ({cause}); {remedy}")
    state = f"ClickHouse answers; traces pending: {backlog.pending:,}"
    if unworked:
        remedy = f"start `goldspan serve --role worker --shard {unworked[0]}`"
        return Diagnosis(
            "failed", f"{state}, but shard {', '.join(unworked)} has no worker; {remedy}"
        )
    if stalled := collector.liveness.stalled():
        remedy = "read the collector's log, and restart it"
        return Diagnosis(
            "failed", f"{state}, but the {' and '.join(stalled)} has stalled; {remedy}"
        )
    if fault := collector.config_fault:
        kept = "the changed configuration was refused, and the last good one is in use"
        return Diagnosis("failed", f"{state}, but {kept}: {without_secrets(fault)}")
    waited = backlog.oldest_seconds or 0
    runs = collector.config.runs
    if waited > max(runs.orphan_seconds, runs.settle_seconds) + _LATE_SECONDS:
        remedy = "look for an error in the workers' log, or add workers"
        return Diagnosis("warning", f"{state}, one for {waited / 60:,.0f} minutes; {remedy}")
    return Diagnosis("ok", state)


def _judge(collector: Collector) -> Diagnosis:
    if collector.role == "receiver":
        return Diagnosis(
            "skipped", "a receiver does not judge; give --collector a worker's address"
        )
    judged = [scorer for scorer in collector.scorers if scorer.model]
    if not judged:
        return Diagnosis("skipped", "no scorer uses the judge")
    if judged[0].unavailable == NOT_ASKED:
        return Diagnosis("skipped", NOT_ASKED)
    if problems := collector.judging.health.problems:  # The probe cannot see an empty balance.
        retried = (
            "Verdicts that an outage or a rejected call prevented are tried again by themselves"
        )
        return Diagnosis("failed", " ".join([*problems, retried]))
    remedy = "fix that for `goldspan serve`, or the judged scorers do not run"
    reasons = dict.fromkeys(scorer.unavailable for scorer in judged if scorer.unavailable)
    found = [Diagnosis("warning", f"{reason}; {remedy}") for reason in reasons]
    found += [_model(collector, model) for model in models_of(judged)]
    for name, health in collector.judging.health.scorers.items():
        if health.failed_runs:
            found.append(
                Diagnosis("warning", f"the last call of {name} failed: {health.last_error}")
            )
    worst = min((each.status for each in found), key=("failed", "warning", "ok").index)
    details = dict.fromkeys(each.detail for each in found if each.status == worst)
    return Diagnosis(worst, ". ".join(details))


def _model(collector: Collector, model: ModelClient) -> Diagnosis:
    try:
        state = probe(model, collector.prices)
    except InputError as error:
        return Diagnosis("failed", str(error))
    if state is None:
        unsure = "has no Models API, so key and model cannot be checked for free"
        address = model.endpoint.address
        return Diagnosis("warning", f"{address} {unsure}; look at a judged run's score")
    settings = collector.config.sampling
    limit = "daily_local_calls" if model.local else "daily_budget_usd"
    for key in ("rate", limit):
        if not getattr(settings, key):
            return Diagnosis("warning", f"{state}, but no run is sampled; raise sampling.{key}")
    with suppress(StoreError):  # The store's own check reports that.
        used = (_local_calls_today if model.local else spent_today)(collector.store)
        if used >= getattr(settings, limit):
            remedy = f"raise sampling.{limit}, or wait for midnight UTC"
            return Diagnosis("warning", f"{state}, but today's budget is spent; {remedy}")
    return Diagnosis("ok", state)


def _local_calls_today(store: Store) -> float:
    spend = sampling.spend(store, day_of(time.time()), queue.Shard(), local=True)
    return sum(each.calls for each in spend.values())
