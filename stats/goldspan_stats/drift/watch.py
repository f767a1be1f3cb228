"""One check of one rate or level: find a change, keep its finding up to date, and end it."""

import math
from dataclasses import dataclass, replace

from goldspan_stats.drift.changes import (
    ALARM,
    detect,
    detect_after_first_runs,
    detect_at_release,
    locate,
    recovery,
    threshold_for,
)
from goldspan_stats.drift.culprits import blame, examples, note_on_later_release, stand_out
from goldspan_stats.drift.incidents import Finding, History
from goldspan_stats.drift.outages import (
    ASSUMED_BASELINE,
    detect_outage,
    detect_outage_in_slice,
    end_of_outage,
    failing_from_the_start,
)
from goldspan_stats.drift.series import MonitoredMetric, Series, contrast
from goldspan_stats.drift.slices import gone_since, narrow, suspect
from goldspan_stats.drift.traffic import Slice, Traffic

# With fewer runs a monitor reports no baseline. It is testing them all the same.
LEARNING_RUNS = 50
CURRENT_RUNS = 500
_BLAMED_RUNS = 3_000  # Later releases must not take the blame from the one that began the change.
_NEAR_GAP_RUNS = 200
# Far less evidence keeps a finding than makes one, or it would come and go with late runs.
_KEEP = 1 / 3


@dataclass(frozen=True, kw_only=True)
class MonitorReading:
    """What a monitor saw in one check."""

    monitor: str
    baseline: float | None = None  # None while the monitor is learning.
    current: float | None = None
    finding: Finding | None = None  # A finding that is new, updated or ended.
    withdrawn: bool = False  # The open finding does not hold, now that more runs have arrived.

    @classmethod
    def of(cls, finding: Finding) -> "MonitorReading":
        monitor, baseline, current = finding.monitor, finding.baseline, finding.current
        return cls(monitor=monitor, baseline=baseline, current=current, finding=finding)


def watch(
    traffic: Traffic, metric: MonitoredMetric, history: History, threshold: float = ALARM
) -> MonitorReading:
    """Checks the column of `traffic` that has the metric's name."""
    usable = history.usable(traffic.time_ns)
    series = Series.of(traffic, metric, traffic.values[metric.name], usable)
    threshold = threshold_for(series, threshold)
    known, accepted_ns = history.open, history.accepted_ns
    if known is None and not series.x.any():
        return _steady(series)
    if known and known.subject:
        if known.start_ns > traffic.complete_since_ns and (
            whole := _find(series, accepted_ns, threshold)
        ):
            return whole
        if end_ns := gone_since(series, known.subject, known.start_ns):
            return replace(_steady(series), finding=replace(known, end_ns=end_ns))
    if known and (reading := _review(series, known, accepted_ns, threshold)):
        return reading
    reading = None
    if len(series) and not accepted_ns:
        reading = _find_without_baseline(series, threshold, series.time_ns(-1))
    # A change from a good baseline says more, unless the failures began before that baseline.
    if (changed := _find(series, accepted_ns, threshold)) and not _began_earlier(reading):
        reading = changed
    if not reading and metric.kind == "rate" and metric.by_slice:
        part, among = suspect(series)
        if part:  # Choosing the worst of many slices is paid for with more evidence.
            reading = _find(series, accepted_ns, threshold + math.log(among), part)
    return reading or replace(_steady(series), withdrawn=known is not None)


def _began_earlier(reading: MonitorReading | None) -> bool:
    return bool(reading and reading.finding and reading.finding.end_ns is not None)


def _find(
    series: Series, accepted_ns: int, threshold: float, part: Slice | None = None
) -> MonitorReading | None:
    series = narrow(series, part) if part else series
    earliest = series.index(accepted_ns)
    series, guess = _detect(series, len(series), earliest, threshold, part)
    if guess is None and not part:
        guess = detect_at_release(series, earliest=earliest, threshold=threshold)
    if guess is None:
        return None
    start = locate(series, guess, earliest=earliest, latest=len(series) - 1)
    return _describe(series, start, series.time_ns(-1), part)


def _detect(
    series: Series, runs: int, earliest: int, threshold: float, part: Slice | None
) -> tuple[Series, int | None]:
    """Tests the first `runs` runs. Returns the series as it was compared, and where it rises."""
    first = series.take(slice(runs))
    # A few unlucky conversations in one of many slices would look like an outage there.
    guess = None if part else detect_outage(first, earliest=earliest, threshold=threshold)
    if guess is not None:
        return series.pooled(), guess
    guess = detect(first, earliest=earliest, threshold=threshold)
    if guess is None and part:
        guess = detect_outage_in_slice(first, earliest=earliest, threshold=threshold)
    if guess is None and not part and not earliest:
        guess = detect_after_first_runs(first, threshold=threshold)
    return series, guess


