"""What a backtest is likely to cost, and the cap on what it does."""

import threading
from collections.abc import Callable, Sequence

from goldspan_replay.backtest.tool_loop import ToolLoop
from goldspan_scorers.scorer import Scorer
from goldspan_traces import Run, Usage
from goldspan_traces.run import ModelCall

_CHARACTERS_PER_TOKEN = 4
_RUBRIC_TOKENS, _VERDICT_TOKENS = 800, 400  # What a call of the judge adds to the run's own text.


def model_cost(
    loop: ToolLoop, system_prompt: str | None, price: Callable[[ModelCall, Usage], float | None]
) -> float | None:
    """The recorded tokens at the candidate's price, with no discount for a cache."""
    added = len(system_prompt) - len(loop.system or "") if system_prompt else 0
    total = 0.0
    for call in (each for each in loop.calls if not each.error):
        sent, written = (
            sum(len(message.text or "") for message in side) // _CHARACTERS_PER_TOKEN
            for side in (call.input, call.output)
        )
        usage = Usage(
            input_tokens=max((call.usage.input_tokens or sent) + added // _CHARACTERS_PER_TOKEN, 0),
            output_tokens=call.usage.output_tokens or written,
        )
        if (cost := price(call, usage)) is None:
            return None
        total += cost
    return total


def judge_cost(run: Run, scorers: Sequence[Scorer], *, is_last: bool) -> float:
    """For both sides of one run."""
    texts = [run.input, run.output, run.system_prompt, *(each.text for each in run.history)]
    texts += [*(str(call.result) for call in run.tool_calls), *(d.text for d in run.documents)]
    length, total = sum(len(text or "") for text in texts), 0.0
    for scorer in scorers:
        if scorer.model and scorer.applies_to(run) and (is_last or not scorer.per_conversation):
            tokens = min(length, scorer.model.config.max_characters) // _CHARACTERS_PER_TOKEN
            usage = Usage(input_tokens=tokens + _RUBRIC_TOKENS, output_tokens=_VERDICT_TOKENS)
            total += 2 * (scorer.model.cost(usage) or 0.0)
    return total


class SpendingCap:
    """Sets each run's likely cost aside before it starts, so that runs in progress count too."""

    def __init__(self, limit: float | None, spent: float) -> None:
        self.spent, self.reached = spent, False
        self._limit, self._reserved = limit, 0.0
        self._estimated = self._actual = 0.0  # Of the runs that have finished.
        self._changed = threading.Condition()

    def reserve(self, estimate: float) -> bool:
        """Whether the run may start. Once one may not, none may, or cheap ones would be chosen."""
        with self._changed:
            while not (self.reached or self._fits(estimate)):
                if self._reserved > 1e-12:  # Those in progress may cost less than was set aside.
                    self._changed.wait()
                else:
                    self.reached = True
                    self._changed.notify_all()
            self._reserved += 0.0 if self.reached else estimate
            return not self.reached

    def settle(self, estimate: float, cost: float) -> None:
        with self._changed:
            self._reserved -= estimate
            self._estimated += estimate
            self._actual += cost
            self.spent += cost
            self._changed.notify_all()

    def _fits(self, estimate: float) -> bool:
        if self._limit is None:
            return True
        overrun = max(self._actual / self._estimated, 1.0) if self._estimated else 1.0
        likely = self.spent + overrun * (self._reserved + estimate)
        return self.spent < self._limit and likely <= self._limit
