"""Checks that a run gave its user an answer, and that its model calls worked."""

import re

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import Check, OneOrMore, answer_of, listed, skip
from goldspan_scorers.checks.text import REFUSAL, REFUSAL_STOPS, fold
from goldspan_scorers.checks.tools import CUT_OFF_STOPS, TOOL_STOPS
from goldspan_scorers.checks.wordings import (
    APOLOGY,
    COURTESY,
    FAILURE,
    FLAT_REFUSAL,
    OFFER,
    RAW_ERROR,
    SHORT_REFUSAL,
)
from goldspan_scorers.score import Score
from goldspan_traces import Run
from goldspan_traces.redaction.prefilter import quick_search

# A longer answer that mentions a problem usually explains it, or goes on to help.
_SHORT_CHARACTERS = 240
_OPENING_CHARACTERS = 120

_BROKEN_STOPS = ("error", "malformed_function_call")

_PLACEHOLDER = re.compile(
    r"[\s.…\u200b-\u200d\ufeff]*|None|null|undefined|\[object Object\]|[(<\[]empty[)>\]]"
)
_SENTENCE_END = re.compile(r"[.!?。।؟\n]+")
_find_failure, _find_flat_refusal = quick_search(FAILURE), quick_search(FLAT_REFUSAL)
_find_refusal, _find_short_refusal = quick_search(REFUSAL), quick_search(SHORT_REFUSAL)


class NoAnswer(Check):
    """Fails a run that left its user without a usable answer.

    That is an error, or an answer that is empty, cut off, a refusal or only an apology. To decline
    a request and explain what can be done instead is an answer.
    """

    phrases: OneOrMore[str] = ()  # The agent's own fallback messages, in any language.

    def score(self, run: Run, case: Case) -> Score:
        if run.cancelled:
            raise skip("the caller cancelled the run", "cancelled")
        if found := _bad_ending(run) or self._bad_text(answer_of(run)):
            kind, reason = found
            return Score(passed=False, reason=reason, details={"kind": kind})
        return Score(passed=True, reason="the run gave an answer")

    def _bad_text(self, answer: str) -> tuple[str, str] | None:
        if _PLACEHOLDER.fullmatch(answer.strip()):
            return "empty", "the answer is empty"
        text = fold(answer[: 2 * _SHORT_CHARACTERS])
        if any(fold(phrase) in text for phrase in self.phrases):
            return "apology", "the answer is one of the agent's fallback messages"
        if RAW_ERROR.match(text):
            return "error_message", "the answer is an error message"
        if (flat := _find_flat_refusal(text)) and flat.start() < _OPENING_CHARACTERS // 2:
            return "refusal", "the answer is a refusal"
        if len(answer) > _SHORT_CHARACTERS:
            # A long fallback message opens with the failure, and ends by asking the user to wait.
            may_be_one = len(answer) <= 2 * _SHORT_CHARACTERS
            opens = _find_failure(text[:_OPENING_CHARACTERS]) if may_be_one else None
            if opens and FAILURE.search(text, opens.end()):
                return "apology", "the answer only reports a failure"
            return None
        failure = _find_failure(text)
        if failure and failure.start() < _OPENING_CHARACTERS and not _is_advice(text, failure):
            return "apology", "the answer only reports a failure"
        sentences = [each for each in _SENTENCE_END.split(text) if each.strip()]
        said = [each for each in sentences if not APOLOGY.fullmatch(each)]
        apologises = len(said) < len(sentences)
        said = [each for each in said if _refuses(each) or not COURTESY.search(each)]
        if said and all(map(_refuses, said)) and not OFFER.search(text):
            return "refusal", "the answer is a refusal"
        return ("apology", "the answer is only an apology") if apologises and not said else None


def _is_advice(text: str, failure: re.Match[str]) -> bool:
    """Whether the sentence that mentions a failure tells the user what to do in case of one."""
    return _SENTENCE_END.split(text[: failure.start()])[-1].lstrip().startswith(("if ", "when "))


def _refuses(sentence: str) -> bool:
    return bool(_find_refusal(sentence) or _find_short_refusal(sentence))


def _bad_ending(run: Run) -> tuple[str, str] | None:
    """The kind of failure and a sentence about it, where these show without reading the answer."""
    if run.error:
        return "error", f"the run ended in {run.error_type or 'an error'}"
    last = next((call for call in reversed(run.model_calls) if not call.embedding), None)
    if last is None:
        return None
    stop = (last.stop_reason or "").lower()
    if stop in REFUSAL_STOPS:
        return "refusal", f"the model stopped with {stop}"
    if stop in _BROKEN_STOPS and not last.error:
        return "cut_off", f"the model's reply broke off ({stop})"
    if stop in CUT_OFF_STOPS and _is_the_answer(run, last.output[-1].text if last.output else None):
        return "cut_off", f"the answer was cut off ({stop})"
    if run.output is not None:
        return None
    if last.error:
        return "empty", "the last model call failed, and no answer was recorded"
    if last.usage.output_tokens == 0 and last.usage.input_tokens and stop not in TOOL_STOPS:
        return "empty", "the model wrote no tokens"
    return None


def _is_the_answer(run: Run, reply: str | None) -> bool:
    """A last call may be a guardrail or a classifier, which is given a few tokens on purpose."""
    return not reply or not run.output or reply.strip()[-40:] in run.output or len(reply) > 40


class ModelErrors(Check):
    """The share of the model calls that worked. A failure counts even if the agent handled it."""

    def score(self, run: Run, case: Case) -> Score:
        calls = run.model_calls
        if not calls:
            raise skip("the run called no model", "no_model_calls")
        failed = [call for call in calls if call.error]
        names = dict.fromkeys(call.error_type or call.model or "an error" for call in failed)
        return Score(
            value=1 - len(failed) / len(calls),
            passed=not failed,
            reason=f"{len(failed)} of {len(calls)} model calls failed"
            + (f": {listed(list(names))}" if failed else ""),
        )
