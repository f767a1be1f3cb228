"""Decides which runs a sampled scorer sees, and keeps the paid ones within the day's budget."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from goldspan_collector.store import Store
from goldspan_collector.store import sampling as stored
from goldspan_collector.store.queue import Shard
from goldspan_collector.times import Period
from goldspan_scorers.config import Section
from goldspan_scorers.scorer import Scorer
from goldspan_scorers.stats.clustered import Floats
from goldspan_scorers.stats.sampling import Guide, draw, pace
from goldspan_traces.run import Run

_DAY = 86_400
_OWN_VERDICTS = 200  # With fewer, a service borrows the calibration of all services together.
_REFIT_SECONDS = 300
_ALL = 1 - 1e-9  # Ten dimes are a dollar.
_USED_UP = 0.9
_PROMISE_SECONDS = 600  # A drawn run that has not been paid for by then no longer holds money.


class SamplingConfig(Section):
    rate: float = Field(default=0.1, ge=0, le=1)  # The mean share of runs that are drawn.
    daily_budget_usd: float = Field(default=5.0, ge=0)  # For all paid scorers and shards, by UTC.
    # The share of traces that senders keep, for traces whose `tracestate` does not say.
    upstream_rate: float = Field(default=1.0, gt=0, le=1)


@dataclass(frozen=True, slots=True)
class Decision:
    probability: float
    drawn: bool
    prediction: float | None  # The chance that the run fails.
    reason: str


@dataclass
class _Stream:
    """One service's runs, as one scorer sees them."""

    guide: Guide = field(default_factory=Guide)
    fitted_at: float = 0


