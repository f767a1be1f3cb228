"""Decides whether a run has fixed a failure: for a case's `must_pass`, and for `--expect-fixed`.

A scorer that has to pass cannot be dodged by giving it nothing to score, except where that is the
fix: no tool call is no failed tool call, and an honest "I don't know" is no unsupported answer.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from goldspan_replay.results.result import UNCHECKED
from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run

RUN_ERROR = "error"  # Stands where a scorer's name can, for a run that ended in an error.
SUPPORT_SCORERS = ("grounding", "hallucination", "factual_accuracy")
_NOTHING_TO_FAIL = ("no_tools", "no_model_calls")
_NOT = r"(?:n['’]t| ?not)"
# One clause in which the agent says that it does not know. What follows a "but" is a claim again.
_ABSTENTION = re.compile(
    rf"\b(?:(?:i|we)(?: \w+ly| still| just)? (?:do{_NOT} (?:know|have|see)|have no|"
    rf"(?:can|could|did|ca){_NOT} (?:find|see|tell|say|confirm|verify|determine|locate|answer)|"
    rf"(?:am|are|was|were)(?: unable|{_NOT} (?:able|sure|certain)))|"
    r"(?:i|we)['’](?:m|re) (?:unable|not (?:able|sure|certain))|"
    r"(?:there is|there['’]s) no (?:information|record|mention)|"
    rf"(?:documents?|records?|sources?|results?) do(?:es)?{_NOT} (?:say|show|mention|specify))\b"
    r"(?:(?!\b(?:but|however|though|although|so|and|because|since)\b)[^.!?;:,—\n])*",
    re.IGNORECASE,
)


def error_score(run: Run) -> Score:
    reason = f"the run ended in {run.error_type or 'an error'}" if run.error else "the run finished"
    return Score(name=RUN_ERROR, value=float(not run.error), passed=not run.error, reason=reason)


def as_required(score: Score, scorer: Scorer, run: Run, case: Case | None = None) -> Score:
    """The score as it counts where the run has to pass this scorer."""
    answer = run.output or ""
    if scorer.name in SUPPORT_SCORERS and answer.strip() and score.status != "error":
        says_so = bool(_ABSTENTION.search(answer))
        no_claims = score.cause == "no_claims"
        if no_claims or (says_so and (score.passed or _rest_passes(scorer, run, case))):
            reason = "it says that it does not know" if says_so else "it makes no claim"
            return _passing(score, reason, abstained=True)
    if score.cause in _NOTHING_TO_FAIL:
        return _passing(score, score.reason)
    return replace(score, cause=UNCHECKED) if score.status == "skipped" else score


def _rest_passes(scorer: Scorer, run: Run, case: Case | None) -> bool:
    """Whether an answer has no unsupported claim besides its "I don't know"."""
    from goldspan_scorers.grounding.claims import find_claims  # It loads numpy.

    rest = _ABSTENTION.sub("", run.output or "")
    if not find_claims(rest):
        return True
    return not scorer.paid and bool(apply(scorer, replace(run, output=rest), case).passed)


def _passing(score: Score, reason: str, **details: bool) -> Score:
    return replace(
        score, status="ok", value=1.0, passed=True, cause=None, reason=reason, details=details
    )


def abstained(scores: Iterable[Score]) -> bool:
    return any(score.details.get("abstained") for score in scores)


def abstention_count(count: int) -> str:
    return f"""{count} of them by saying "I don't know" or making no claim"""
