"""What a backtest tries out, and what playing one run with it gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, get_args

from goldspan_replay.playback.recording import Recording
from goldspan_replay.results.played_calls import Playback
from goldspan_replay.targets.loading import Agent, name_of
from goldspan_scorers.providers.config import Provider
from goldspan_traces import Run

_OUTAGE = re.compile(
    r"RateLimit|APIConnection|APITimeout|InternalServer|Overloaded|ServiceUnavailable"
    r"|Authentication|PermissionDenied|NotFoundError"
    r"|(?:^|Error code: |status_code: )(?:40[1348]|429|5\d\d)\b"
)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    agent: Agent | None = None
    model: str | None = None  # NAME or PROVIDER:NAME.
    base_url: str | None = None
    system_prompt: str | None = None

    def __str__(self) -> str:
        parts = (
            self.agent and name_of(self.agent),
            self.model,
            self.system_prompt and "the new system prompt",
        )
        return " with ".join(part for part in parts if part)

    @property
    def provider(self) -> str | None:
        prefix, colon, _ = (self.model or "").partition(":")
        return prefix if colon and prefix in get_args(Provider) else None

    @property
    def model_name(self) -> str | None:
        return self.model.partition(":")[2] if self.model and self.provider else self.model


@dataclass(frozen=True)
class CandidateRun:
    recorded: Run  # The recorded run, as it is to be scored beside this one.
    run: Run  # As far as it got.
    playback: Playback
    unknown: str | None = None  # Why nobody can tell how the candidate would have ended.
    outage: bool = False  # The provider gave no reply, so that another try may do.

    @classmethod
    def unplayable(cls, recording: Recording, why: str) -> "CandidateRun":
        return cls(recording.run, Run(), Playback(status="error"), f"cannot replay: {why}")


class ConversationPlayer(Protocol):
    def __call__(self, recording: Recording, /) -> CandidateRun:
        """Plays the conversation's next run."""


def outage_in(run: Run) -> str | None:
    """The provider's error, if the last call ended in one. It says nothing about the agent."""
    failed: Sequence[str | None] = ()
    if run.model_calls and (last := run.model_calls[-1]).error:
        failed = (last.error_type, last.error_message)
    return ": ".join(filter(None, failed)) if any(_OUTAGE.search(x or "") for x in failed) else None


def seconds_in(run: Run, span_ids: Sequence[str | None]) -> float:
    """How long at least one of these spans was running."""
    total = end = 0
    for step in run.steps:
        if step.span_id in span_ids:
            total += max(step.end_ns - max(step.start_ns, end), 0)
            end = max(end, step.end_ns)
    return total / 1e9
