"""Finds the runs that repeat a model call of another trace, in a batch or in the store.

The copy usually arrives first, and is a run until the one that it repeats has been assembled.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from goldspan_collector.store import Store, rows, run_locations
from goldspan_collector.store.overlaps import Interval, runs_around, single_calls_within
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.copies import TracedCall, copies_of, traced_calls
from goldspan_traces.prices import Prices


class Copies(NamedTuple):
    in_batch: set[str]
    stored: list[RunLocation]


def find_copies(store: Store, prices: Prices, own: set[str], calls: list[TracedCall]) -> Copies:
    """`own` are the ids of the batch's runs, and `calls` their traced calls."""
    found = copies_of(calls)
    originals = [_interval(each) for each in calls if not each.is_lone]
    lone = [_interval(each) for each in calls if each.is_lone and each.run_id not in found]
    near = (single_calls_within(store, originals) | runs_around(store, lone)) - own
    if not near:
        return Copies(found, [])
    locations = run_locations.find(store, near)
    found = copies_of([*calls, *_read(store, prices, locations)])
    return Copies(found & own, [each for key, each in locations.items() if key in found])


def _interval(each: TracedCall) -> Interval:
    service, tokens = rows.label(each.service), each.call.usage.output_tokens
    return Interval(service or "", each.start_ns, each.end_ns, tokens)


def _read(
    store: Store, prices: Prices, locations: Mapping[str, RunLocation]
) -> Iterator[TracedCall]:
    for key, records in run_locations.read_records(store, locations.values()).items():
        if not has_expired(records):
            spans = run_locations.spans_of(locations[key], records)
            if run := assemble(spans, prices):
                yield from traced_calls(spans, run)
