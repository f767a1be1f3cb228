"""The tables [monitors] and [alerts]."""

import os
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from goldspan_scorers.config import Section
from goldspan_scorers.drift.gauges import Sensitivity


class Limits(Section):
    p95_latency_ms: float | None = Field(default=None, gt=0)
    daily_cost_usd: float | None = Field(default=None, gt=0)
    # By the name of a monitor or a scorer.
    rates: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(default_factory=dict)


class MonitorsConfig(Sensitivity):
    ignore: tuple[str, ...] = ()
    limits: Limits = Limits()
    silence_minutes: float | None = Field(default=None, gt=0)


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
        parts = urlsplit(self.address)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("a webhook's address starts with http:// or https://")
        return self


class AlertsConfig(Section):
    min_minutes: float = Field(default=5, ge=0)
    webhooks: tuple[Webhook, ...] = ()
    public_url: str | None = None  # Of this collector, for links in messages.
