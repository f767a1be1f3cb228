"""Counts a failed call under the same model as the calls that worked.

A response names a snapshot, such as gpt-4o-2024-08-06, and a failed call has only the alias that it
asked for. Left so, the snapshot would never show an error, and the alias nothing else.
"""

from collections.abc import Iterable
from dataclasses import replace

from goldspan_collector.store import Store
from goldspan_collector.store.model_names import latest_answering
from goldspan_collector.store.rows import PendingRun, label
from goldspan_collector.times import DAY_SECONDS, Period
from goldspan_traces.run import ModelCall

_LOOK_BACK_NS = 7 * DAY_SECONDS * 10**9
_MOST_NAMES = 10_000


class ModelNames:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._answering: dict[tuple[str | None, str], str | None] = {}  # By service and alias.

    def learn(self, batch: Iterable[PendingRun]) -> None:
        if len(self._answering) > _MOST_NAMES:
            self._answering.clear()
        for pending in batch:
            for call in pending.run.model_calls:
                if not call.error and (alias := label(call.requested_model)):
                    self._answering[label(pending.run.service), alias] = call.model

    def named(self, pending: PendingRun) -> PendingRun:
        calls = pending.run.model_calls
        if not any(call.error for call in calls):
            return pending
        calls = tuple(self._named(call, pending) for call in calls)
        return replace(pending, run=replace(pending.run, model_calls=calls))

    def _named(self, call: ModelCall, pending: PendingRun) -> ModelCall:
        alias = label(call.requested_model)
        if not (call.error and alias and call.model == alias):
            return call
        key = (label(pending.run.service), alias)
        if key not in self._answering:
            period = Period(max(pending.time_ns - _LOOK_BACK_NS, 0), pending.time_ns)
            self._answering[key] = latest_answering(self._store, *key, period)
        # A router's name, such as "auto", stands for no one model.
        snapshot, family = self._answering[key] or "", alias.removesuffix("-latest")
        return replace(call, model=snapshot) if snapshot.startswith(f"{family}-") else call
