"""The tables of the configuration file that describe scorers."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from goldspan_files.config import Section
from goldspan_scorers.checks.base import OneOrMore, Share
from goldspan_scorers.judge.client import Judge
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.providers.config import ModelConfig
from goldspan_traces.prices import Price, Prices
from goldspan_traces.redaction.redactor import Redaction, Redactor
from goldspan_user_code.worker_pool import WorkerPool

BUILT_IN_DIMENSIONS = (
    *("service", "environment", "version", "prompt_version", "intent"),
    *("model", "tool", "agent", "user", "session"),
)


class ScorerConfig(Section):
    """A table `[scorers.NAME]`. Its other keys are the settings of the scorer that it uses."""

    model_config = ConfigDict(extra="allow")

    use: str | None = None  # A built-in name or module:function; by default NAME itself.
    enabled: bool = True
    version: str | int | None = None
    sampled: bool | None = None
    guide: str | None = None
    per_conversation: bool | None = None
    threshold: Share | None = None
    service: OneOrMore[str] = ()
    intent: OneOrMore[str] = ()
    attributes: dict[str, OneOrMore[str | bool | int | float]] = Field(default_factory=dict)

    @field_validator("attributes", mode="before")
    @classmethod
    def _join_dotted_keys(cls, table: Any) -> Any:
        """TOML reads an unquoted `app.tier = 2` as a table inside a table."""
        if not isinstance(table, dict):
            return table
        flat: dict[str, Any] = {}
        for key, value in table.items():
            if isinstance(value, dict):
                flat |= cls._join_dotted_keys({f"{key}.{k}": v for k, v in value.items()})
            else:
                flat[key] = value
        return flat


class IntentConfig(Section):
    model: Path | None = None


class ScoringConfig(Section):
    prices: dict[str, Price] = Field(default_factory=dict)
    judge: ModelConfig = ModelConfig()
    scorers: dict[str, ScorerConfig] = Field(default_factory=dict)
    intent: IntentConfig = IntentConfig()
    redaction: Redaction = Redaction()
    dimensions: dict[str, OneOrMore[str]] = Field(default_factory=dict)

    @field_validator("dimensions")
    @classmethod
    def _check_dimensions(cls, table: dict[str, Any]) -> dict[str, Any]:
        for name, keys in table.items():
            if name in BUILT_IN_DIMENSIONS:
                raise ValueError(f"{name!r} is a built-in dimension, so choose another name")
            if not name or "=" in name:
                raise ValueError(
                    f"a dimension's name cannot be empty or hold '=', as {name!r} does"
                )
            if not (keys and all(keys)):
                raise ValueError(f"{name!r} needs the name of an attribute or of a metadata key")
        return table

    @cached_property
    def redactor(self) -> Redactor:
        """Redacts what is sent to a model."""
        return Redactor(self.redaction, os.urandom(32))

    @cached_property
    def workers(self) -> WorkerPool:
        """The processes in which the user's own scorers run."""
        return WorkerPool()

    def judge_for(self, scorer: ModelConfig) -> Judge:
        """Returns the judge of `[judge]`, with the keys that a scorer sets itself in their place.

        Scorers with the same settings share one, and so its cache and its concurrency limit.
        """
        settings = self.judge.overridden_by(scorer)
        if settings not in self._judges:
            self._judges[settings] = Judge(ModelClient(settings, Prices(self.prices)))
        return self._judges[settings]

    @cached_property
    def _judges(self) -> dict[ModelConfig, Judge]:
        return {}
