"""A process's heartbeat, and its claims to work that only one process may do at a time.

A process writes its claim and then reads the others'. Of two that claim the same work, at least
one thus sees the other, and holds back. The one with the greater name then withdraws.
"""

import logging
import math
import os
import secrets
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from goldspan_collector.store import Store, processes
from goldspan_collector.store.processes import Heartbeat
from goldspan_collector.store.queue import Shard
from goldspan_collector.store.schema.process_tables import LEASE_SECONDS

logger = logging.getLogger(__name__)

BEAT_SECONDS = LEASE_SECONDS / 5
_WAIT_SECONDS = 0.5

Duty = Literal["works", "schedules"]
Step = Callable[[], float]


class Presence:
    def __init__(
        self, store: Store, role: str, shard: Shard, stalled: Callable[[], Sequence[str]]
    ) -> None:
        self.unworked_shards: list[str] = []  # As of the last heartbeat.
        self._store, self._stalled = store, stalled
        self._own = Heartbeat(
            process=f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}",
            started=time.time_ns(),
            role=role,
            shard=shard.index,
            shard_count=shard.count,
        )
        self._duties: tuple[Duty, ...] = () if role == "receiver" else ("works", "schedules")
        # The folder's lock has shut the others out, so a restart need not wait for a lease.
        self._alone = store.layout.kind == "embedded"
        self._held: set[Duty] = set(self._duties) if self._alone else set()
        self._under_way: Counter[Duty] = Counter()
        self._beaten = -math.inf
        self._said: dict[Duty, str] = {}
        self._lock = threading.Lock()
        self._beating = threading.RLock()

    def step(self) -> float:
        self._beat_after(BEAT_SECONDS)
        return BEAT_SECONDS

    def beat(self) -> None:
        with self._beating:
            began = time.monotonic()
            if self._own.stopped:
                return
            if not self._own.beat:
                self._claim(self._others())
            while True:
                self._write(replace(self._own, stalled=tuple(self._stalled())))
                if not self._claim(self._others()):
                    break
            self._beaten = began
            self.unworked_shards = processes.unworked_shards(self._store)

    def only_with(self, duty: Duty, step: Step) -> Step:
        """The step, which is now passed over while this process does not hold the duty."""

        def guarded() -> float:
            if not self._alone:
                self._beat_after(LEASE_SECONDS * 2 / 3)  # Or the claim may have lapsed.
            with self._lock:
                if duty not in self._held:
                    return _WAIT_SECONDS
                self._under_way[duty] += 1
            try:
                return step()
            finally:
                with self._lock:
                    self._under_way[duty] -= 1

        return guarded

    def leave(self) -> None:
        """Lets the others take over at once."""
        with self._beating:
            with self._lock:
                self._held.clear()
            self._write(replace(self._own, works=False, schedules=False, stopped=True))

    def _beat_after(self, seconds: float) -> None:
        if time.monotonic() - self._beaten >= seconds:
            with self._beating:
                if time.monotonic() - self._beaten >= seconds:
                    self.beat()

    def _write(self, heartbeat: Heartbeat) -> None:
        self._own = replace(heartbeat, beat=heartbeat.beat + 1)
        processes.write(self._store, self._own)

    def _others(self) -> list[Heartbeat]:
        if self._alone or not self._duties:
            return []
        return processes.others(self._store, self._own.process)

    def _claim(self, others: Sequence[Heartbeat]) -> bool:
        """Settles what is held, and what to claim next. Gives whether the claims have changed."""
        own, claims = self._own, {}
        for duty in self._duties:
            rivals = [other.process for other in others if _competes(other, own, duty)]
            claimed = getattr(own, duty)
            with self._lock:
                if (claimed or self._alone) and not rivals:
                    self._held.add(duty)
                else:
                    self._held.discard(duty)
                busy = self._under_way[duty] > 0
            claims[duty] = not rivals or (claimed and (busy or own.process < min(rivals)))
            if claimed or rivals:
                self._say(duty, rivals)
        self._own = replace(
            own, works=claims.get("works", False), schedules=claims.get("schedules", False)
        )
        return self._own != own

    def _say(self, duty: Duty, rivals: Sequence[str]) -> None:
        shard = f"{self._own.shard}/{self._own.shard_count}"
        work = f"shard {shard}" if duty == "works" else "the monitors and schedules"
        news = f"Leaves {work} to {', '.join(sorted(rivals))}" if rivals else f"Takes {work}"
        ordinary = not rivals and duty not in self._said and self._own.role == "all"
        if self._said.get(duty) != news and not ordinary:
            logger.info("%s", news)
        self._said[duty] = news


def _competes(other: Heartbeat, own: Heartbeat, duty: Duty) -> bool:
    if duty == "schedules":
        return other.schedules
    # Whether some hash falls into both shards.
    common = math.gcd(other.shard_count, own.shard_count)
    return other.works and (other.shard - own.shard) % common == 0
