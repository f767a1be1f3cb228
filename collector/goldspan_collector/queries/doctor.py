"""What only the collector's own process can check for `goldspan doctor`: store and judge."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from goldspan_collector.collector import Collector
from goldspan_collector.judging.budget import day_of
from goldspan_collector.runtime.logs import without_secrets
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import Store, StoreError, processes, queue, sampling
from goldspan_scorers.judge.probe import JudgeProbe
from goldspan_traces import InputError

DEADLINE_SECONDS = 25.0
_LATE_SECONDS = 300  # Beyond the time that a trace may wait for its top.


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str  # Unless all is well, it ends with what to mend.


def check_up(collector: Collector) -> dict[str, Finding]:
    """Both checks at once, and with a deadline, since what is broken often hangs."""
    checks: dict[str, Callable[[Collector], Finding]] = {"store": _store, "judge": _judge}
    pool, deadline = Pool("doctor", len(checks)), time.monotonic() + DEADLINE_SECONDS
    pending = {name: pool.submit(partial(check, collector)) for name, check in checks.items()}
    pool.close()
    findings = {}
    for name, future in pending.items():
        try:
            found = future.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            late = f"no answer within {DEADLINE_SECONDS:g} s; check its load, and the way to it"
            found = Finding("failed", late)
        findings[name] = Finding(found.status, without_secrets(found.detail))
    return findings


def spent_today(store: Store) -> float:
    """The judge's dollars since midnight UTC, over all workers."""
    spend = sampling.spend(store, day_of(time.time()), queue.Shard())
    return sum(each.cost_usd for each in spend.values())


def _store(collector: Collector) -> Finding:
    try:
        backlog = queue.backlog(collector.store)
        unworked = processes.unworked_shards(collector.store)
    except StoreError as error:
        cause = without_secrets(str(error))[:300]
        remedy = "check that it runs and has disk space, and the DSN in --clickhouse"
        return Finding("failed", f"ClickHouse fails ({cause}); {remedy}")
    state = f"ClickHouse answers; traces pending: {backlog.pending:,}"
    if unworked:
        remedy = f"start `goldspan serve --role worker --shard {unworked[0]}`"
        return Finding("failed", f"{state}, but nobody works shard {', '.join(unworked)}; {remedy}")
    if stalled := collector.liveness.stalled():
        remedy = "read the collector's log, and restart it"
        return Finding("failed", f"{state}, but the {' and '.join(stalled)} has stalled; {remedy}")
    waited = backlog.oldest_seconds or 0
    runs = collector.config.runs
    if waited > max(runs.orphan_seconds, runs.settle_seconds) + _LATE_SECONDS:
        remedy = "look for a fault in the workers' log, or add workers"
        return Finding("warning", f"{state}, one for {waited / 60:,.0f} minutes; {remedy}")
    return Finding("ok", state)


def _judge(collector: Collector) -> Finding:
    config = collector.config
    if collector.role == "receiver":
        return Finding("skipped", "a receiver does not judge; give --collector a worker's address")
    if not any(scorer.paid for scorer in collector.scorers):
        return Finding("skipped", "no scorer uses the judge")
    judge = JudgeProbe(config.judge, collector.prices)
    if judge.unavailable:
        remedy = "set it for `goldspan serve`, or only local scorers run"
        return Finding("warning", f"{judge.unavailable}; {remedy}")
    try:
        confirmed = judge.confirm()
    except InputError as error:
        return Finding("failed", str(error))
    if not confirmed:
        unsure = "has no Models API, so key and model cannot be checked for free"
        return Finding("warning", f"{judge.address} {unsure}; look at a judged run's score")
    state = f"{judge.address} accepts the key and {config.judge.model} (asking cost nothing)"
    for key in ("rate", "daily_budget_usd"):
        if not getattr(config.sampling, key):
            return Finding("warning", f"{state}, but no run is sampled; raise sampling.{key}")
    with suppress(StoreError):  # The store's own check reports that.
        if spent_today(collector.store) >= config.sampling.daily_budget_usd:
            remedy = "raise sampling.daily_budget_usd, or wait for midnight UTC"
            return Finding("warning", f"{state}, but today's budget is spent; {remedy}")
    return Finding("ok", state)
