"""The tables `[eval]`, `[gate]`, `[target]` and `[replay]`."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from goldspan_files.config import Section
from goldspan_scorers.config import ScoringConfig


class Settings(Section):
    """How cases are run. The flags of the same names take precedence."""

    scorers: tuple[str, ...] = ()
    workers: int = Field(default=1, ge=1, le=256)
    repeats: PositiveInt = 1
    timeout: float = Field(default=60.0, gt=0, le=86_400)  # Seconds for each call of the agent.
    max_cost: NonNegativeFloat | None = None  # Dollars, for the agent and the judge together.
    warm: bool = False
    preflight: bool = False
    allow_side_effects: bool = False
    split: str | None = None
    sample: PositiveInt | None = None
    seed: int = 0


class Limit(Section):
    min: float | None = None
    max: float | None = None
    each: bool = False  # Holds every case to the limit, and not their mean.

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, given: Any) -> Any:
        if isinstance(given, int | float | str):
            raise ValueError(
                f"Say which kind of limit this is: {{ min = {given} }} or {{ max = {given} }}."
            )
        return given

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("A limit needs min or max.")
        return self


class Paths(Section):
    """Where things are in a reply, as in `choices.0.text`. Usual names are found without one."""

    answer: str | None = None
    delta: str | None = None  # A piece of the answer, in a streamed event.
    intent: str | None = None
    confidence: str | None = None
    cache_hit: str | None = None
    tools: str | None = None
    model: str | None = None
    input_tokens: str | None = None
    output_tokens: str | None = None
    cost_usd: str | None = None
    version: str | None = None


class TargetConfig(Section):
    request: dict[str, Any] | None = None  # The body, with placeholders such as "{input}".
    headers: dict[str, str] = Field(default_factory=dict)  # "${NAME}" is an environment variable.
    file_field: str = "file"
    health: str = "/health"
    oversized: int = Field(default=1_000_000, ge=1, le=100_000_000)  # Characters.
    paths: Paths = Paths()
    numbers: dict[str, str] = Field(default_factory=dict)  # A metric's name, and its path.


class ReplayConfig(Section):
    """For replays and promoted cases. The flags of the same names add to these."""

    live: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    # Plain functions to answer, each as `module:function` or `NAME=module:function`.
    tools: tuple[str, ...] = ()
    retrievers: tuple[str, ...] = ()


def split_names(given: Sequence[str]) -> tuple[str, ...]:
    """Each name in these values of a flag, which may hold several with commas between them."""
    lists = [given] if isinstance(given, str) else given
    return tuple(name.strip() for each in lists for name in each.split(",") if name.strip())


class EvalConfig(ScoringConfig):
    eval: Settings = Settings()
    gate: dict[str, Limit] = Field(default_factory=dict)
    target: TargetConfig = TargetConfig()
    replay: ReplayConfig = ReplayConfig()
