"""The tables of the configuration file that describe scorers."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from goldspan_files.config import Section
from goldspan_scorers.checks.base import OneOrMore, Share
from goldspan_scorers.judge.client import Judge, JudgeConfig
from goldspan_traces.prices import Price, Prices
from goldspan_traces.redaction.redactor import Redaction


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
    judge: JudgeConfig = JudgeConfig()
    scorers: dict[str, ScorerConfig] = Field(default_factory=dict)
    intent: IntentConfig = IntentConfig()
    redaction: Redaction = Redaction()

    @cached_property
    def judge_client(self) -> Judge:
        """The judge that all scorers share, with its cache and its limit on concurrent calls."""
        return Judge(self.judge, Prices(self.prices), self.redaction)
