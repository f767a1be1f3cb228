"""The sequential test: has a figure risen, since when, and has it come back?"""

from collections.abc import Iterator

import numpy as np

from goldspan_stats.drift.series import (
    Rows,
    Series,
    contrast,
    dispersion,
    divergence,
    evidence,
    pooled_evidence,
    standardise,
)
from goldspan_stats.drift.traffic import DAY_NS, Floats, Ints

# Log likelihood ratios. benchmarks/drift.py measures the false alarms and delays that they give.
ALARM = 12.5
RECOVERY = 8.0
_CHANCE = 2.0  # Two standard errors.
_SAMPLE_DISCOUNT = 2.0
_RELEASE_DISCOUNT = 3.0

MIN_BASELINE_RUNS = 8
MIN_RECOVERY_RUNS = 100
_MIN_OUTAGE_RECOVERY_RUNS = 30
_RELIABLE_BASELINE_RUNS = 200
WINDOWS = np.unique(np.round(16 * np.sqrt(2) ** np.arange(24))).astype(np.int64)
_MIN_WINDOW = int(WINDOWS[0])
_FEW_RUNS, _CLUSTERING_MARGIN = 600, 0.35
_RUNS_PER_DEGREE = 20  # Of freedom, where conversations are longer than this.
_EVIDENCE_WITHOUT_THEM = 0.7  # As a share of the threshold.

_FIRST_RUNS = np.arange(30, 201)
_MIN_LATER_RUNS = 200  # With fewer, a burst of bad luck would pass for a lasting rise.
# A service is young within these limits. Later, retention may have removed its first runs.
_YOUNG_RUNS, _YOUNG_NS = 2_000, 21 * DAY_NS
# Shares of the threshold. Where a rate of failures is surely high, a needless alert costs least.
_FIRST_RUNS_ANY_RATE, _FIRST_RUNS_HIGH_RATE = 0.8, 0.36
_HIGH_RATE, _SURELY = 0.2, 8.0


def threshold_for(series: Series, threshold: float) -> float:
    """A sample has fewer chances than all runs to be unlucky, so it needs less evidence."""
    probability = series.traffic.probability
    if probability is None or not len(series):
        return threshold
    return threshold - min(float(np.log(np.mean(1 / probability[series.rows]))), _SAMPLE_DISCOUNT)


def detect(series: Series, *, earliest: int = 0, threshold: float = ALARM) -> int | None:
    """Returns the position from which the latest runs are worse than earlier ones, or None.

    Windows of growing length, each ending at the latest run and starting no sooner than
    `earliest`, are tested against everything before them.
    """
    if len(series) < MIN_BASELINE_RUNS + _MIN_WINDOW:
        return None
    if len(series) < _FEW_RUNS and series.metric.kind == "rate":
        # A few conversations show only roughly how much their turns share their luck.
        conversations = len(np.unique(series.traffic.conversation[series.rows]))
        threshold *= 1 + _CLUSTERING_MARGIN * (1 - conversations / len(series))
    for split in _candidates(series, earliest, threshold):
        if has_risen(series, slice(split), slice(split, None), threshold):
            return split
    return None


def detect_at_release(series: Series, *, earliest: int, threshold: float) -> int | None:
    """Returns the position of a release since which the runs are worse, or None.

    A release says beforehand where to look, which spares the price of trying every start.
    """
    starts = series.traffic.releases(series.rows)
    starts = starts[starts >= max(MIN_BASELINE_RUNS, earliest)]
    discount = _RELEASE_DISCOUNT - np.log(max(len(starts), 1))
    starts = starts[starts <= len(series) - _MIN_WINDOW]
    for start in starts.tolist() if discount > 0 else ():
        if has_risen(series, slice(start), slice(start, None), threshold - discount):
            return int(start)
    return None