class Sampler:
    """One thread decides; any thread may ask and charge. This is shard `shard` of `shards`."""

    def __init__(
        self,
        config: SamplingConfig,
        store: Store,
        shards: int = 1,
        shard: int = 0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._rate = config.rate
        self._store = store
        self._clock = clock
        self._budget = _Budget(config, store, Shard(shard, shards), clock)
        self._streams: dict[tuple[str, str], _Stream] = defaultdict(_Stream)

    def decide(
        self, scorer: Scorer, runs: Sequence[Run], guide_values: Sequence[float | None]
    ) -> list[Decision]:
        """A decision for each new production run, given its guide's value if it has one."""
        if not scorer.sampled:
            return [Decision(1.0, True, None, "this scorer sees every run")] * len(runs)
        factor = self._budget.pace(scorer.name, len(runs)) if scorer.paid else 1.0
        rate = self._rate * factor
        values = np.array(guide_values, dtype=np.float64)
        chances, predictions = np.full(len(runs), rate), np.full(len(runs), np.nan)
        # A conversation is drawn whole, so all of its turns need the same chance.
        if 0 < rate < 1 and not scorer.per_conversation:
            places: dict[str, list[int]] = defaultdict(list)
            for index in np.flatnonzero(~np.isnan(values)).tolist():
                places[runs[index].service or ""].append(index)
            for held in places.values():
                guide = self._guide(scorer, runs[held[-1]])
                predictions[held], chances[held] = guide.assign(values[held], rate)

        decisions = []
        for run, chance, risk in zip(runs, chances.tolist(), predictions.tolist(), strict=True):
            key = (run.session_id if scorer.per_conversation else None) or run.trace_id
            drawn = draw(key) < chance
            if drawn and scorer.paid:
                self._budget.promise(scorer.name, run.trace_id)
            prediction = None if np.isnan(risk) else risk
            reason = self._explain(scorer, chance, drawn, prediction, factor)
            decisions.append(Decision(chance, drawn, prediction, reason))
        return decisions

    def may_spend(self) -> bool:
        """Whether a paid call may start. A drawn run that may not has a missing verdict."""
        return self._budget.may_spend()

    def charge(self, scorer: Scorer, trace_id: str, cost_usd: float | None) -> None:
        """Records what judging a drawn run cost. Call it when that was nothing, too."""
        self._budget.charge(scorer.name, trace_id, cost_usd or 0.0)

    def refresh(self) -> None:
        """Takes in what other processes have spent. Call it every few seconds."""
        self._budget.refresh()

    def _guide(self, scorer: Scorer, run: Run) -> Guide:
        service = run.service or ""
        stream = self._streams[scorer.name, service]
        if stream.guide.stale or self._clock() - stream.fitted_at > _REFIT_SECONDS:
            verdicts = self._verdicts(scorer, service, run.start_ns)
            if len(verdicts) < _OWN_VERDICTS:
                verdicts = max(verdicts, self._verdicts(scorer, None, run.start_ns), key=len)
            stream.guide.learn(verdicts[:, 0], verdicts[:, 1])
            stream.fitted_at = self._clock()
        return stream.guide

    def _verdicts(self, scorer: Scorer, service: str | None, around_ns: int) -> Floats:
        rows = stored.verdicts(self._store, scorer.name, scorer.version, service, around_ns)
        return np.array(rows, dtype=np.float64).reshape(-1, 2)

    def _explain(
        self, scorer: Scorer, probability: float, drawn: bool, risk: float | None, factor: float
    ) -> str:
        if self._rate == 0:
            return "not drawn: sampling.rate is 0"
        if factor == 0:
            return "not drawn: sampling.daily_budget_usd leaves nothing to spend now"
        why = f"sampling.rate is {self._rate:g}"
        if factor < 1:
            why += f", cut to {_percent(factor)} of that to make the daily budget last"
        if risk is not None:
            why += f"; by {scorer.guide}, the run fails with a chance of {_percent(risk)}"
        elif scorer.per_conversation:
            why += "; conversations are drawn whole"
        return f"{'drawn' if drawn else 'not drawn'} at a chance of {_percent(probability)}: {why}"


class _Budget:
    """A shard's money for the day: what is spent, and what the runs already drawn will cost.

    It counts as spent what its own traces have cost, or the mean of all shards if that is more:
    after a change in their number, some begin with more than their share gone.
    """

    def __init__(
        self, config: SamplingConfig, store: Store, shard: Shard, clock: Callable[[], float]
    ) -> None:
        self._usd, self._rate = config.daily_budget_usd / shard.count, config.rate
        self._store, self._shard, self._clock = store, shard, clock
        self._lock = threading.Lock()
        self._day: Period | None = None
        self._own = 0.0
        self._mean = 0.0
        self._usual: float | None = None  # Yesterday's mean factor, if its budget was used up.
        self._prices: dict[str, stored.Spend] = {}  # Kept past midnight, to price the first draws.
        self._promised: dict[str, dict[str, float]] = defaultdict(dict)  # Scorer, trace -> when.

    @property
    def _spent(self) -> float:
        return max(self._own, self._mean)

    def refresh(self) -> None:
        day = day_of(self._clock())
        own, mean = _total(stored.spend(self._store, day, self._shard)), self._mean_of(day)
        with self._lock:
            if day == self._day:
                self._own, self._mean = max(self._own, own), max(self._mean, mean)

    def may_spend(self) -> bool:
        with self._lock:
            self._now()
            return self._spent < self._usd * _ALL

    def pace(self, scorer: str, runs: int) -> float:
        """The factor on the rate for this many new runs."""
        with self._lock:
            now, owed = self._now(), 0.0
            for name, promised in self._promised.items():
                while (
                    promised and promised[oldest := next(iter(promised))] < now - _PROMISE_SECONDS
                ):
                    del promised[oldest]
                owed += len(promised) * self._price(name)
            if self._spent + owed >= self._usd * _ALL:
                return 0.0
            left = 1 - (self._spent + owed) / self._usd
            demand = runs * self._rate * self._price(scorer) / self._usd
            return pace(left, 1 - now % _DAY / _DAY, demand, self._usual)

    def promise(self, name: str, trace_id: str) -> None:
        with self._lock:
            self._promised[name].setdefault(trace_id, self._clock())

    def charge(self, name: str, trace_id: str, cost_usd: float) -> None:
        with self._lock:
            now = self._now()
            self._promised[name].pop(trace_id, None)
            if not cost_usd and self._spent >= self._usd * _ALL:
                return  # A call that was refused says nothing of the price.
            self._own += cost_usd
            self._mean += cost_usd / self._shard.count
            price = self._prices.get(name, stored.Spend(0, 0.0))
            self._prices[name] = stored.Spend(price.calls + 1, price.cost_usd + cost_usd)
        if cost_usd:
            stored.add_spend(self._store, int(now * 1e9), name, trace_id, cost_usd)

    def _price(self, name: str) -> float:
        """Nothing, until a first call has been paid for."""
        price = self._prices.get(name)
        return price.cost_usd / price.calls if price else 0.0

    def _mean_of(self, day: Period) -> float:
        return _total(stored.spend(self._store, day, Shard())) / self._shard.count

    def _now(self) -> float:
        """The time. On the first call of a day, or after a start, reads what the day has cost."""
        now = self._clock()
        if self._day is None or not self._day.since_ns <= now * 1e9 < self._day.until_ns:
            day, yesterday = day_of(now), day_of(now - _DAY)
            spend, before = (stored.spend(self._store, d, self._shard) for d in (day, yesterday))
            self._usual = None
            if self._rate and before and _total(before) >= _USED_UP * self._usd:
                factor = stored.mean_chance(self._store, yesterday, list(before)) / self._rate
                self._usual = factor if 0 < factor < _USED_UP else None
            self._day, self._own, self._mean = day, _total(spend), self._mean_of(day)
            self._prices |= before | spend
        return now


def _total(spend: Mapping[str, stored.Spend]) -> float:
    return sum(each.cost_usd for each in spend.values())


def day_of(seconds: float) -> Period:
    """The UTC day to whose budget a moment belongs."""
    start = int(seconds // _DAY) * _DAY
    return Period(start * 10**9, (start + _DAY) * 10**9)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
