"""Rubrics: the judge scores each criterion, and the arithmetic and the verdict are ours."""

from typing import Any, Self

from pydantic import Field, NonNegativeFloat, model_validator

from goldspan_files.config import Section
from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import Share, answer_of
from goldspan_scorers.judge.scorer import JudgeCalls, JudgeScorer, described, object_of
from goldspan_scorers.judge.transcript import Part, parts_of
from goldspan_scorers.score import Score
from goldspan_traces import Run

_SCALE = """\
Score the run on each criterion, apart from the others, from 0 to 100: 90 or more if it is fully \
met, 70 to 89 with small lapses, 50 to 69 if it is partly met, and under 50 if it is not. \
Length and confidence earn nothing."""


class Criterion(Section):
    description: str = Field(min_length=1)
    weight: NonNegativeFloat = 1
    critical: bool = False  # Under the threshold, it fails the run whatever the mean.

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"description": given} if isinstance(given, str) else given


class Rubric(JudgeScorer):
    """Weighted if it has criteria; otherwise `rubric` is a standard to pass or fail."""

    rubric: str = ""
    criteria: dict[str, Criterion] = Field(default_factory=dict)
    threshold: Share = 0.7  # PASS from here up.
    review_threshold: Share = 0.5  # REVIEW from here up, which is not a pass.

    @model_validator(mode="before")
    @classmethod
    def _own_rubric_replaces_default_criteria(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"criteria": {}, **table} if "rubric" in table else table

    @model_validator(mode="after")
    def _has_a_standard(self) -> Self:
        if not self.rubric.strip() and not self.criteria:
            raise ValueError("give `rubric` or `criteria`")
        if self.criteria and not any(criterion.weight for criterion in self.criteria.values()):
            raise ValueError("every criterion has the weight 0")
        return self

    @property
    def _keys(self) -> dict[str, str]:
        """Each criterion's key in the schema, where no key may ask for reasoning."""
        return {
            name: f"criterion_{number}" if "reasoning" in name.lower() else name
            for number, name in enumerate(self.criteria, 1)
        }

    def task(self) -> str:
        if not self.criteria:
            return f"Decide whether the run meets this standard:\n\n{self.rubric}"
        lines = [f"- {key}: {self.criteria[name].description}" for name, key in self._keys.items()]
        return "\n\n".join(filter(None, [self.rubric, _SCALE, "\n".join(lines)]))

    def _schema(self) -> dict[str, Any]:
        explanation = {
            "explanation": described(
                "string", "A few sentences that cite the record.", maxLength=600
            ),
            "issues": {
                **described("array", "Each fault found, in a line. Empty if there is none."),
                "items": {"type": "string", "maxLength": 200},
                "maxItems": 5,
            },
        }
        if not self.criteria:
            passed = described("boolean", "True if the run meets the standard.")
            return object_of({**explanation, "passed": passed})
        mark = {**described("integer", "A score from 0 to 100."), "minimum": 0, "maximum": 100}
        scores = object_of(dict.fromkeys(self._keys.values(), mark))
        return object_of({**explanation, "scores": scores})

    def material(self, run: Run, case: Case) -> list[Part]:
        answer_of(run)
        return parts_of(run, case)

    def decide(self, calls: JudgeCalls, parts: list[Part], run: Run) -> Score:
        verdict = calls.ask(parts, self._schema())
        reason = verdict["explanation"]
        details = {"issues": verdict["issues"]}
        if not self.criteria:
            details["verdict"] = "PASS" if verdict["passed"] else "FAIL"
            return Score(passed=verdict["passed"], reason=reason, details=details)
        marks = {name: verdict["scores"][key] for name, key in self._keys.items()}
        total = sum(marks[name] * criterion.weight for name, criterion in self.criteria.items())
        # Rounded, or marks of exactly 70 could average 69.99999.
        value = round(total / sum(c.weight for c in self.criteria.values()) / 100, 9)
        vetoes = [
            name
            for name, criterion in self.criteria.items()
            if criterion.critical and marks[name] / 100 < self.threshold
        ]
        if vetoes:
            outcome, reason = "FAIL", f"Fails the critical {', '.join(vetoes)}. {reason}"
        elif value >= self.threshold:
            outcome = "PASS"
        else:
            outcome = "REVIEW" if value >= self.review_threshold else "FAIL"
        details |= {"verdict": outcome, "overall": round(value * 100, 2), "criteria": marks}
        return Score(value=value, passed=outcome == "PASS", reason=reason, details=details)
