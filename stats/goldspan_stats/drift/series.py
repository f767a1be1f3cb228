"""One figure over a stretch of traffic, and the two-sample test that every monitor rests on.

Each figure is put on a scale from 0 to 1 on which higher is worse. A likelihood ratio of two
binomials then serves for all of them, once divided by the dispersion that the data show.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import rel_entr

from goldspan_stats.drift.traffic import Floats, Ints, Mask, Traffic

Rows = Ints | Mask | slice
_TINY = 1e-12


@dataclass(frozen=True, kw_only=True)
class MonitoredMetric:
    """What a monitor measures, and the smallest change in it that matters."""

    name: str
    kind: Literal["rate", "level", "confidence"]  # Confidence alone is worse when lower.
    min_change: float  # In the figure's own unit.
    min_ratio: float = 1.0  # Of the odds for a rate, of the mean for a level.
    outage_rate: float | None = None  # A rate above this is an outage, whatever the intents.
    intolerable_rate: float | None = None  # A rate above this is reported without a baseline.
    by_slice: bool = True  # A rate is also tested within the slice that stands out most.
    unit: str = "share"
    rank: int = 0  # Of several findings in one incident, the lowest rank heads the alert.
    version: str = ""  # Of the scorer. Figures of different versions are never compared.


@dataclass(frozen=True, kw_only=True)
class Series:
    metric: MonitoredMetric
    traffic: Traffic
    rows: Ints  # The runs of `traffic` that have the figure.
    x: Floats
    weight: Floats
    stratum: Ints  # Runs are only compared with others of their stratum.
    scale: float = 1.0

    @classmethod
    def of(
        cls, traffic: Traffic, metric: MonitoredMetric, values: Floats, usable: Mask
    ) -> "Series":
        rows = np.flatnonzero(usable & np.isfinite(values))
        x, scale = values[rows], 1.0
        if metric.kind == "level" and len(x):
            # Cut off, so that a single enormous run cannot move the mean far.
            high = int(0.99 * (len(x) - 1))
            scale = max(2 * float(np.partition(x, high)[high]), 4 * metric.min_change, _TINY)
            x = np.clip(x / scale, 0, 1)
        elif metric.kind == "confidence" and len(x):
            scale = 100.0 if x.mean() > 2 else 1.0  # Some routers answer in per cent.
            x = 1 - np.clip(x / scale, 0, 1)
        strata = traffic.intent_and_turn if metric.kind == "level" else traffic.intent
        return cls(
            metric=metric,
            traffic=traffic,
            rows=rows,
            x=x,
            weight=traffic.weight[rows],
            stratum=strata[rows],
            scale=scale,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Rows) -> "Series":
        return replace(
            self,
            rows=self.rows[rows],
            x=self.x[rows],
            weight=self.weight[rows],
            stratum=self.stratum[rows],
        )

    def pooled(self) -> "Series":
        """The same runs in one stratum, so that each is compared with all others."""
        return replace(self, stratum=np.zeros_like(self.stratum))

    def index(self, time_ns: int) -> int:
        """How many of the runs are earlier than a time."""
        return int(np.searchsorted(self.rows, np.searchsorted(self.traffic.time_ns, time_ns)))

    def time_ns(self, index: int) -> int:
        return int(self.traffic.time_ns[self.rows[index]])

    def mean(self, rows: Rows) -> float:
        weight = self.weight[rows]
        return _dot(weight, self.x[rows]) / max(float(weight.sum()), _TINY)

    def figure(self, x: float) -> float:
        """A value on the common scale, back in the figure's own unit."""
        return self.scale * (1 - x if self.metric.kind == "confidence" else x)

    def on_scale(self, figure: float) -> float:
        x = min(figure / self.scale, 1.0)
        return 1 - x if self.metric.kind == "confidence" else x

    def boundary(self, baseline: Floats | float) -> Floats:
        """The lowest value that is a change worth an alert."""
        metric = self.metric
        raised = baseline * metric.min_ratio
        if metric.kind == "rate":
            raised = raised / (raised + 1 - baseline)
        step = metric.min_change / self.scale if metric.kind == "level" else metric.min_change
        return np.asarray(np.maximum(raised, baseline + step))

    def residuals(self, reference: Rows) -> Floats:
        """Each value less the mean of its stratum in `reference`; 0 in a stratum not seen there."""
        runs, sums = self.tally(reference)
        expected = (sums / np.maximum(runs, _TINY))[self.stratum]
        return np.where(runs[self.stratum] > 0, self.x - expected, 0.0)

    def tally(self, rows: Rows) -> tuple[Floats, Floats]:
        """The weight, and the weighted sum of the values, in each stratum."""
        strata, weight = self.stratum[rows], self.weight[rows]
        size = int(self.stratum.max(initial=0)) + 1
        runs, sums = (np.bincount(strata, w, size) for w in (weight, weight * self.x[rows]))
        return runs.astype(np.float64), sums.astype(np.float64)


