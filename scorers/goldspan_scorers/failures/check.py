"""The scorer `failure_ID`, which fails a run that shows the error with that fingerprint."""

from collections.abc import Collection

from goldspan_scorers.cases.case import Case
from goldspan_scorers.failures.failure import MODE_ID, title_of
from goldspan_scorers.failures.of_run import failures_of_run
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer
from goldspan_traces import Run

_PREFIX = "failure_"


def check_name(fingerprint: str) -> str:
    return _PREFIX + fingerprint


def errors_of(run: Run, checks: Collection[str]) -> list[str]:
    """The messages, as they were recorded, of the errors on which these checks fail the run."""
    found = (each for each in failures_of_run(run) if check_name(each.fingerprint) in checks)
    return [each.message for each in found if each.message]


def failure_check(name: str) -> Scorer | None:
    """Returns the scorer, if this is the name of one."""
    fingerprint = name.removeprefix(_PREFIX)
    if name == fingerprint or not MODE_ID.fullmatch(fingerprint):
        return None

    def score(run: Run, case: Case | None) -> Score:
        for each in failures_of_run(run):
            if each.fingerprint == fingerprint:
                title = title_of(each.kind, each.label, each.tool, each.text)
                return Score(passed=False, reason=title)
        return Score(passed=True, reason="the run does not show this failure")

    return Scorer(name=name, version="1", function=score, needs_tool_calls=True)
