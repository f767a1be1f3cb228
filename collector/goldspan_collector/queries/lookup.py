"""Stored runs, read back whole. Their content lives only in their spans, so it is stored once."""

from collections.abc import Collection
from dataclasses import dataclass

from goldspan_collector.store import Store, records, runs
from goldspan_collector.store.client import Row
from goldspan_collector.store.retention import has_expired
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices


@dataclass(frozen=True)
class StoredRun:
    row: Row  # The figures as they were counted, at the prices of that time.
    scores: list[Row]
    run: Run | None  # None once its content has expired.


def look_up(store: Store, prices: Prices, trace_ids: Collection[str]) -> dict[str, StoredRun]:
    """Those of the traces that are runs."""
    locations = records.locations(store, trace_ids)
    rows = runs.find_runs(store, locations.values())
    scores = runs.find_scores(store, locations.values())
    stored = records.read(store, {key: locations[key].minutes for key in rows})
    return {
        key: StoredRun(
            row,
            sorted(scores[key].values(), key=lambda score: score["name"]),
            None if has_expired(stored[key]) else assemble(read_trace(stored[key]), prices),
        )
        for key, row in rows.items()
    }
