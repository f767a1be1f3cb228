"""One look at one rate or level: the step that the collector and the simulations both repeat."""

import math
from dataclasses import dataclass, replace

from goldspan_stats.drift.changes import (
    ALARM,
    MIN_BASELINE_RUNS,
    detect,
    detect_at_release,
    is_watched,
    locate,
    recovery,
    threshold_for,
)
from goldspan_stats.drift.culprits import blame, examples
from goldspan_stats.drift.incidents import Finding, History, Incidents
from goldspan_stats.drift.series import Gauge, Series, contrast
from goldspan_stats.drift.slices import gone_since, narrow, suspect
from goldspan_stats.drift.traffic import RELEASES, Ints, Slice, Traffic

_CURRENT_RUNS = 500
_BLAMED_RUNS = 3_000  # Later releases must not take the blame from the one that began it.


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a monitor saw in one look."""

    monitor: str
    baseline: float | None = None  # None while there is too little traffic.
    current: float | None = None
    finding: Finding | None = None  # New, brought up to date, or ended.
    withdrawn: bool = False  # The open finding does not hold, now that more has arrived.

    @classmethod
    def of(cls, finding: Finding) -> "Reading":
        monitor, baseline, current = finding.monitor, finding.baseline, finding.current
        return cls(monitor=monitor, baseline=baseline, current=current, finding=finding)

    def apply(self, incidents: Incidents, now_ns: int, run_times: Ints) -> Incidents:
        if self.withdrawn:
            incidents = incidents.withdraw(self.monitor, now_ns)
        return incidents.record(self.finding, now_ns, run_times) if self.finding else incidents


def watch(traffic: Traffic, gauge: Gauge, history: History, threshold: float = ALARM) -> Reading:
    series = Series.of(traffic, gauge, traffic.values[gauge.name], history.usable(traffic.time_ns))
    threshold = threshold_for(series, threshold)
    known, accepted_ns = history.open, history.accepted_ns
    if known and known.subject:
        if known.start_ns > traffic.unbroken_ns and (
            whole := _find(series, accepted_ns, threshold)
        ):
            return whole
        if end_ns := gone_since(series, known.subject, known.start_ns):
            return replace(_steady(series), finding=replace(known, end_ns=end_ns))
    if known and (reading := _review(series, known, accepted_ns, threshold)):
        return reading
    reading = _find(series, accepted_ns, threshold)
    if not reading and gauge.kind == "rate" and is_watched(series):
        part, among = suspect(series)
        if part:  # Choosing the worst of many slices is paid for with more evidence.
            reading = _find(series, accepted_ns, threshold + math.log(among), part)
    return reading or replace(_steady(series), withdrawn=known is not None)


def _find(
    series: Series, accepted_ns: int, threshold: float, part: Slice | None = None
) -> Reading | None:
    series = narrow(series, part) if part else series
    earliest = series.index(accepted_ns)
    guess = detect(series, earliest=earliest, threshold=threshold)
    if guess is None and not part:
        guess = detect_at_release(series, earliest=earliest, threshold=threshold)
    if guess is None:
        return None
    start = locate(series, guess, earliest=earliest, latest=len(series) - 1)
    return _describe(series, start, series.time_ns(-1), part)


def _review(series: Series, known: Finding, accepted_ns: int, threshold: float) -> Reading | None:
    """Makes a finding afresh, since runs from before it may have arrived. None if it is gone."""
    series = narrow(series, known.subject) if known.subject else series
    if known.start_ns <= series.traffic.unbroken_ns or not is_watched(series):
        return _follow(series, known)
    found_ns = known.found_ns or known.start_ns
    earliest, seen = series.index(accepted_ns), series.index(found_ns + 1)
    # Far less evidence keeps a finding than makes one, or it would come and go with late runs.
    guess = detect(series.take(slice(seen)), earliest=earliest, threshold=threshold / 3)
    if guess is None:
        return None
    start = locate(series, guess, earliest=earliest, latest=seen - 1)
    return _describe(series, start, found_ns, known.subject)


def _steady(series: Series) -> Reading:
    if not is_watched(series):
        return Reading(monitor=series.gauge.name)
    split = len(series) - min(_CURRENT_RUNS, len(series) // 2)
    found = contrast(series, slice(split), slice(split, None), spread=1.0)
    return Reading(
        monitor=series.gauge.name,
        baseline=series.figure(found.before),
        current=series.figure(found.after),
    )


def _describe(series: Series, start: int, found_ns: int, part: Slice | None) -> Reading:
    end = recovery(series, start, series.mean(slice(start)))
    during = series.take(slice(end))
    found = contrast(during, slice(start), slice(start, None))
    onset = during.take(slice(start + _BLAMED_RUNS))
    culprits = blame(onset, start)
    if part:
        culprits = tuple(
            dict.fromkeys([*(c for c in culprits if c[0] in RELEASES), part, *culprits])
        )
    finding = Finding(
        monitor=series.gauge.name,
        baseline=series.figure(found.before),
        current=series.figure(found.after),
        start_ns=_start_ns(series, start),
        end_ns=None if end is None else series.time_ns(end),
        culprits=culprits,
        examples=examples(onset, start, culprits),
        detail=f"among runs with {part.dimension} {part.value}" if part else "",
        unit=series.gauge.unit,
        rank=series.gauge.rank,
        evidence=found.evidence,
        found_ns=found_ns,
        version=series.gauge.version,
        subject=part,
    )
    return _reading(series, start, finding)


def _start_ns(series: Series, start: int) -> int:
    """A change that shows right after runs that were not read may have begun among them."""
    seam = series.index(series.traffic.unbroken_ns)
    if seam and abs(start - seam) < MIN_BASELINE_RUNS:
        return series.time_ns(seam - 1) + 1
    return series.time_ns(start)


def _follow(series: Series, known: Finding) -> Reading:
    """An incident whose start has left the latest runs keeps its start, culprits and examples."""
    start = series.index(known.start_ns)
    if start == len(series):
        return Reading(monitor=known.monitor)
    end = recovery(series, start, series.on_scale(known.baseline))
    if end is not None:
        return _reading(series, start, replace(known, end_ns=series.time_ns(end)))
    found = contrast(series, slice(start), slice(start, None), spread=1.0)
    baseline = series.figure(found.before) if found.before_size else known.baseline
    current = series.figure(found.after)
    return _reading(series, start, replace(known, baseline=baseline, current=current))


def _reading(series: Series, start: int, finding: Finding) -> Reading:
    since = start if finding.end_ns is None else series.index(finding.end_ns)
    latest = series.figure(series.mean(slice(max(since, len(series) - _CURRENT_RUNS), None)))
    return Reading(
        monitor=finding.monitor, baseline=finding.baseline, current=latest, finding=finding
    )
