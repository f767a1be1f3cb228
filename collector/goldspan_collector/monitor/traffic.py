"""Which runs a check reads: the latest ones, and earlier ones to compare them with."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from goldspan_collector.store import Store, monitors
from goldspan_collector.store.monitors import ScoredTraffic, ServiceStream, Window
from goldspan_collector.times import Period
from goldspan_stats.drift.incidents import Incidents
from goldspan_stats.drift.traffic import DAY_NS, EARLIER_RUNS

_MAX_INCIDENTS_READ = 4
_REACH = 20  # Earlier rows are sought over this many times the span of the latest runs.


def read_traffic(
    store: Store,
    latest: Mapping[ServiceStream, Window],
    incidents: Mapping[ServiceStream, Incidents],
    busy: Collection[ServiceStream],
    scorer: str | None = None,
) -> dict[ServiceStream, ScoredTraffic]:
    """Reads the latest windows and, for `busy` streams that have more than those, earlier runs.

    They are from a day earlier and from before each recent incident, so that an incident is
    compared with good traffic however long it lasts.
    """
    within = {stream: _earlier_periods(latest[stream].period, incidents[stream]) for stream in busy}
    earlier = monitors.last_windows(store, within, EARLIER_RUNS, scorer)
    periods = {
        stream: [each.period for each in (window, *earlier.get(stream, ()))]
        for stream, window in latest.items()
    }
    found = monitors.read(store, periods, scorer)
    for stream in within.keys() & found.keys():
        runs = replace(found[stream].runs, complete_since_ns=latest[stream].period.since_ns)
        found[stream] = replace(found[stream], runs=runs)
    return found


def read_samples(
    store: Store,
    busy: Mapping[ServiceStream, ScoredTraffic],
    incidents: Mapping[ServiceStream, Incidents],
    size: int,
) -> dict[ServiceStream, dict[str, ScoredTraffic]]:
    """The last `size` verdicts of each sampled scorer, which reach back beyond the latest runs."""
    within: dict[str, dict[ServiceStream, list[Period]]] = {}
    for stream, traffic in busy.items():
        until_ns = int(traffic.runs.time_ns[-1]) + 1
        reach = _reach(until_ns, until_ns - traffic.runs.complete_since_ns)
        for name, scorer in traffic.scorers.items():
            if scorer.sampled:
                within.setdefault(name, {})[stream] = [reach]
    samples: dict[ServiceStream, dict[str, ScoredTraffic]] = {}
    for name, periods in within.items():
        found = monitors.last_windows(store, periods, size, name)
        latest = {stream: window for stream, (window,) in found.items()}
        for stream, sample in read_traffic(store, latest, incidents, latest, name).items():
            samples.setdefault(stream, {})[name] = sample
    return samples


def _reach(until_ns: int, span_ns: int) -> Period:
    return Period(max(until_ns - _REACH * span_ns, 0), max(until_ns, 0))


def _earlier_periods(latest: Period, incidents: Incidents) -> list[Period]:
    spans = [
        (alert.start_ns, alert.end_ns or latest.until_ns)
        for alert in incidents.alerts
        if not alert.withdrawn and alert.accepted_ns is None
    ]
    earlier_day = latest.until_ns - DAY_NS
    for start_ns, end_ns in sorted(spans, reverse=True):
        if start_ns < earlier_day <= end_ns:
            earlier_day -= -((start_ns - earlier_day) // DAY_NS) * DAY_NS
    recent = sorted((end, start) for start, end in spans if end > latest.since_ns)
    ends = {earlier_day, *(start for _, start in recent[-_MAX_INCIDENTS_READ:])}
    return [_reach(end_ns, latest.until_ns - latest.since_ns) for end_ns in ends]