@dataclass(frozen=True)
class Contrast:
    """Two groups of runs at the same mix of strata. Sizes count independent runs."""

    before: float
    after: float
    before_size: float
    after_size: float

    @property
    def evidence(self) -> float:
        """The log likelihood ratio for a rise."""
        return float(evidence(self.before, self.after, self.before_size, self.after_size))


def contrast(series: Series, before: Rows, after: Rows, spread: float | None = None) -> Contrast:
    """Compares two groups, allowing for `spread`, or else for the dispersion that they show."""
    tallies = series.tally(before), series.tally(after)
    p0, p1, n0, n1 = map(float, standardise(*tallies[0], *tallies[1]))
    if min(n0, n1) < _TINY:
        return Contrast(series.mean(before), series.mean(after), 0.0, 0.0)
    spread = spread or dispersion(series, before, after)
    w0, w1 = (float(series.weight[rows].mean()) for rows in (before, after))
    return Contrast(p0, p1, n0 / w0 / spread, n1 / w1 / spread)


def pooled_evidence(series: Series, splits: Ints) -> tuple[Floats, Floats]:
    """For each split, the rate after it and the evidence of a rise, as if runs were independent."""
    runs, failures = np.cumsum(series.weight), np.cumsum(series.weight * series.x)
    before = failures[splits - 1] / runs[splits - 1]
    after = ((failures[-1] - failures[splits - 1]) / (runs[-1] - runs[splits - 1])).clip(max=1)
    earlier = splits.astype(np.float64)
    return after, evidence(before, after, earlier, len(series) - earlier)


def dispersion(series: Series, *groups: Rows) -> float:
    """The variance of a group's mean, clustered by conversation, over that of a binomial.

    The largest among the groups counts: a rise that a few conversations make up is then
    discounted even if the baseline has never shown their like.
    """
    residuals = series.residuals(slice(None))
    largest = 1.0 if series.metric.kind == "rate" else 1e-4
    for rows in groups:
        weight, mean = series.weight[rows], series.mean(rows)
        if _TINY < mean < 1 - _TINY:
            centred = weight * (residuals[rows] - _dot(weight, residuals[rows]) / weight.sum())
            conversation = series.traffic.conversation[series.rows[rows]]
            sums = np.bincount(conversation - conversation.min(), centred).astype(np.float64)
            binomial = weight.sum() * weight.mean() * mean * (1 - mean)
            # A group that is one long conversation has no spread between conversations.
            largest = max(largest, max(_dot(sums, sums), _dot(centred, centred)) / float(binomial))
    return largest


def standardise(
    runs0: Floats, sums0: Floats, runs1: Floats, sums1: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Two means under Mantel-Haenszel weights over the last axis, and the size behind each."""
    shared = runs0 * runs1 / np.maximum(runs0 + runs1, _TINY)
    shared = np.where(shared > 1e-6, shared, 0.0)  # Differences of sums leave rounding errors.
    share = shared / np.maximum(shared.sum(-1, keepdims=True), _TINY)
    per0, per1 = share / np.maximum(runs0, _TINY), share / np.maximum(runs1, _TINY)
    any_shared = share.sum(-1)
    return (
        np.clip((per0 * sums0).sum(-1), 0, 1),
        np.clip((per1 * sums1).sum(-1), 0, 1),
        any_shared / np.maximum((per0 * share).sum(-1), _TINY),
        any_shared / np.maximum((per1 * share).sum(-1), _TINY),
    )


def evidence(
    p0: Floats | float, p1: Floats | float, n0: Floats | float, n1: Floats | float
) -> Floats:
    pooled = (n0 * p0 + n1 * p1) / np.maximum(n0 + n1, _TINY)
    return np.where(p1 > p0, n0 * divergence(p0, pooled) + n1 * divergence(p1, pooled), 0.0)


def divergence(p: Floats | float, q: Floats | float) -> Floats:
    """Kullback-Leibler: the evidence that one run gives, on average, for rate p against rate q."""
    q = np.clip(q, _TINY, 1 - _TINY)
    return np.asarray(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def _dot(one: Floats, other: Floats) -> float:
    # Not `@`: over 10,000 values BLAS wakes its threads, whose spinning costs more than the check.
    return float((one * other).sum())
