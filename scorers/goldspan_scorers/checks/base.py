"""The base class of the checks, and helpers that skip a run with nothing to check."""

import json
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, Field

from goldspan_scorers.built_in import BuiltIn, case_or_blank
from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError, Scorer, Traits, fingerprint
from goldspan_traces.run import Run, RunPart

if TYPE_CHECKING:
    from goldspan_scorers.config import ScoringConfig

_Value = TypeVar("_Value")
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

OneOrMore = Annotated[
    tuple[_Value, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]
Share = Annotated[float, Field(ge=0, le=1)]


class Check(BuiltIn):
    """A scorer that needs no model: its settings, and one method."""

    @abstractmethod
    def score(self, run: Run, case: Case) -> Score:
        """Scores the run. Raises `skip(...)` where there is nothing to check."""

    def build(self, kind: str, config: "ScoringConfig") -> Scorer:
        version = fingerprint(kind, self.revision, self.model_dump(mode="json"))
        return self._scorer(kind, version=version, function=self._score, pure=True)

    def _score(self, run: Run, case: Case | None) -> Score:
        return self.score(run, case_or_blank(run, case))


class CaseCheck(Check):
    traits: ClassVar[Traits] = Traits(needs_case=True)


def skip(reason: str, cause: str) -> NoVerdictError:
    return NoVerdictError(Score.skipped(reason, cause=cause))


def require(run: Run, *parts: RunPart) -> None:
    """Skips the run if its sender cut or dropped any of these parts."""
    if missing := [part.replace("_", " ") for part in parts if run.lacks(part)]:
        raise skip(f"the sender cut or dropped some of the run's {listed(missing)}", "truncated")


def answer_of(run: Run) -> str:
    if run.output is None:
        require(run, "output")
        raise skip("no answer was captured", "no_content")
    return run.output


def whole_answer_of(run: Run) -> str:
    """Returns the answer, or skips the run if the answer was truncated."""
    answer = answer_of(run)
    require(run, "output")
    return answer


def expected(value: _Value | None, what: str) -> _Value:
    if not value:
        raise skip(f"the case has no {what}", "no_expectation")
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _to_json(value)


def listed(items: list[str], limit: int = 5) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def pass_unless(problems: list[str], otherwise: str) -> Score:
    """A score that passes when the list of problems is empty, and else names them."""
    return Score(
        passed=not problems,
        reason="; ".join(problems[:5]) or otherwise,
        details={"faults": problems} if problems else {},
    )
