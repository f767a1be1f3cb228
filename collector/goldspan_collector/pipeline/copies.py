"""Finds the runs that repeat a model call of another trace, in a batch or in the store.

The copy usually arrives first, and is a run until the one that it repeats has been assembled.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from goldspan_collector.store import Store, rows, run_locations
from goldspan_collector.store.overlaps import Interval, runs_around, single_calls_within
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.copies import TracedCall, copies_among, framework_calls, lone_calls
from goldspan_traces.otlp.span import Trace
from goldspan_traces.prices import Prices


class Copies(NamedTuple):
    in_batch: set[str]
    stored: list[RunLocation]


def find_copies(store: Store, prices: Prices, batch: Sequence[tuple[Trace, Run]]) -> Copies:
    found = copies_among(batch)
    originals = [_interval(call) for pair in batch for call in framework_calls(*pair)]
    lone = [_interval(c) for pair in batch for c in lone_calls(*pair) if c.run.id not in found]
    own = {run.id for _, run in batch}
    near = (single_calls_within(store, originals) | runs_around(store, lone)) - own
    if not near:
        return Copies(found, [])
    locations = run_locations.find(store, near)
    found = copies_among([*batch, *_read(store, prices, locations)])
    return Copies(found & own, [each for key, each in locations.items() if key in found])


def _interval(each: TracedCall) -> Interval:
    service, tokens = rows.label(each.run.service), each.call.usage.output_tokens
    return Interval(service or "", each.span.start_ns, each.span.end_ns, tokens)


def _read(
    store: Store, prices: Prices, locations: Mapping[str, RunLocation]
) -> list[tuple[Trace, Run]]:
    held = run_locations.read_records(store, locations.values())
    kept = (key for key, records in held.items() if not has_expired(records))
    spans = (run_locations.spans_of(locations[key], held[key]) for key in kept)
    return [(each, run) for each in spans if (run := assemble(each, prices))]
