"""A rise within one slice of the traffic, such as a canary release, that the whole would hide."""

from dataclasses import replace

import numpy as np

from goldspan_stats.drift.changes import MIN_BASELINE_RUNS, MIN_RECOVERY_RUNS
from goldspan_stats.drift.series import Series
from goldspan_stats.drift.traffic import RELEASES, Slice

_WINDOWS = (100, 400, 1_600, 6_400)
_MAX_SHARE = 0.6  # The test of the whole does as well for a larger slice.
_MIN_RUNS = 16
_MIN_FAILURES = 4
_PREFERRED_BASELINE_RUNS = 200
_WORTH_A_TEST = 4.0  # Standard deviations.
_GONE_AFTER_GAPS = 20


def suspect(series: Series) -> tuple[Slice | None, int]:
    """The slice whose latest runs exceed their expected rate most, and how many it was among."""
    best, most, among = None, _WORTH_A_TEST, 1
    least = max(MIN_BASELINE_RUNS, min(_PREFERRED_BASELINE_RUNS, len(series) // 2))
    for split in {max(len(series) - window, least) for window in _WINDOWS}:
        if np.count_nonzero(series.x[split:]) < _MIN_FAILURES:
            continue
        rows, weight = series.rows[split:], series.weight[split:]
        excess = weight * series.residuals(slice(split))[split:]
        runs, over, squares = (
            series.traffic.totals(rows, amount)
            for amount in (np.ones(len(rows)), excess, weight**2)
        )
        rate = min(max(series.mean(slice(split)), 0.01), 0.99)
        small = (runs >= _MIN_RUNS) & (runs <= _MAX_SHARE * len(rows))
        among = max(among, int(small.sum()))
        score = np.where(small, over, 0) / np.sqrt(np.maximum(squares, 1) * rate * (1 - rate))
        if score.max(initial=0) > most:
            best, most = series.traffic.profiles.slices[int(score.argmax())], score.max()
    return best, among


def narrow(series: Series, part: Slice) -> Series:
    """The slice's runs. A new release or model has no past, so earlier runs are its baseline."""
    inside = series.traffic.inside(part)[series.rows]
    if part.dimension in (*RELEASES, "model"):
        inside[: inside.argmax()] = True
    # Scaled to the weight of the whole, or a small slice would wait long for its recovery.
    scale = series.weight.sum() / series.weight[inside].sum() if inside.any() else 1.0
    return replace(series, weight=scale * series.weight).take(inside)


def gone_since(series: Series, part: Slice, start_ns: int) -> int | None:
    """The time from which the slice has had no runs, once that is too long to be chance."""
    start = series.index(start_ns)
    seen = np.flatnonzero(series.traffic.inside(part)[series.rows[start:]])
    length = int(seen[-1]) + 1 if len(seen) else 0
    absent = len(series) - start - length
    if absent < max(MIN_RECOVERY_RUNS, _GONE_AFTER_GAPS * length / max(len(seen), 1)):
        return None
    return series.time_ns(start + length)
