"""What every judge scorer does: show the run, ask, and account for the reply."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from goldspan_scorers.built_in import BuiltIn, case_or_blank
from goldspan_scorers.cases.case import Case
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.judge.client import Judge
from goldspan_scorers.judge.transcript import SYSTEM_PROMPT, Part, render
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, Traits, fingerprint
from goldspan_traces import Run


class JudgeScorer(BuiltIn):
    """The settings of a judge scorer, and what follows from them."""

    traits: ClassVar[Traits] = Traits(sampled=True, paid=True)

    def build(self, kind: str, config: ScoringConfig) -> Scorer:
        judge = config.judge_client
        asked = (SYSTEM_PROMPT, self.task(), self.reply_schema(), self.model_dump(mode="json"))
        model = (judge.config.model, judge.config.effort, judge.config.max_characters)
        return self._scorer(
            kind,
            version=fingerprint(self.revision, asked, model),
            function=partial(self.ask, judge),
            unavailable=judge.unavailable,
        )

    def task(self) -> str:
        """The instructions, which hold no text of the run."""
        raise NotImplementedError

    def reply_schema(self) -> dict[str, Any]:
        raise NotImplementedError

    def material(self, run: Run, case: Case) -> list[Part]:
        """What the judge is shown. Raises NoVerdictError where there is nothing to judge."""
        raise NotImplementedError

    def read(self, verdict: dict[str, Any], run: Run) -> Score:
        raise NotImplementedError

    def ask(self, judge: Judge, run: Run, case: Case | None) -> Score:
        case = case_or_blank(run, case)
        # A collector's runs are redacted already; golden cases and runs from files are not.
        parts = [replace(p, text=judge.redactor.text(p.text)) for p in self.material(run, case)]
        transcript = render(parts, judge.config.max_characters)
        reply = judge.ask(f"{SYSTEM_PROMPT}\n\n{self.task()}", transcript.text, self.reply_schema())
        score = self.read(reply.verdict, run)
        reason = score.reason
        details = {**score.details, "model": judge.config.model, "cached": reply.cached}
        if transcript.left_out:
            reason += f" (The run was cut to fit: {transcript.left_out:,} characters left out.)"
            details["left_out_characters"] = transcript.left_out
        if run.truncated:
            reason += " (The sender had truncated some of the content.)"
        return replace(score, reason=reason, details=details, cost_usd=reply.cost_usd)


def object_of(properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with exactly these keys, which the model fills in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def described(kind: str, description: str) -> dict[str, Any]:
    return {"type": kind, "description": description}
