"""What happened to each call of a replay."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["same", "changed", "diverged", "error"]
Source = Literal["recording", "run again", "live", "refused"]


@dataclass(frozen=True, kw_only=True)
class Difference:
    path: str  # Such as `flights[0].date`.
    recorded: str
    now: str

    def __str__(self) -> str:
        return f"{self.path or 'the value'} was {self.recorded}, and is now {self.now}"


@dataclass(frozen=True, kw_only=True)
class Played:
    kind: str
    name: str
    call: str  # With its arguments, shortened.
    source: Source


@dataclass(frozen=True, kw_only=True)
class Miss:
    """A call that the recording cannot answer."""

    step: int  # Its place among the run's calls of tools, retrievers and models, from 1.
    call: str
    reason: Literal["unknown", "different", "used_up", "incomplete", "side_effects", "no_hook"]
    problem: str
    advice: str
    nearest: str | None = None
    differences: tuple[Difference, ...] = ()

    def __str__(self) -> str:
        nearest = self.nearest not in (None, self.call) and f"Nearest: {self.nearest}"
        differences = "; ".join(map(str, self.differences))
        sentences = (
            f"step {self.step}, {self.call}: {self.problem}",
            nearest,
            differences and f"Difference: {differences}",
            self.advice,
        )
        return " ".join(f"{sentence}." for sentence in sentences if sentence)


@dataclass(frozen=True, kw_only=True)
class Playback:
    status: Status
    calls: tuple[Played, ...] = ()
    miss: Miss | None = None
    changes: tuple[str, ...] = ()  # Why the status is `changed`.
    unpaid_usd: float = 0.0  # The part of the run's cost that the recording answered.
