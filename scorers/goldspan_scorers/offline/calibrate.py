"""How well a scorer agrees with labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from goldspan_scorers.offline.labelled import Labelled
from goldspan_scorers.score import Score
from goldspan_stats.agreement import cohens_kappa

_RESAMPLES = 1000
_FEWEST_SOURCES = 10  # With fewer, resampling gives intervals that are far too narrow.
_Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    id: str
    label: bool  # True is a pass.
    passed: bool
    value: float
    reason: str
    output: str | None


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    """Over the rows that got a verdict. A figure that needs both labels is None without them."""

    auroc: float | None
    balanced_accuracy: float | None
    kappa: float | None
    sensitivity: float | None  # Of the rows labelled as failures, the share that the scorer fails.
    specificity: float | None
    intervals: dict[str, tuple[float, float]]  # 95%, by resampling sources.
    confusion: dict[str, int]
    best_threshold: float | None  # For balanced accuracy, on these same rows.
    disagreements: list[Disagreement]  # The most confident first.


def agreement(rows: Sequence[Labelled], scores: Sequence[Score]) -> CalibrationReport:
    pairs = [
        (row, score)
        for row, score in zip(rows, scores, strict=True)
        if row.passed is not None and score.status == "ok"
    ]
    good = np.array([row.passed for row, _ in pairs], dtype=bool)
    passed = np.array([score.passed for _, score in pairs], dtype=bool)
    levels, level = np.unique([score.value or 0.0 for _, score in pairs], return_inverse=True)
    _, source = np.unique(
        [row.source_id or f"\0{index}" for index, (row, _) in enumerate(pairs)], return_inverse=True
    )
    cells = {
        "caught": ~good & ~passed,
        "missed": ~good & passed,
        "false_alarms": good & ~passed,
        "cleared": good & passed,
    }

    def by_level(weights: _Floats) -> tuple[_Floats, _Floats]:
        return (
            np.bincount(level, weights * ~good).astype(float),
            np.bincount(level, weights * good).astype(float),
        )

    def measure(weights: _Floats) -> dict[str, float]:
        counts = [float(weights[cell].sum()) for cell in cells.values()]
        return _figures(*counts) | _auroc(*by_level(weights))

    figures = measure(np.ones(len(pairs)))
    sources = len(set(source))
    draws = []
    if sources >= _FEWEST_SOURCES:
        random = np.random.default_rng(0)
        for _ in range(_RESAMPLES):
            times = np.bincount(random.integers(sources, size=sources), minlength=sources)
            draws.append(measure(times[source].astype(float)))
    intervals = {}
    for name in figures:
        drawn = [draw[name] for draw in draws if name in draw]
        if len(set(drawn)) > 1:  # No variation, as with no error yet, is no proof of certainty.
            low, high = np.quantile(drawn, [0.025, 0.975])
            intervals[name] = (float(low), float(high))
    return CalibrationReport(
        auroc=figures.get("auroc"),
        balanced_accuracy=figures.get("balanced_accuracy"),
        kappa=figures.get("kappa"),
        sensitivity=figures.get("sensitivity"),
        specificity=figures.get("specificity"),
        intervals=intervals,
        confusion={name: int(cell.sum()) for name, cell in cells.items()},
        best_threshold=(
            _best_threshold(levels, *by_level(np.ones(len(pairs)))) if "auroc" in figures else None
        ),
        disagreements=_disagreements(pairs),
    )


def _figures(caught: float, missed: float, alarms: float, cleared: float) -> dict[str, float]:
    bad, good = caught + missed, alarms + cleared
    figures = {"sensitivity": caught / bad} if bad else {}
    if good:
        figures["specificity"] = cleared / good
    if bad and good:
        figures["balanced_accuracy"] = (caught / bad + cleared / good) / 2
        figures["kappa"] = cohens_kappa(caught, missed, alarms, cleared)
    return figures


def _auroc(bad: _Floats, good: _Floats) -> dict[str, float]:
    """From the counts at each value, lowest first. Linear, since it runs for every resample."""
    if not bad.any() or not good.any():
        return {}
    return {"auroc": float(good @ (bad.cumsum() - bad / 2) / bad.sum() / good.sum())}


def _best_threshold(levels: _Floats, bad: _Floats, good: _Floats) -> float | None:
    gain = (bad.cumsum() / bad.sum() - good.cumsum() / good.sum())[:-1]
    if not (gain > 0).any():
        return None
    best = int(gain.argmax())
    return float(levels[best] + levels[best + 1]) / 2


def _disagreements(pairs: Sequence[tuple[Labelled, Score]]) -> list[Disagreement]:
    found = [
        Disagreement(
            id=row.id,
            label=bool(row.passed),
            passed=bool(score.passed),
            value=score.value or 0.0,
            reason=score.reason,
            output=row.run.output,
        )
        for row, score in pairs
        if row.passed != score.passed
    ]
    return sorted(found, key=lambda each: -abs(each.label - each.value))
