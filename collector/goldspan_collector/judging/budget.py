"""Keeps the paid scorers within the day's budget, and makes it last the day."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from goldspan_collector.store import Store
from goldspan_collector.store import sampling as stored
from goldspan_collector.store.queue import Shard
from goldspan_collector.times import DAY_SECONDS, Period, midnight
from goldspan_stats.sampling import pace

_ALL = 1 - 1e-9  # Allows for rounding errors in a sum of floats.
_USED_UP = 0.9
_PROMISE_SECONDS = 600  # A drawn run that has not been paid for by then no longer reserves budget.


class _Use(NamedTuple):
    times: int = 0
    amount: float = 0.0  # In the unit of the budget.


class Budget:
    """A shard's daily budget: what is spent, and what the runs already drawn will cost.

    Its unit is the dollar or, for local models, the call.

    It counts as spent what its own traces have cost, or the mean of all shards if that is more:
    after a change in their number, some begin with more than their share gone.
    """

    def __init__(
        self,
        daily: float,
        rate: float,
        store: Store,
        shard: Shard,
        clock: Callable[[], float],
        *,
        local: bool = False,
    ) -> None:
        self._limit, self._rate, self._local = daily / shard.count, rate, local
        self.setting = "sampling.daily_local_calls" if local else "sampling.daily_budget_usd"
        self._store, self._shard, self._clock = store, shard, clock
        self._lock = threading.Lock()
        self._day: Period | None = None
        self._own = 0.0
        self._mean = 0.0
        self._usual: float | None = None  # Yesterday's mean factor, if its budget was used up.
        self._prices: dict[str, _Use] = {}  # Kept past midnight, to price the first draws.
        self._promised: dict[str, dict[str, float]] = defaultdict(dict)  # Scorer, trace -> when.

    @property
    def _spent(self) -> float:
        return max(self._own, self._mean)

    def refresh(self) -> None:
        day = day_of(self._clock())
        own, mean = _total(self._used(day, self._shard)), self._mean_of(day)
        with self._lock:
            if day == self._day:
                self._own, self._mean = max(self._own, own), max(self._mean, mean)

    def may_spend(self) -> bool:
        with self._lock:
            self._now()
            return self._spent < self._limit * _ALL

    def has_slack(self) -> bool:
        """Whether more is left than half of what the rest of the day is due."""
        with self._lock:
            time_left = 1 - self._now() % DAY_SECONDS / DAY_SECONDS
            return self._spent < self._limit * (1 - time_left / 2)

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
            if self._spent + owed >= self._limit * _ALL:
                return 0.0
            left = 1 - (self._spent + owed) / self._limit
            demand = runs * self._rate * self._price(scorer) / self._limit
            return pace(left, 1 - now % DAY_SECONDS / DAY_SECONDS, demand, self._usual)

    def promise(self, name: str, run_id: str) -> None:
        with self._lock:
            self._promised[name].setdefault(run_id, self._clock())

    def charge(self, name: str, run_id: str, cost_usd: float, calls: int) -> None:
        amount = calls if self._local else cost_usd
        with self._lock:
            now = self._now()
            self._promised[name].pop(run_id, None)
            if not amount and self._spent >= self._limit * _ALL:
                return  # A call that was refused says nothing of the price.
            self._own += amount
            self._mean += amount / self._shard.count
            price = self._prices.get(name, _Use())
            self._prices[name] = _Use(price.times + 1, price.amount + amount)
        if amount:
            costs = [0.0] * calls if self._local else [cost_usd]
            stored.add_spend(self._store, int(now * 1e9), name, run_id, costs)

    def _price(self, name: str) -> float:
        """Returns the mean cost of a verdict. Before the first, that is one call or no dollars."""
        price = self._prices.get(name)
        return price.amount / price.times if price else float(self._local)

    def _used(self, day: Period, shard: Shard) -> dict[str, _Use]:
        spend = stored.spend(self._store, day, shard, local=self._local)
        return {
            name: _Use(each.calls, each.calls if self._local else each.cost_usd)
            for name, each in spend.items()
        }

    def _mean_of(self, day: Period) -> float:
        return _total(self._used(day, Shard())) / self._shard.count

    def _now(self) -> float:
        """The time. On the first call of a day, or after a start, reads what the day has cost."""
        now = self._clock()
        if self._day is None or not self._day.since_ns <= now * 1e9 < self._day.until_ns:
            day, yesterday = day_of(now), day_of(now - DAY_SECONDS)
            spend, before = (self._used(d, self._shard) for d in (day, yesterday))
            self._usual = None
            if self._rate and before and _total(before) >= _USED_UP * self._limit:
                factor = stored.mean_chance(self._store, yesterday, list(before)) / self._rate
                self._usual = factor if 0 < factor < _USED_UP else None
            self._day, self._own, self._mean = day, _total(spend), self._mean_of(day)
            self._prices |= before | spend
        return now


def _total(spend: Mapping[str, _Use]) -> float:
    return sum(each.amount for each in spend.values())


def day_of(seconds: float) -> Period:
    """The UTC day to whose budget a moment belongs."""
    start = midnight(seconds)
    return Period(start * 10**9, (start + DAY_SECONDS) * 10**9)
