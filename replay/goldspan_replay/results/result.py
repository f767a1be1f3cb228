"""What running a case gave. Evaluation, comparison and replay all report these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from goldspan_replay.results.played_calls import Playback
from goldspan_replay.results.workflow import Edge, edges_of
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.load import fingerprint
from goldspan_scorers.score import Score
from goldspan_traces import Run
from goldspan_traces.run import ToolCall

# `unscored`: no check failed, but a scorer did, or none applied. That is never a pass.
Status = Literal["passed", "failed", "unscored", "error", "not_run"]
UNCHECKED = "unchecked"  # The cause of a skipped score whose check the case did ask for.


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One run of a case, reduced to what reports show, with its scores."""

    status: Status
    output: str | None = None
    error: str | None = None
    scores: tuple[Score, ...] = ()  # They decide the status.
    advisory: tuple[Score, ...] = ()  # They are only reported.
    replies: tuple[str | None, ...] = ()  # To each turn of a conversation.
    trace_id: str | None = None
    service: str | None = None
    version: str | None = None
    start_ns: int = 0
    latency_ms: float | None = None
    intent: str | None = None
    confidence: float | None = None
    cache_hit: bool | None = None
    llm_calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    unpriced_calls: int = 0
    tool_calls: tuple[ToolCall, ...] | None = None  # None where the tools cannot be seen.
    edges: tuple[Edge, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)  # The agent's own figures.
    playback: Playback | None = None  # Of a replay.
    raised: str | None = None  # How a recorded run failed, or a replay that failed the same way.

    @classmethod
    def of(cls, run: Run, status: Status) -> "Outcome":
        return cls(
            status=status,
            output=run.output,
            trace_id=run.trace_id or None,
            service=run.service,
            version=run.version,
            start_ns=run.start_ns,
            latency_ms=run.latency_ms,
            intent=run.intent,
            confidence=run.confidence,
            cache_hit=run.cache_hit,
            llm_calls=run.llm_calls,
            input_tokens=run.input_tokens,
            output_tokens=run.output_tokens,
            cost_usd=run.cost_usd,
            unpriced_calls=run.unpriced_calls,
            tool_calls=tuple(ToolCall(name=t.name, arguments=t.arguments) for t in run.tool_calls),
            edges=edges_of(run),
        )

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def scoring_failed(self) -> bool:
        return any(score.status == "error" for score in self.scores)

    @property
    def scoring_usd(self) -> float:
        return sum(score.cost_usd or 0.0 for score in (*self.scores, *self.advisory))

    @property
    def spent_usd(self) -> float:
        unpaid = self.playback.unpaid_usd if self.playback else 0.0
        return (self.cost_usd or 0.0) - unpaid + self.scoring_usd

    @property
    def faults(self) -> dict[str, str]:
        """Why it did not pass: a reason for each cause."""
        if self.error is not None:
            return {self.error.partition(":")[0]: self.error}
        if self.status == "unscored" and all(score.status == "skipped" for score in self.scores):
            return {"nothing scored": "no scorer found anything to check"}
        return {
            score.name if score.status == "ok" else f"{score.name} (not scored)": score.reason
            for score in self.scores
            if not score.passed and (score.status != "skipped" or score.cause == UNCHECKED)
        }

    @property
    def explanation(self) -> str:
        return self.error or "; ".join(f"{name}: {why}" for name, why in self.faults.items())


@dataclass(frozen=True, kw_only=True)
class Result:
    """A case with its attempts, and the old run beside them where there is one."""

    id: str
    attempts: Annotated[tuple[Outcome, ...], Field(min_length=1)]
    before: Outcome | None = None
    warm: Outcome | None = None  # Of the second pass, which is not scored.
    fingerprint: str = ""
    input: str = ""
    turns: tuple[str, ...] = ()
    golden_output: str | None = None
    expected_intent: str | None = None
    category: str | None = None
    difficulty: str | None = None
    priority: str | None = None

    @classmethod
    def of(cls, case: Case, attempts: tuple[Outcome, ...]) -> "Result":
        return cls(
            id=case.id,
            attempts=attempts,
            fingerprint=fingerprint(case),
            input=case.input,
            turns=tuple(turn.input for turn in case.turns),
            golden_output=case.golden_output,
            expected_intent=case.expected_intent,
            category=case.category,
            difficulty=case.difficulty,
            priority=case.priority,
        )

    @property
    def outcome(self) -> Outcome:
        """The attempt that stands for the case: the first that did not pass, else the first."""
        return min(self.attempts, key=lambda attempt: (attempt.passed, attempt.status == "not_run"))

    @property
    def passed(self) -> bool:
        return self.outcome.passed

    @property
    def flaky(self) -> bool:
        statuses = {attempt.status for attempt in self.attempts}
        return "passed" in statuses and not statuses.isdisjoint({"failed", "error"})

    def to_json(self) -> dict[str, Any]:
        """Flat, so that the usual single attempt is read straight from the result."""
        own = plain(self)
        if len(self.attempts) == 1:
            del own["attempts"]
        verdict = {"id": self.id, "passed": self.passed, "flaky": self.flaky}
        return {**verdict, **plain(self.outcome), **own}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "Result":
        return _RESULT.validate_python({"attempts": [value], **value})


_RESULT = TypeAdapter(Result)


def plain(value: Any) -> Any:
    """The value as strict JSON: no NaN and no half of a surrogate pair, whatever an agent gave."""
    if is_dataclass(value) and not isinstance(value, type):
        value = {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    return str(value).encode(errors="replace").decode()
