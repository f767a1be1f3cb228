"""What every judge scorer does: show the run, ask, and account for the replies."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

from goldspan_scorers.built_in import BuiltIn, case_or_blank
from goldspan_scorers.cases.case import Case
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.judge.client import Judge, Spending, Verdict, question
from goldspan_scorers.judge.transcript import SYSTEM_PROMPT, Part, render
from goldspan_scorers.providers.config import ModelConfig
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError, Scorer, Traits, fingerprint
from goldspan_traces import Run
from goldspan_traces.redaction.redactor import Redactor
from goldspan_traces.run import RunPart

_FEWEST_CHARACTERS = 2_000
_FEWEST_TOKENS = 1_024


@dataclass
class JudgeCalls:
    """The calls that lead to one score."""

    judge: Judge
    redactor: Redactor
    task: str
    max_characters: int
    max_tokens: int
    spending: Spending = field(default_factory=Spending)
    left_out: int = 0  # The most characters of the run that one call did not show.

    def redacted(self, parts: list[Part]) -> list[Part]:
        """A collector's runs are redacted already; golden cases and runs from files are not."""
        return [replace(part, text=self.redactor.text(part.text)) for part in parts]

    def ask(self, parts: list[Part], schema: dict[str, Any]) -> Verdict:
        """Asks once, and again with less of the run while it does not fit the context window."""
        instructions = f"{SYSTEM_PROMPT}\n\n{self.task}"
        while True:
            transcript = render(parts, self.max_characters)
            request = question(instructions, transcript.text, schema, self.max_tokens)
            try:
                verdict = self.judge.ask(request, self.spending)
            except NoVerdictError as failure:
                if failure.score.cause != "too_long" or not self._ask_for_less(transcript.text):
                    raise
            else:
                self.left_out = max(self.left_out, transcript.left_out)
                return verdict

    def _ask_for_less(self, shown: str) -> bool:
        """Returns False at the minimum. Some servers count the reply's limit against the window."""
        before = self.max_characters, self.max_tokens
        self.max_tokens = max(self.max_tokens // 2, min(self.max_tokens, _FEWEST_TOKENS))
        if len(shown) > 4 * self.max_tokens or self.max_tokens == before[1]:
            shorter = min(self.max_characters, len(shown)) * 6 // 10
            self.max_characters = max(shorter, _FEWEST_CHARACTERS)
        return (self.max_characters, self.max_tokens) != before


class JudgeScorer(BuiltIn, ModelConfig):
    """A scorer that asks a model. Any key of `[judge]` in its table gives it a model of its own."""

    traits: ClassVar[Traits] = Traits(sampled=True, paid=True)
    revision: ClassVar[int] = 2
    # A run is skipped if its sender cut one of these, since the verdict could depend on the rest.
    reads: ClassVar[tuple[RunPart, ...]] = (
        *("input", "output", "system_prompt", "history"),
        *("documents", "tool_calls", "tool_results"),
    )

    def build(self, kind: str, config: ScoringConfig) -> Scorer:
        judge = config.judge_for(self)
        used = judge.model.config
        settings = self.model_dump(mode="json", exclude=set(ModelConfig.model_fields))
        model = (used.provider, used.model, used.effort, used.max_characters)
        return self._scorer(
            kind,
            version=fingerprint(self.revision, SYSTEM_PROMPT, self.task(), settings, model),
            function=partial(self._score, judge, config.redactor),
            model=judge.model,
            unavailable=judge.model.unavailable,
        )

    @abstractmethod
    def task(self) -> str:
        """Returns the instructions, which hold no text of the run."""

    @abstractmethod
    def material(self, run: Run, case: Case) -> list[Part]:
        """Returns what the judge is shown. Raises NoVerdictError if there is nothing to judge."""

    @abstractmethod
    def decide(self, calls: JudgeCalls, parts: list[Part], run: Run) -> Score:
        """Asks the judge about the redacted parts, and turns its verdict into a score."""

    def _score(self, judge: Judge, redactor: Redactor, run: Run, case: Case | None) -> Score:
        if cut := [part.replace("_", " ") for part in self.reads if run.lacks(part)]:
            return Score.skipped(f"the sender cut the run's {', '.join(cut)}", cause="truncated")
        parts, model = self.material(run, case_or_blank(run, case)), judge.model
        if model.unavailable:
            return Score.skipped(model.unavailable, cause="no_api_key")
        limits = model.config.max_characters, model.config.max_tokens
        calls = JudgeCalls(judge, redactor, self.task(), *limits)
        try:
            score = self.decide(calls, calls.redacted(parts), run)
        except NoVerdictError as failure:
            score = failure.score
        spent, reason = calls.spending, score.reason
        cached = not spent.calls and score.status != "error"
        details = {**score.details, "model": model.config.model, "calls": spent.calls}
        if score.status != "error":
            details["cached"] = cached
            if calls.left_out:
                reason += f" (The run was cut to fit: {calls.left_out:,} characters left out.)"
                details["left_out_characters"] = calls.left_out
            if run.truncated:
                reason += " (The sender had truncated some of the content.)"
        cost = 0.0 if cached and not model.local else spent.cost_usd
        return replace(score, reason=reason, details=details, cost_usd=cost)


def object_of(properties: dict[str, Any]) -> dict[str, Any]:
    """Returns the schema of an object with exactly these keys, which the model fills in order.

    No key may be called `reasoning`: Anthropic refuses such requests, and bills them.
    """
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def described(kind: str, description: str, **keywords: Any) -> dict[str, Any]:
    return {"type": kind, "description": description, **keywords}
