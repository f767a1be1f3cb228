"""What the built-in scorers share: settings, and the ways of having nothing to judge."""

import json
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, Field

from goldspan_files.config import Section
from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError
from goldspan_traces import Run

_Value = TypeVar("_Value")
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

OneOrMore = Annotated[
    tuple[_Value, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]
Share = Annotated[float, Field(ge=0, le=1)]


class BuiltIn(Section):
    """A built-in scorer. Its fields are its settings."""

    revision: ClassVar[int] = 1  # Raised when a change to the code can change a verdict.

    @property
    def needs_case(self) -> bool:
        return False


class Check(BuiltIn):
    def __call__(self, run: Run, case: Case) -> Score:
        raise NotImplementedError


class CaseCheck(Check):
    @property
    def needs_case(self) -> bool:
        return True


def skip(reason: str, cause: str) -> NoVerdictError:
    return NoVerdictError(Score.skipped(reason, cause=cause))


def answer_of(run: Run) -> str:
    if run.output is None:
        raise skip("no answer was captured", "no_content")
    return run.output


def whole_answer_of(run: Run) -> str:
    """For checks that a cut answer would fail through no fault of the agent's."""
    answer = answer_of(run)
    if run.truncated and answer.endswith(" characters]") and "…[truncated " in answer[-50:]:
        raise skip("the sender cut the answer short", "truncated")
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


def by_faults(faults: list[str], otherwise: str) -> Score:
    """Passes when there are none."""
    return Score(
        passed=not faults,
        reason="; ".join(faults[:5]) or otherwise,
        details={"faults": faults} if faults else {},
    )
