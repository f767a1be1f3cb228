"""The tables [monitors] and [alerts]."""

import os
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import httpx2
from pydantic import Field, model_validator

from goldspan_files.config import Section, unknown
from goldspan_stats.drift.metrics import BUILT_IN, FAILURES, FALLBACKS, SKIPPED_SUFFIX, Sensitivity
from goldspan_traces import InputError

SILENCE = "silence"
# A finding of these has a colon and the id of its failure mode after the name.
NEW_FAILURE, REGRESSED_FAILURE = "new_failure", "regressed_failure"


def monitor_name(scorer: str) -> str:
    return f"{scorer}_scorer" if scorer in (*BUILT_IN, SILENCE) else scorer


class FixedLimits(Section):
    p95_latency_ms: float | None = Field(default=None, gt=0)
    daily_cost_usd: float | None = Field(default=None, gt=0)
    # By the name of a monitor or a scorer.
    rates: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(default_factory=dict)


class MonitorsConfig(Sensitivity):
    ignore: tuple[str, ...] = ()
    limits: FixedLimits = FixedLimits()
    silence_minutes: float | None = Field(default=None, gt=0)

    def check_names(self, scorers: Sequence[str]) -> None:
        """A misspelt name would leave a limit unwatched without a word."""
        own = [monitor_name(scorer) for scorer in scorers]
        skipped = [scorer + SKIPPED_SUFFIX for scorer in scorers]
        for key, given, known in (
            ("ignore", self.ignore, [*BUILT_IN, *own, *skipped, NEW_FAILURE, REGRESSED_FAILURE]),
            ("limits.rates", self.limits.rates, [*FAILURES, *FALLBACKS, *own]),
        ):
            for name in sorted(set(given) - set(known)):
                raise InputError(f"monitors.{key}: {unknown('monitor', name, known)}")


class Webhook(Section):
    url: str | None = Field(default=None, repr=False)
    url_env: str | None = None  # A variable that holds the address, which is often a secret.
    format: Literal["json", "slack"] = "json"

    @property
    def address(self) -> str:
        return self.url or os.environ.get(self.url_env or "", "").strip()

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or url_env")
        if self.url_env and not self.address:
            raise ValueError(f"the environment variable {self.url_env} is not set")
        try:
            parts = httpx2.URL(self.address)
        except httpx2.InvalidURL:
            parts = httpx2.URL()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise ValueError("a webhook's address is a URL that starts with http:// or https://")
        return self


class AlertsConfig(Section):
    min_minutes: float = Field(default=5, ge=0)
    webhooks: tuple[Webhook, ...] = ()
    public_url: str | None = None  # Of this collector, for links in messages.
