"""Applies the collector's current prices to stored runs, a page at a time."""

from dataclasses import dataclass, replace

from goldspan_collector.collector import Collector
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.store import Store, queue, rows, run_locations, runs, selection
from goldspan_collector.store.call_columns import calls_of
from goldspan_collector.store.client import Row
from goldspan_collector.store.schema.run_tables import RUNS
from goldspan_collector.store.schema.tables import ERASURES
from goldspan_collector.store.selection import Key, Selection
from goldspan_traces import Run

PAGE = 500


@dataclass(frozen=True)
class RepricedPage:
    runs: int = 0
    changed: int = 0
    added_usd: float = 0.0  # Negative if the runs cost less now.
    unpriced_calls: int = 0  # Those that still have no price, or no token counts.
    skipped: int = 0  # Runs stored by version 0.1 whose spans have expired.
    last: Key | None = None  # None once no run is left.


def reprice_page(collector: Collector, chosen: Selection, before: Key | None) -> RepricedPage:
    store = collector.store
    keys = selection.keys(store, chosen, PAGE, before)
    if not keys:
        return RepricedPage()
    stored = runs.find_runs(store, run_locations.resolve(store, [key for _, key in keys]).values())
    priced = _priced(collector, stored)
    changed = []
    for key, run in priced.items():
        row, columns = stored[key], rows.usage_columns(run)
        if columns["calls.cost_usd"] != list(row["calls.cost_usd"]):
            # Only just later than what was read, so that a late span's run still replaces it.
            changed.append(row | columns | {"written": row["written"] + 1})
    store.insert(RUNS, changed)
    _erase_again(store, changed)
    return RepricedPage(
        runs=len(keys),
        changed=len(changed),
        added_usd=sum(
            (r["cost_usd"] or 0) - (stored[r["run_id"]]["cost_usd"] or 0) for r in changed
        ),
        unpriced_calls=sum(run.unpriced_calls for run in priced.values()),
        skipped=len(stored) - len(priced),
        last=keys[-1],
    )


def _priced(collector: Collector, stored: dict[str, Row]) -> dict[str, Run]:
    """Each run with its calls at today's price list, at the rates of the run's own time."""
    priced, older = {}, []
    for key, row in stored.items():
        if (calls := calls_of(row)) is None:
            older.append(key)
            continue
        costs = (replace(c, cost_usd=collector.prices.of_call(c, row["time"])) for c in calls)
        priced[key] = Run(model_calls=tuple(costs))
    found = look_up(collector.store, collector.prices, older) if older else {}
    return priced | {key: each.run for key, each in found.items() if each.run}


def _erase_again(store: Store, written: list[Row]) -> None:
    """A run may have been erased since it was read. A receipt makes the erasure look again."""
    if written:
        listed = {key for (key,) in store.tuples(f"SELECT trace_id FROM {ERASURES.name}")}
        queue.add_for_judge(store, [row for row in written if row["trace_id"] in listed], delay=0)
