"""The monitors that every service has, and the settings that say which changes matter."""

from collections.abc import Iterator

from pydantic import Field

from goldspan_files.config import Section
from goldspan_stats.drift.series import Gauge

FAILURES = ("errors", "tool_errors")
DETOURS = ("llm_fallback", "failover")
# With its unit, and a rise too small to matter however small the baseline.
LEVELS = {"latency": ("ms", 100.0), "tokens": ("tokens", 20.0), "cost": ("usd", 1e-5)}
MIXES = {"intent_mix": "intent", "tool_mix": "tool", "model_mix": "model"}
TOPICS = "topics"
BUILT_IN = (*FAILURES, *DETOURS, "confidence", *LEVELS, *MIXES, TOPICS)


class Sensitivity(Section):
    min_rate_rise: float = Field(default=0.01, gt=0, lt=1)
    min_odds_ratio: float = Field(default=1.5, ge=1)
    min_level_ratio: float = Field(default=1.25, gt=1)
    min_confidence_drop: float = Field(default=0.05, gt=0, lt=1)
    min_mix_shift: float = Field(default=0.05, gt=0, lt=1)

    def run_gauges(self) -> Iterator[Gauge]:
        """The rates and levels that the runs themselves give."""
        for name in (*FAILURES, *DETOURS):
            yield self.rate_gauge(name, rank=int(name in DETOURS))
        drop = self.min_confidence_drop
        yield Gauge(name="confidence", kind="confidence", min_change=drop, unit="", rank=2)
        for name, (unit, least) in LEVELS.items():
            ratio = self.min_level_ratio
            yield Gauge(
                name=name, kind="level", min_change=least, min_ratio=ratio, unit=unit, rank=2
            )

    def rate_gauge(self, name: str, *, rank: int = 0, version: str = "") -> Gauge:
        return Gauge(
            name=name,
            kind="rate",
            min_change=self.min_rate_rise,
            min_ratio=self.min_odds_ratio,
            rank=rank,
            version=version,
        )

    def mix_gauge(self, name: str) -> Gauge:
        return Gauge(name=name, kind="rate", min_change=self.min_mix_shift, min_ratio=2, rank=4)
