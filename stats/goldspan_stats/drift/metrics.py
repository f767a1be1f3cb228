"""The metrics that are monitored for every service, and the settings that say which changes matter.

To monitor another share of the runs, name it here and give `Traffic.values` a column of that name.
A new scorer needs neither, because every scorer is monitored.
"""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field

from goldspan_files.config import Section
from goldspan_stats.drift.series import MonitoredMetric

FAILURES = ("errors", "model_errors", "tool_errors")
FALLBACKS = ("llm_fallback", "failover")
# These are harmless at any steady value, but a sharp rise means that something has broken.
SYMPTOMS = ("repeated_answers", "empty_results", "cancelled")
# Each with its unit, and with a rise that is too small to matter however small the baseline is.
LEVELS = {"latency": ("ms", 100.0), "tokens": ("tokens", 20.0), "cost": ("usd", 1e-5)}
MIXES = {"intent_mix": "intent", "tool_mix": "tool", "model_mix": "model"}
TOPICS = "topics"
BUILT_IN = (*FAILURES, *FALLBACKS, *SYMPTOMS, "confidence", *LEVELS, *MIXES, TOPICS)

UNANSWERED = ("errors", "no_answer")  # A run that fails one of these gave the user nothing.
EITHER_UNANSWERED = "unanswered"  # Both together, for an outage that neither shows alone.

SKIPPED_SUFFIX = "_skipped"  # After a scorer's name: the share of runs that it gives no verdict.
# After a column's name: only the runs that did not recover from the failure.
UNRECOVERED_SUFFIX = "_unrecovered"

_MOST, _NEARLY_ALL = 0.5, 0.9
# The failure rate that is an alert even without a baseline. It is _NEARLY_ALL for other scorers.
_INTOLERABLE: dict[str, float | None] = {
    **dict.fromkeys((*FAILURES, "no_answer", "loops", "hallucination"), _MOST),
    **dict.fromkeys((*FALLBACKS, "grounding", "intent")),  # Some working agents fail these always.
}


class Sensitivity(Section):
    min_rate_rise: float = Field(default=0.01, gt=0, lt=1)
    min_odds_ratio: float = Field(default=1.5, ge=1)
    min_level_ratio: float = Field(default=1.25, gt=1)
    min_confidence_drop: float = Field(default=0.05, gt=0, lt=1)
    min_mix_shift: float = Field(default=0.05, gt=0, lt=1)

    def run_metrics(self) -> Iterator[MonitoredMetric]:
        """The rates and levels that come from the runs themselves, without a scorer."""
        for name in (*FAILURES, *FALLBACKS):
            yield self.rate_metric(name)
        for name in SYMPTOMS:
            yield self.symptom_metric(name, rank=1)
        drop = self.min_confidence_drop
        yield MonitoredMetric(
            name="confidence", kind="confidence", min_change=drop, unit="", rank=2
        )
        for name, (unit, least) in LEVELS.items():
            ratio = self.min_level_ratio
            yield MonitoredMetric(
                name=name, kind="level", min_change=least, min_ratio=ratio, unit=unit, rank=2
            )

    def scorer_metrics(self, name: str, version: str = "") -> Iterator[MonitoredMetric]:
        """The share of runs that fail a scorer, and the share on which it gives no verdict."""
        yield replace(self.rate_metric(name), version=version)
        skipped = self.symptom_metric(name + SKIPPED_SUFFIX, rank=3)
        yield replace(skipped, version=version, by_slice=False)

    def rate_metric(self, name: str) -> MonitoredMetric:
        """The share of runs that fail in some way."""
        return MonitoredMetric(
            name=name,
            kind="rate",
            min_change=self.min_rate_rise,
            min_ratio=self.min_odds_ratio,
            outage_rate=_NEARLY_ALL if name == "llm_fallback" else _MOST,
            intolerable_rate=_INTOLERABLE.get(name, _NEARLY_ALL),
            rank=int(name in (*FALLBACKS, "no_answer")),  # A cause heads an alert, not its effect.
        )

    def symptom_metric(self, name: str, *, rank: int) -> MonitoredMetric:
        """A share of runs in which only a sharp rise counts."""
        return MonitoredMetric(
            name=name,
            kind="rate",
            min_change=max(self.min_rate_rise, 0.15),
            min_ratio=max(self.min_odds_ratio, 4),
            outage_rate=_NEARLY_ALL,
            rank=rank,
        )

    def mix_metric(self, name: str) -> MonitoredMetric:
        return MonitoredMetric(
            name=name, kind="rate", min_change=self.min_mix_shift, min_ratio=2, rank=4
        )
