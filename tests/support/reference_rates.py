"""The share of runs that fail, from verdicts on a sample and predictions for all.

`goldspan_dashboards.rates` is the same calculation in SQL, with the same names.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from goldspan_stats.clustered import GROUPS, Floats, lumpiness
from goldspan_stats.intervals import Estimate, Z, share_interval

Flags = NDArray[np.bool_]
Method = Literal["all_runs", "weighted", "prediction_powered"]


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One version of one scorer over some runs: an entry for each run, drawn or not."""

    probability: Floats  # Of being drawn.
    drawn: Flags
    failed: Floats  # 1 or 0; NaN without a verdict.
    skipped: Flags  # Drawn, but with nothing to judge. Other drawn runs lack their verdict.
    prediction: Floats  # The chance of failing, fixed before the draw; NaN without one.
    group: NDArray[np.int64]  # See `clustered.group_of`.
    lost: Flags = None  # Of the missing verdicts, those that the run itself may have caused.

    def __post_init__(self):
        if self.lost is None:
            object.__setattr__(self, "lost", np.zeros(len(self.drawn), bool))


@dataclass(frozen=True)
class Rate(Estimate):
    n: int  # Verdicts.
    method: Method
    runs: int  # Those that had a chance of being drawn: the interval allows for the others.
    missing_share: float  # Of the verdicts asked for, those that failed or have yet to come.
    lost_share: float  # Of the runs, those whose verdict is lost because of the run itself.


def estimate_rate(sample: Sample) -> Rate | None:
    """The failure rate with its interval; None without a single verdict."""
    reached = sample.probability > 0
    weight = np.divide(1, sample.probability, out=np.zeros(len(reached)), where=reached)
    judged = reached & ~np.isnan(sample.failed)
    lost = reached & sample.lost
    skipped = sample.skipped | lost  # No other verdict can speak for these.
    missing = reached & sample.drawn & ~judged & ~skipped
    n, runs = int(judged.sum()), int(reached.sum())
    if n == 0:
        return None

    def by_group(values: Floats, rows: Flags) -> Floats:
        return np.bincount(sample.group[rows], values[rows], GROUPS).astype(np.float64)

    weights = by_group(weight, judged)
    failures = by_group(weight * sample.failed, judged)
    total = weights.sum()
    census = weight.sum() == runs
    guided = reached & ~np.isnan(sample.prediction) & (not census)

    # Predictions are known for all runs, so they show how much riskier or safer than the whole
    # the sample happens to be. That gap averages zero however bad the predictions are.
    corrections = np.zeros(GROUPS)
    if guided.any():
        risk = sample.prediction - sample.prediction[guided].mean()
        stand_in = 1 + weight[missing].sum() / total  # Verdicts also speak for the missing ones.
        gaps = by_group(risk * (1 - weight * (stand_in * judged + skipped)), guided)
        corrections = gaps / (stand_in * total + weight[guided & skipped].sum())

    raw = failures.sum() / total + corrections.sum()
    variance = np.square((failures - raw * weights) / total + corrections).sum()
    failed = sample.failed[judged].sum()
    share = float(np.clip(raw, failed / runs, (runs - n + failed) / runs))

    # What the sample is worth in plain trials, at worst: if a conversation's turns all went the
    # same way, or if runs with little chance of being drawn differ from those that were.
    lumps = lumpiness(weights, np.square(weight[judged]).sum())
    size = min(total**2 / lumps, runs**2 / weight.sum())
    low, high = share_interval(share, float(variance), float(size))
    # Runs that had no chance of being drawn, as when the budget was spent, could have gone any way.
    covered = runs / len(reached)
    # So could those whose verdict was lost, and their share is itself only estimated.
    asked = by_group(weight, judged | lost)
    lost_share = weight[lost].sum() / asked.sum()
    doubt = Z**2 * lumpiness(asked, np.square(weight[judged | lost]).sum()) / asked.sum() ** 2
    reach = np.sqrt(doubt * lost_share * (1 - lost_share) + doubt**2 / 4)
    seen = covered * (1 - lost.any() * (lost_share + doubt / 2 + reach) / (1 + doubt))
    low, high = seen * low, max(share, 1 - seen * (1 - high))
    method: Method = "prediction_powered" if guided.any() else "weighted"
    method = "all_runs" if census and covered == 1 else method
    absent = int((missing | lost).sum())
    return Rate(share, low, high, n, method, runs, absent / (n + absent), float(lost_share))
