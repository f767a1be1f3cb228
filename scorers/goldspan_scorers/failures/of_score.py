"""The failures that a failed score stands for."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from goldspan_scorers.failures.failure import Failure
from goldspan_scorers.score import Score
from goldspan_text.templates import template

_MOST_PER_SCORE = 3
_SEEN_IN_THE_RUN = ("tool_errors", "model_errors")  # `failures_of_run` has each of these errors.
_NO_ANSWER = {
    "empty": "The answer is empty",
    "cut_off": "The answer is cut off",
    "refusal": "The answer is a refusal",
    "apology": "The answer is only an apology",
    "error_message": "The answer is an error message",
}
_CLAIM_KINDS = ("amount", "count", "date", "id", "statement")
_FIGURES = (
    ("amount", re.compile(r"[$€£¥]\s?\d|\d\s?(?:%|€|dollars?|euros?|USD|EUR|GBP)")),
    ("date", re.compile("<date>|<time>")),
    ("id", re.compile("<id>|<email>|<url>")),
    ("count", re.compile("<n>")),
)
_LOOP = re.compile(r"(?:^|; )([^;]+?) was called \d+ times with the same")
_CRITICAL = re.compile(r"Fails the critical (.+?)\. ")
_PASS_MARK = 70


def failures_of_score(
    score: Score, *, of_case: bool = False, is_feedback: bool = False
) -> list[Failure]:
    """`of_case` says that the scorer compares the run with a golden case."""
    if score.status != "ok" or score.passed is not False or score.name in _SEEN_IN_THE_RUN:
        return []
    distinct: dict[str, Failure] = {}
    for failure in _of_feedback(score) if is_feedback else _of_score(score, of_case):
        distinct.setdefault(failure.fingerprint, failure)
        if len(distinct) == _MOST_PER_SCORE:
            break
    return list(distinct.values())


def _of_feedback(score: Score) -> Iterator[Failure]:
    label = f"Negative feedback ({score.name})"
    yield Failure(kind="feedback", label=label, text=template(score.reason), free_text=True)


def _of_score(score: Score, of_case: bool) -> Iterator[Failure]:
    name, details = score.name, score.details
    if name == "no_answer" and (kind := str(details.get("kind"))) in (*_NO_ANSWER, "error"):
        if kind != "error":  # That one is the run's own error.
            yield Failure(kind="no_answer", label=_NO_ANSWER[kind])
    elif "repeats" in details and (tools := _LOOP.findall(score.reason)):
        for tool in tools:
            yield Failure(kind="loop", label=f"{tool} is called in a loop", tool=tool)
    elif claims := [each for each in _listed(details, "unsupported") if _wording(each)]:
        yield from map(_of_claim, claims)
    elif criteria := _failed_criteria(score):
        for criterion in criteria:
            yield Failure(kind="rubric", label=f"{name} fails on {criterion[:80]}")
    elif "verdict" in details:
        issue = next(iter(_listed(details, "issues")), score.reason)
        label = f"{name} failed"
        yield Failure(kind="rubric", label=label, text=template(str(issue)), free_text=True)
    elif of_case:
        for problem in score.reason.split("; "):
            yield Failure(kind="expectation", label=f"{name} failed", text=template(problem))
    else:
        text = "" if score.reason.startswith("the scorer returned") else template(score.reason)
        yield Failure(kind="score", label=f"{name} failed", text=text, free_text=True)


def _listed(details: Mapping[str, Any], key: str) -> list[Any]:
    found = details.get(key)
    return found if isinstance(found, list) else []


def _wording(claim: Any) -> str:
    text = claim.get("text") if isinstance(claim, dict) else claim
    return text.replace("**", "").strip('-*• \n"') if isinstance(text, str) else ""


def _of_claim(claim: Any) -> Failure:
    """A judge does not say what kind of thing is wrong, so its claim's figures decide."""
    text = template(_wording(claim))
    given = claim.get("kind") if isinstance(claim, dict) else None
    both = f"{_wording(claim)} {text}"
    guesses = (kind for kind, pattern in _FIGURES if pattern.search(both))
    return Failure(
        kind="unsupported_claim",
        label=f"Unsupported {given if given in _CLAIM_KINDS else next(guesses, 'statement')}",
        text=text,
        free_text=True,
        label_is_guessed=given not in _CLAIM_KINDS,
    )


def _failed_criteria(score: Score) -> list[str]:
    """The critical criteria that failed, or else those under the pass mark, the worst first."""
    given = score.details.get("criteria")
    if not isinstance(given, dict):
        return []
    marks = {name: mark for name, mark in given.items() if isinstance(mark, int | float)}
    ranked = sorted(marks, key=lambda name: marks[name])
    if critical := _CRITICAL.match(score.reason):
        return [name for name in ranked if name in critical[1].split(", ")] or ranked[:1]
    return [name for name in ranked if marks[name] < _PASS_MARK] or ranked[:1]
