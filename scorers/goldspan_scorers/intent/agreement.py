"""The router as a second opinion on the intent that the agent reports."""

from dataclasses import dataclass, replace

from goldspan_scorers.intent.router import IntentRouter, Prediction
from goldspan_scorers.score import Score
from goldspan_text.intent_names import same_intent
from goldspan_text.turns import is_request, user_turns
from goldspan_traces import Run

_SURE = 0.7  # Under this, a disagreement is too often the router's own mistake.


@dataclass(frozen=True)
class IntentAgreement:
    """Fails a run when the router is sure of another intent than the one that the agent reports.

    `details` holds the router's `intent` and `confidence`, also where the score is skipped.
    """

    router: IntentRouter

    @property
    def version(self) -> str:
        return self.router.version

    def predict(self, run: Run) -> Prediction | None:
        """Predicts a run's intent. A turn such as "yes, please" continues the request before it."""
        turns = user_turns(run)
        text = next(filter(self._asks, reversed(turns)), None)
        return None if text is None else self.router.predict(text)

    def __call__(self, run: Run) -> Score:
        if not run.input:
            return Score.skipped("no input was captured", cause="no_content")
        found = self.predict(run)
        if found is None:
            return Score.skipped("the user has not asked for anything", cause="no_request")
        details = {"intent": found.label, "confidence": found.confidence}
        return replace(self._compare(run, found), details=details)

    def _asks(self, text: str) -> bool:
        # "Thanks" is a request to a router that has an intent for it.
        return is_request(text) or self.router.trained_on(text)

    def _compare(self, run: Run, found: Prediction) -> Score:
        if not run.intent or run.intent_predicted:
            return Score.skipped("the agent reports no intent", cause="no_intent")
        if not self.router.knows(run.intent):
            reason = f"the router was not trained on the intent {run.intent!r}"
            return Score.skipped(reason, cause="unknown_intent")
        if not self._asks(run.input or ""):
            return Score.skipped("this turn makes no request of its own", cause="no_request")
        if same_intent(run.intent, found.label):
            return Score(passed=True, value=1.0, reason=f"the router also reads {run.intent!r}")
        # Unsure agreements count and unsure disagreements do not, so a pass rate is an upper bound.
        if found.confidence < _SURE:
            return Score.skipped("the router is not sure of the intent", cause="unsure")
        return Score(
            passed=False,
            value=1 - found.confidence,
            reason=f"the agent reports {run.intent!r}, but the router reads {found.intent!r} "
            f"with confidence {found.confidence:.2f}",
        )