def detect_after_first_runs(series: Series, *, threshold: float) -> int | None:
    """Returns the end of a young service's first runs, if the rate has been higher since, or None.

    However long a rise lasts, so few runs before it never give the usual evidence. This test asks
    for less, as it has few starts to try and is made once in the life of a service.
    """
    traffic, size = series.traffic, len(series)
    if series.metric.kind != "rate" or series.metric.intolerable_rate is None:
        return None
    if size < _FIRST_RUNS[0] + _MIN_LATER_RUNS or traffic.complete_since_ns:
        return None
    if series.rows[-1] >= _YOUNG_RUNS or series.time_ns(-1) - traffic.time_ns[0] > _YOUNG_NS:
        return None
    splits = _FIRST_RUNS[: np.searchsorted(_FIRST_RUNS, size - _MIN_LATER_RUNS, "right")]
    after, found = pooled_evidence(series, splits)
    if found.max() < threshold * _FIRST_RUNS_HIGH_RATE:
        return None
    split, rate = int(splits[found.argmax()]), float(after[found.argmax()])
    later = slice(split, None)
    surely = (size - split) / dispersion(series, later) * divergence(rate, _HIGH_RATE) >= _SURELY
    high = rate > _HIGH_RATE and surely and series.metric.intolerable_rate <= 0.5
    threshold *= _FIRST_RUNS_HIGH_RATE if high else _FIRST_RUNS_ANY_RATE
    return split if has_risen(series, slice(split), later, threshold) else None


def has_risen(series: Series, before: Rows, after: Rows, threshold: float) -> bool:
    """Whether a rise is large enough, significant, and not caused by one or two users."""
    found = contrast(series, before, after)
    if found.evidence < threshold or found.after < series.boundary(found.before):
        return False
    if series.metric.kind != "rate" and found.evidence < _student(series, threshold):
        return False
    user = series.traffic.user[series.rows]
    size = int(user.max()) + 1
    excess = np.bincount(user[after], (series.weight * series.residuals(before))[after], size)
    # An account that always made much of the traffic is the service's ordinary user.
    usual = np.bincount(user[before], series.weight[before], size)
    excess[usual > 0.25 * usual.sum()] = 0
    worst = np.argsort(excess)[-2:]
    others = np.arange(len(series))[after]
    others = others[~np.isin(user[others], worst[excess[worst] > 0])]
    return contrast(series, before, others).evidence >= _EVIDENCE_WITHOUT_THEM * threshold


def locate(series: Series, guess: int, *, earliest: int = 0, latest: int) -> int:
    """The likeliest first run of a change, starting from a guess."""
    earliest = min(max(earliest, MIN_BASELINE_RUNS), latest)
    start, end = guess, len(series)
    for _ in range(3):
        path = _path(series, start, end)
        lowest = np.minimum.accumulate(path[earliest : latest + 1])
        lowest = np.pad(lowest, (0, len(series) - latest), mode="edge")
        end = earliest + 1 + int(np.argmax((path[earliest:] - lowest)[1:]))
        start = earliest + int(np.argmin(path[earliest : min(end - 1, latest) + 1]))
    return start


def recovery(series: Series, start: int, known_baseline: float | None = None) -> int | None:
    """The first run of the good traffic that ends a change, if there is enough to be sure.

    `known_baseline` serves when the runs from before the change are no longer stored.
    """
    best, most = None, threshold_for(series, RECOVERY)
    has_baseline = known_baseline is None or start >= _RELIABLE_BASELINE_RUNS
    outage_rate = series.metric.outage_rate or 1.0
    for split in {max(start, len(series) - int(window)) for window in WINDOWS}:
        latest = slice(split, None)
        was_outage = series.mean(slice(start, split)) > outage_rate
        enough = _MIN_OUTAGE_RECOVERY_RUNS if was_outage else MIN_RECOVERY_RUNS
        if series.weight[latest].sum() < enough or len(series) - split < _MIN_WINDOW:
            continue
        baseline, now, by_chance = known_baseline or 0.0, series.mean(latest), False
        if has_baseline:
            against = contrast(series, slice(start), latest, spread=1.0)
            baseline, now = against.before, against.after
            # A small baseline may have been lucky, and good traffic would never match it.
            by_chance = series.metric.kind == "rate" and against.evidence < _CHANCE
        boundary = float(series.boundary(baseline))
        if now >= boundary and not by_chance:
            continue
        # The latest runs must be clearly below the incident, or else below the boundary.
        fall = contrast(series, slice(start, split), latest, spread=1.0)
        above = max(boundary, now + fall.before - fall.after if fall.before_size else 0.0)
        size = (len(series) - split) / dispersion(series, slice(start), latest)
        if (found := size * float(divergence(now, min(above, 0.99)))) > most and now < above:
            best, most = split, found
    if best is None or best == start or not has_baseline:
        return best
    end = start + 1 + int(np.argmax(_path(series, start, best)[start + 1 : -1]))
    rest = series.take(np.r_[:start, end : len(series)])
    return end if detect(rest, earliest=start, threshold=RECOVERY) is None else None


