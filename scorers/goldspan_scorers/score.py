"""What a scorer says of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "skipped", "error"]


@dataclass(frozen=True, kw_only=True)
class Score:
    """Higher is better. Only an `ok` score has a value and a verdict, and enters a rate.

    A scorer gives `value`, `passed` or both; the other, the name and the version are filled in.
    """

    value: float | None = None
    passed: bool | None = None
    reason: str = ""  # May quote the run, so it is stored as content.
    status: Status = "ok"
    # Why there is no value, as a short code that is fit for counting: "no_evidence", "timeout".
    cause: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON values only.
    cost_usd: float | None = None
    name: str = ""
    version: str = ""

    @classmethod
    def skipped(cls, reason: str, *, cause: str = "not_applicable") -> "Score":
        """There was nothing to judge."""
        return cls(status="skipped", reason=reason, cause=cause)

    @classmethod
    def error(cls, reason: str, *, cause: str = "error", cost_usd: float | None = None) -> "Score":
        """The scorer failed, which says nothing about the run."""
        return cls(status="error", reason=reason, cause=cause, cost_usd=cost_usd)
