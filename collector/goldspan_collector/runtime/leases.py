"""A process's heartbeat, and its leases on work that only one process may do at a time.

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

_BEATS_IN_A_LEASE = 5
_ALONE_LEASE_SECONDS = 60  # Nobody waits to take over, and each heartbeat is a synced write.
_WAIT_SECONDS = 0.5

Lease = Literal["works", "schedules"]
Step = Callable[[], float]


class Leases:
    def __init__(
        self, store: Store, role: str, shard: Shard, stalled: Callable[[], Sequence[str]]
    ) -> None:
        self.unworked_shards: list[str] = []  # As of the last heartbeat.
        self._store, self._stalled = store, stalled
        # The folder's lock has shut the others out, so a restart need not wait for a lease.
        self._alone = store.layout.kind == "embedded"
        self._own = Heartbeat(
            process=f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}",
            started=time.time_ns(),
            role=role,
            shard=shard.index,
            shard_count=shard.count,
            lease_seconds=_ALONE_LEASE_SECONDS if self._alone else LEASE_SECONDS,
        )
        self._wanted: tuple[Lease, ...] = () if role == "receiver" else ("works", "schedules")
        self._held: set[Lease] = set(self._wanted) if self._alone else set()
        self._running_steps: Counter[Lease] = Counter()
        self._last_heartbeat = -math.inf
        self._logged: dict[Lease, str] = {}
        self._lock = threading.Lock()
        self._beating = threading.RLock()

    def step(self) -> float:
        pause = self._own.lease_seconds / _BEATS_IN_A_LEASE
        self._beat_after(pause)
        return pause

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
            self._last_heartbeat = began
            self.unworked_shards = processes.unworked_shards(self._store)

    def only_while_holding(self, lease: Lease, step: Step) -> Step:
        """Wraps a step so that it is skipped while this process does not hold the lease."""

        def guarded() -> float:
            if not self._alone:
                self._beat_after(LEASE_SECONDS * 2 / 3)  # Or the claim may have lapsed.
            with self._lock:
                if lease not in self._held:
                    return _WAIT_SECONDS
                self._running_steps[lease] += 1
            try:
                return step()
            finally:
                with self._lock:
                    self._running_steps[lease] -= 1

        return guarded

    def release(self) -> None:
        """Gives up all leases, so that other processes can take over at once."""
        with self._beating:
            with self._lock:
                self._held.clear()
            self._write(replace(self._own, works=False, schedules=False, stopped=True))

    def _beat_after(self, seconds: float) -> None:
        if time.monotonic() - self._last_heartbeat >= seconds:
            with self._beating:
                if time.monotonic() - self._last_heartbeat >= seconds:
                    self.beat()

    def _write(self, heartbeat: Heartbeat) -> None:
        self._own = replace(heartbeat, beat=heartbeat.beat + 1)
        processes.write(self._store, self._own)

    def _others(self) -> list[Heartbeat]:
        if self._alone or not self._wanted:
            return []
        return processes.others(self._store, self._own.process)

    def _claim(self, others: Sequence[Heartbeat]) -> bool:
        """Updates which leases are held and claimed. Returns whether the claims have changed."""
        own, claims = self._own, {}
        for lease in self._wanted:
            rivals = [other.process for other in others if _competes(other, own, lease)]
            claimed = getattr(own, lease)
            with self._lock:
                if (claimed or self._alone) and not rivals:
                    self._held.add(lease)
                else:
                    self._held.discard(lease)
                busy = self._running_steps[lease] > 0
            claims[lease] = not rivals or (claimed and (busy or own.process < min(rivals)))
            if claimed or rivals:
                self._log_change(lease, rivals)
        self._own = replace(
            own, works=claims.get("works", False), schedules=claims.get("schedules", False)
        )
        return self._own != own

    def _log_change(self, lease: Lease, rivals: Sequence[str]) -> None:
        shard = f"{self._own.shard}/{self._own.shard_count}"
        work = f"shard {shard}" if lease == "works" else "the monitors and schedules"
        message = f"This process holds the lease on {work}"
        if rivals:
            message = f"Standing by: the lease on {work} is held by {', '.join(sorted(rivals))}"
        ordinary = not rivals and lease not in self._logged and self._own.role == "all"
        if self._logged.get(lease) != message and not ordinary:
            logger.info("%s", message)
        self._logged[lease] = message


def _competes(other: Heartbeat, own: Heartbeat, lease: Lease) -> bool:
    if lease == "schedules":
        return other.schedules
    # Whether some hash falls into both shards.
    common = math.gcd(other.shard_count, own.shard_count)
    return other.works and (other.shard - own.shard) % common == 0
