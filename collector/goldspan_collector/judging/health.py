"""Tells the log, the metrics, the alerts and `doctor` when the judge's calls keep failing."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from goldspan_collector.monitor.evaluator import clear_evaluator_alert, raise_evaluator_alert
from goldspan_collector.store import Store
from goldspan_scorers import Score
from goldspan_scorers.scorer import Scorer

logger = logging.getLogger(__name__)

RETRIED_CAUSES = ("unavailable", "rejected")  # The same call may succeed later.
_FAILED_RUNS = 5  # With no verdict for this many runs in a row, the judge is failing.
_REJECTED_RUNS = 3  # A wrong key or an empty balance does not pass by itself.
_RECOVERY_VERDICTS = 3  # In a row, so that a judge which often fails does not flap.
_REMEMBERED_RUNS = 10_000
# The reasons for the other causes may quote a run, which the log and the alerts must not.
_ADVICE = {
    "refusal": "the model refuses to judge them",
    "cut_reply": "its replies are cut off; raise judge.max_tokens",
    "malformed": "its replies do not fit the JSON schema; check the server and the model",
    "too_long": "the runs do not fit its context window",
}


@dataclass
class ScorerHealth:
    """The recent calls of one judged scorer, in this process."""

    outcomes: Counter[str] = field(default_factory=Counter)  # "ok", or an error's cause.
    failed_runs: set[str] = field(default_factory=set)  # Since the last verdict.
    failing_since: float = 0.0
    last_error: str = ""
    verdicts_in_a_row: int = 0
    problem: str | None = None  # A sentence, for as long as the scorer counts as failing.


class JudgeHealth:
    """Any thread may record. One thread reports."""

    def __init__(
        self, store: Store, scorers: Iterable[Scorer], clock: Callable[[], float] = time.time
    ) -> None:
        self._store, self._clock = store, clock
        self._lock = threading.Lock()
        self.scorers = {s.name: ScorerHealth() for s in scorers if s.model and not s.unavailable}
        self._reported: list[str] | None = None

    @property
    def problems(self) -> list[str]:
        return [each.problem for each in self.scorers.values() if each.problem]

    def record(self, name: str, run_id: str, score: Score) -> None:
        """Takes in a score. One that needed no call says nothing about the judge."""
        health = self.scorers.get(name)
        if health is None or "calls" not in score.details or score.details.get("cached"):
            return
        with self._lock:
            if score.status == "error":
                self._record_failure(name, health, run_id, score)
                return
            health.outcomes["ok"] += 1
            health.failed_runs.clear()
            health.verdicts_in_a_row += 1
            if health.problem and health.verdicts_in_a_row >= _RECOVERY_VERDICTS:
                logger.info("The judge of %s works again.", name)
                health.problem = None

    def report(self) -> None:
        """Opens or resolves the alert. It reads the store only when something has changed."""
        failing = {name: each for name, each in self.scorers.items() if each.problem}
        # After a start, an alert from before stays open until the judge has shown that it works.
        is_known = not self.scorers or any(each.outcomes["ok"] for each in self.scorers.values())
        if list(failing) == self._reported or not (failing or is_known):
            return
        if failing:
            since_ns = int(min(each.failing_since for each in failing.values()) * 1e9)
            raise_evaluator_alert(self._store, "judge", " ".join(self.problems), since_ns=since_ns)
        else:
            clear_evaluator_alert(self._store, "judge")
        self._reported = list(failing)

    def _record_failure(self, name: str, health: ScorerHealth, run_id: str, score: Score) -> None:
        cause = score.cause or "error"
        why = score.reason if cause in RETRIED_CAUSES else _ADVICE.get(cause, cause)
        health.last_error = why = why.rstrip(".")
        health.outcomes[cause] += 1
        health.verdicts_in_a_row = 0
        if not health.failed_runs:
            health.failing_since = self._clock()
            logger.warning("The judge of %s gave no verdict (%s): %s.", name, cause, why)
        if len(health.failed_runs) < _REMEMBERED_RUNS:
            health.failed_runs.add(run_id)
        if len(health.failed_runs) >= (_REJECTED_RUNS if cause == "rejected" else _FAILED_RUNS):
            is_new = health.problem is None
            health.problem = f"The judge of {name} keeps failing, so it gives no verdicts: {why}."
            if is_new:
                logger.error("%s", health.problem)
