"""Stored runs, read back whole. Their content lives only in their spans, so it is stored once."""

from collections.abc import Collection
from dataclasses import dataclass, replace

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
    location: run_locations.RunLocation


def look_up(
    store: Store, prices: Prices, ids: Collection[str], max_spans: int | None = None
) -> dict[str, StoredRun]:
    """The runs that these run ids or trace ids find, under the id that was given.

    The spans of a run that has more than `max_spans` are not read.
    """
    locations = run_locations.resolve(store, ids)
    rows = runs.find_runs(store, locations.values())
    by_run = scores.find(store, locations.values())
    short = {key for key, row in rows.items() if not max_spans or row["span_count"] <= max_spans}
    stored = run_locations.read_records(
        store, [at for at in locations.values() if at.run_id in short]
    )
    found = {}
    for key, location in locations.items():
        if row := rows.get(location.run_id):
            held = stored.get(location.run_id)
            unread = held is None or has_expired(held)
            spans = None if unread else run_locations.spans_of(location, stored[location.run_id])
            own = sorted(by_run[location.run_id].values(), key=lambda score: score.name)
            run = assemble(spans, prices) if spans else None
            # Only the row has the dimensions that [dimensions] mapped when the run arrived.
            run = run and replace(run, dimensions={**row["dimensions"], **run.dimensions})
            found[key] = StoredRun(row, own, run, spans, location)
    return found