def _review(
    series: Series, known: Finding, accepted_ns: int, threshold: float
) -> MonitorReading | None:
    """Makes a finding afresh, since earlier runs may have arrived late. None if it is gone."""
    series = narrow(series, known.subject) if known.subject else series
    if known.start_ns <= series.traffic.complete_since_ns or _has_expired(series, known):
        return _follow(series, known)
    found_ns = known.found_ns or known.start_ns
    earliest, seen = series.index(accepted_ns), series.index(found_ns + 1)
    compared, guess = _detect(
        series, seen, earliest, threshold * (_KEEP if known.has_baseline else 1), known.subject
    )
    if guess is not None:
        start = locate(compared, guess, earliest=earliest, latest=seen - 1)
        return _describe(compared, start, found_ns, known.subject)
    if known.has_baseline:
        return None
    return _find_without_baseline(series, threshold * _KEEP, found_ns)


def _has_expired(series: Series, known: Finding) -> bool:
    """Whether retention or erasure has removed the runs from before the change."""
    return not len(series) or series.time_ns(0) > known.start_ns


def _steady(series: Series) -> MonitorReading:
    name = series.metric.name
    if len(series) < LEARNING_RUNS:
        current = series.figure(series.mean(slice(None))) if len(series) else None
        return MonitorReading(monitor=name, current=current)
    split = len(series) - min(CURRENT_RUNS, len(series) // 2)
    found = contrast(series, slice(split), slice(split, None), spread=1.0)
    return MonitorReading(
        monitor=name, baseline=series.figure(found.before), current=series.figure(found.after)
    )


def _describe(series: Series, start: int, found_ns: int, part: Slice | None) -> MonitorReading:
    metric, end = series.metric, recovery(series, start)
    during = series.take(slice(end))
    onset = during.take(slice(start + _BLAMED_RUNS))
    start, culprits = blame(onset, start, part)
    found = contrast(during, slice(start), slice(start, None))
    near = note_on_later_release(onset, start, culprits)
    finding = Finding(
        monitor=metric.name,
        baseline=series.figure(found.before),
        current=series.figure(found.after),
        start_ns=_start_ns(series, start),
        end_ns=None if end is None else series.time_ns(end),
        culprits=culprits,
        examples=examples(onset, start, culprits),
        detail=f"among runs with {part.dimension} {part.value}" if part else near,
        unit=metric.unit,
        rank=metric.rank,
        evidence=found.evidence,
        found_ns=found_ns,
        version=metric.version,
        subject=part,
        outage=metric.outage_rate is not None and found.after > metric.outage_rate,
    )
    return _reading(series, start, finding)


def _find_without_baseline(
    series: Series, threshold: float, found_ns: int
) -> MonitorReading | None:
    start = failing_from_the_start(series, threshold)
    if start is None:
        return None
    series = series.pooled()
    over = recovery(series.take(slice(start, None)), 0, ASSUMED_BASELINE) is not None
    end = end_of_outage(series, start) if over else None
    during = series.take(slice(end))
    culprits = stand_out(during, start)
    finding = Finding(
        monitor=series.metric.name,
        baseline=series.metric.intolerable_rate or 0.0,
        current=during.mean(slice(start, None)),
        start_ns=series.time_ns(start),
        end_ns=None if end is None else series.time_ns(end),
        culprits=culprits,
        examples=examples(during, start, culprits),
        detail="it has been this high from the start",
        rank=series.metric.rank,
        evidence=float(during.x[start:].sum()),
        found_ns=found_ns,
        version=series.metric.version,
        outage=True,
        has_baseline=False,
    )
    return _reading(series, start, finding)


def _start_ns(series: Series, start: int) -> int:
    """A change that shows right after runs that were not read may have begun among them."""
    gap = series.index(series.traffic.complete_since_ns)
    if gap and abs(start - gap) < _NEAR_GAP_RUNS:
        return series.time_ns(gap - 1) + 1
    return series.time_ns(start)


def _follow(series: Series, known: Finding) -> MonitorReading:
    """Updates a finding whose start has left the latest runs. It keeps its start and culprits."""
    series = series.pooled() if known.outage else series
    start = series.index(known.start_ns)
    if start == len(series):
        return MonitorReading(monitor=known.monitor)
    usual = series.on_scale(known.baseline) if known.has_baseline else ASSUMED_BASELINE
    if (end := recovery(series, start, usual)) is not None:
        return _reading(series, start, replace(known, end_ns=series.time_ns(end)))
    found = contrast(series, slice(start), slice(start, None), spread=1.0)
    measured = known.has_baseline and found.before_size
    baseline = series.figure(found.before) if measured else known.baseline
    current = series.figure(found.after)
    return _reading(series, start, replace(known, baseline=baseline, current=current))


def _reading(series: Series, start: int, finding: Finding) -> MonitorReading:
    since = start if finding.end_ns is None else series.index(finding.end_ns)
    latest = series.figure(series.mean(slice(max(since, len(series) - CURRENT_RUNS), None)))
    return MonitorReading(
        monitor=finding.monitor, baseline=finding.baseline, current=latest, finding=finding
    )
