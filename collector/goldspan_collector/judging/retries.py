"""Queues the verdicts that an outage of the judge prevented again, once the judge works."""

import math
import time
from collections.abc import Callable, Mapping

from goldspan_collector.judging.health import RETRIED_CAUSES, JudgeHealth
from goldspan_collector.judging.sampling import Sampler
from goldspan_collector.store import Store, queue, scores
from goldspan_collector.store.queue import Shard
from goldspan_scorers.scorer import Scorer

_BATCH = 200
_SHORTEST_PAUSE_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 900


class Retries:
    """While the judge fails, one verdict at a time tests it. With none left, nothing is read."""

    def __init__(
        self,
        store: Store,
        shard: Shard,
        scorers: Mapping[str, Scorer],
        health: JudgeHealth,
        sampler: Sampler,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._shard, self._scorers = store, shard, scorers
        self._health, self._sampler, self.clock = health, sampler, clock
        # When each scorer's failed verdicts were last looked for. A start may follow a fix.
        self._looked = dict.fromkeys(health.scorers, -math.inf)

    def note_stored_failure(self, name: str) -> None:
        if name in self._health.scorers:
            self._looked.setdefault(name, self.clock())

    def step(self) -> None:
        now = self.clock()
        for name, looked in list(self._looked.items()):
            health = self._health.scorers[name]
            failing_for = now - health.failing_since if health.failed_runs else 0
            pause = min(max(failing_for / 4, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            if now < looked + pause or not self._sampler.may_catch_up(self._scorers[name]):
                continue
            limit = _BATCH if health.verdicts_in_a_row else 1
            failed = scores.failed_runs(self._store, self._shard, name, RETRIED_CAUSES, limit)
            queue.add_for_judge(self._store, failed, delay=0)
            self._looked[name] = now
            if not failed:
                del self._looked[name]
