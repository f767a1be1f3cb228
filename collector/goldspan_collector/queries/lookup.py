"""Stored runs, read back whole. Their content lives only in their spans, so it is stored once."""

from collections.abc import Collection
from dataclasses import dataclass

from goldspan_collector.store import Store, run_locations, runs, scores
from goldspan_collector.store.client import Row
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.scores import StoredScore
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices


@dataclass(frozen=True)
class StoredRun:
    row: Row  # The figures as they were counted, at the prices of that time.
    scores: list[StoredScore]
    run: Run | None  # None once its content has expired.
    spans: Trace | None  # What the run was built from.


def look_up(store: Store, prices: Prices, ids: Collection[str]) -> dict[str, StoredRun]:
    """The runs that these run ids or trace ids find, under the id that was given."""
    locations = run_locations.resolve(store, ids)
    rows = runs.find_runs(store, locations.values())
    by_run = scores.find(store, locations.values())
    stored = run_locations.read_records(store, locations.values())
    found = {}
    for key, location in locations.items():
        if row := rows.get(location.run_id):
            held = stored[location.run_id]
            spans = None if has_expired(held) else run_locations.spans_of(location, held)
            own = sorted(by_run[location.run_id].values(), key=lambda score: score.name)
            found[key] = StoredRun(row, own, assemble(spans, prices) if spans else None, spans)
    return found