def _student(series: Series, threshold: float) -> float:
    """The threshold for a level, raised because few conversations give an uncertain variance."""
    conversations = len(np.unique(series.traffic.conversation[series.rows]))
    conversations = max(conversations, len(series) // _RUNS_PER_DEGREE)
    degrees = conversations - len(np.unique(series.stratum)) - 1
    if degrees < 2:
        return np.inf
    return conversations / 2 * float(np.expm1(2 * threshold / degrees))


def _candidates(series: Series, earliest: int, threshold: float) -> Iterator[int]:
    """Yields the splits that may pass the test, best first, from a cheap pass over them all."""
    size, first = len(series), MIN_BASELINE_RUNS
    # Spaced out from both ends, as traffic may arrive at once with the change anywhere in it.
    early = WINDOWS[size // 2 > WINDOWS]
    splits = np.unique(np.concatenate([size - WINDOWS, early, [first, earliest]]))
    splits = splits[splits >= max(first, earliest)]
    splits = splits[splits <= size - _MIN_WINDOW]
    if not len(splits):
        return
    runs, sums = _tallies_up_to(series, splits)
    p0, p1, n0, n1 = standardise(runs[:-1], sums[:-1], runs[-1] - runs[:-1], sums[-1] - sums[:-1])
    weight = runs.sum(1)
    w0, w1 = weight[:-1] / splits, (weight[-1] - weight[:-1]) / (size - splits)
    found = evidence(p0, p1, n0 / w0, n1 / w1)
    possible = p1 >= series.boundary(p0)
    # A rate's dispersion is at least 1, and a level's is rarely under half that of all its runs.
    least_dispersion = 1.0
    if series.metric.kind != "rate" and possible.any():
        variance, mean = float(series.residuals(slice(None)).var()), series.mean(slice(None))
        least_dispersion = variance / max(mean * (1 - mean), 1e-12) / 2
    possible &= found >= threshold * least_dispersion
    yield from splits[possible][np.argsort(-found[possible])].tolist()


def _tallies_up_to(series: Series, splits: Ints) -> tuple[Floats, Floats]:
    """`Series.tally` of the runs before each split, and then of all runs."""
    strata = int(series.stratum.max()) + 1
    lengths = np.diff(splits, prepend=0, append=len(series))
    cell = np.repeat(np.arange(len(lengths)) * strata, lengths) + series.stratum
    runs, sums = (
        np.bincount(cell, w, len(lengths) * strata).reshape(-1, strata).cumsum(0, np.float64)
        for w in (series.weight, series.weight * series.x)
    )
    return runs, sums


def _path(series: Series, start: int, end: int) -> Floats:
    """A cumulative sum that climbs over runs like those from start to end, and else falls."""
    found = contrast(series, slice(start), slice(start, end), spread=1.0)
    low = min(max(found.before, 0.5 / start), 0.98)
    high = min(max(found.after, float(series.boundary(low))), 0.999)
    if series.metric.kind == "rate":  # The value at which both rates are equally likely.
        middle = np.log((1 - low) / (1 - high)) / np.log(high * (1 - low) / (low * (1 - high)))
    else:
        middle = (found.before + high) / 2
    steps = series.weight * (series.residuals(slice(start)) - (middle - found.before))
    return np.concatenate([[0.0], np.cumsum(steps)])
