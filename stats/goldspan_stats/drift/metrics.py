"""The metrics that are monitored for every service, and the settings that say which changes matter.

To monitor another share of the runs, give it a `MonitoredMetric` here and a column of the same
name in `Traffic.values`. A new scorer needs neither: every scorer is monitored.
"""

from collections.abc import Iterator

from pydantic import Field

from goldspan_files.config import Section
from goldspan_stats.drift.series import MonitoredMetric

FAILURES = ("errors", "tool_errors")
FALLBACKS = ("llm_fallback", "failover")
REPEATED_ANSWERS = "repeated_answers"
# Each with its unit, and with a rise that is too small to matter however small the baseline is.
LEVELS = {"latency": ("ms", 100.0), "tokens": ("tokens", 20.0), "cost": ("usd", 1e-5)}
MIXES = {"intent_mix": "intent", "tool_mix": "tool", "model_mix": "model"}
TOPICS = "topics"
BUILT_IN = (*FAILURES, *FALLBACKS, REPEATED_ANSWERS, "confidence", *LEVELS, *MIXES, TOPICS)

# No working agent fails these on most runs, so that is an alert even without a baseline.
MUST_MOSTLY_PASS = (*FAILURES, "no_answer", "model_errors", "loops", "hallucination")
# A run that fails one of these gave the user nothing.
UNANSWERED = ("errors", "no_answer")

SKIPPED_SUFFIX = "_skipped"  # After a scorer's name: the share of runs that it gives no verdict.


class Sensitivity(Section):
    min_rate_rise: float = Field(default=0.01, gt=0, lt=1)
    min_odds_ratio: float = Field(default=1.5, ge=1)
    min_level_ratio: float = Field(default=1.25, gt=1)
    min_confidence_drop: float = Field(default=0.05, gt=0, lt=1)
    min_mix_shift: float = Field(default=0.05, gt=0, lt=1)

    def run_metrics(self) -> Iterator[MonitoredMetric]:
        """The rates and levels that come from the runs themselves, without a scorer."""
        for name in (*FAILURES, *FALLBACKS):
            yield self.rate_metric(name, rank=int(name in FALLBACKS))
        yield self.symptom_metric(REPEATED_ANSWERS, rank=1)
        drop = self.min_confidence_drop
        yield MonitoredMetric(
            name="confidence", kind="confidence", min_change=drop, unit="", rank=2
        )
        for name, (unit, least) in LEVELS.items():
            ratio = self.min_level_ratio
            yield MonitoredMetric(
                name=name, kind="level", min_change=least, min_ratio=ratio, unit=unit, rank=2
            )

    def rate_metric(self, name: str, *, rank: int = 0, version: str = "") -> MonitoredMetric:
        """The share of runs that fail in some way."""
        return MonitoredMetric(
            name=name,
            kind="rate",
            min_change=self.min_rate_rise,
            min_ratio=self.min_odds_ratio,
            outage_rate=0.9 if name == "llm_fallback" else 0.5,
            needs_baseline=name not in MUST_MOSTLY_PASS,
            rank=rank,
            version=version,
        )

    def symptom_metric(self, name: str, *, rank: int = 3, version: str = "") -> MonitoredMetric:
        """A share of runs that is harmless at any steady value, so only a sharp rise counts."""
        return MonitoredMetric(
            name=name,
            kind="rate",
            min_change=max(self.min_rate_rise, 0.15),
            min_ratio=max(self.min_odds_ratio, 4),
            outage_rate=0.9,
            rank=rank,
            version=version,
        )

    def mix_metric(self, name: str) -> MonitoredMetric:
        return MonitoredMetric(
            name=name, kind="rate", min_change=self.min_mix_shift, min_ratio=2, rank=4
        )
