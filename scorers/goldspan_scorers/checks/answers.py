"""Checks that a run gave its user an answer, and that its model calls worked."""

import re

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import Check, OneOrMore, answer_of, listed, skip
from goldspan_scorers.checks.text import REFUSAL, REFUSAL_STOPS, fold
from goldspan_scorers.checks.tools import CUT_OFF_STOPS, TOOL_STOPS
from goldspan_scorers.score import Score
from goldspan_traces import Run

# A longer answer that mentions a problem usually explains it, or goes on to help.
_SHORT_CHARACTERS = 240
_OPENING_CHARACTERS = 120

_PLACEHOLDER = re.compile(r"[\s.…\u200b-\u200d\ufeff]*|None|null|undefined|\[object Object\]")
_SENTENCE_END = re.compile(r"[.!?。\n]+")
_RAW_ERROR = re.compile(
    r"traceback \(most recent call last\)|error code: \d{3}|(?:[\w.]*(?:error|exception)): "
    r"|\{\s*[\"']error[\"']:\s*[\"'{t]|agent stopped due to|sorry, need more steps"
    r"|(?:\d{3} )?(?:internal server error|service unavailable|bad gateway|too many requests)\W*$"
)
_FAILURE = re.compile(
    r"try (?:\w+ ){0,2}again (?:later|soon|shortly|in a|after)|(?:retry|try|check back) later"
    r"|something (?:has )?(?:went|gone) wrong|an? (?:\w+ )?error (?:has )?occurred"
    r"|(?:temporarily|currently) (?:unavailable|down|overloaded)\W*(?:$|please|sorry)"
    r"|technical (?:difficult|issue|problem)(?:ies|s)?\W*(?:$|please|right now|at the moment)"
    r"|\b(?:i|we)(?:'ve| have)? (?:encountered|ran into|hit) an? (?:\w+ )?error"
    r"|\b(?:i'm|i am|we're|we are) having (?:some )?trouble (?:right now|connecting|processing)"
    r"|(?:unable to|could ?not|couldn't|can ?not|can't|failed to) "
    r"(?:process|complete|handle|generate|answer) (?:your|the|this|that|an?) "
    r"(?:request|message|question|response|answer)"
    # Spanish, Portuguese, French, Italian, German, Dutch, Russian, Japanese, Chinese and Korean.
    r"|(?:int[eé]nt|tent)\w+ (?:de nuevo |novamente )?(?:más|mais) tarde"
    r"|algo (?:salió mal|deu errado)"
    r"|réessaye[rz] (?:plus tard|ultérieurement)|une erreur (?:s'est produite|est survenue)"
    r"|riprov\w+ più tardi|später (?:erneut|noch einmal|nochmal)|ein fehler (?:ist )?aufgetreten"
    r"|probeer het later|(?:попробуйте|повторите)(?: \w+){0,2} позже|произошла ошибка"
    r"|エラーが発生しました|後でもう一度|请稍[后候](?:再|重)试|나중에 다시 시도"
)
_FLAT_REFUSAL = re.compile(
    r"(?:can ?not|can't|won't|unable to|not able to) (?:help|assist|comply|answer|do)"
    r"(?: you)?(?: with)? (?:that|this|it)(?: request| question| one)?\s*(?:[.!]|$)"
    r"|no puedo ayudar|não posso ajudar|je ne peux pas (?:vous |t')?aider|non posso aiutar"
    r"|kann ich (?:\w+ ){0,3}nicht helfen|kann (?:\w+ ){0,3}nicht helfen"
    r"|не могу (?:\w+ ){0,3}помочь"
    r"|お答えできません|お手伝いできません|我(?:无法|不能)(?:帮助|回答|协助)"
)
_APOLOGY = re.compile(
    r"\W*(?:(?:oops|(?:(?:i'm|i am|we're|we are) )?(?:so |very |really )?sorry"
    r"|(?:i|we) apologi[sz]e"
    r"|(?:my|our) apologies|apologies|unfortunately|i'm afraid|lo siento|désolée?|entschuldigung)"
    r"(?: (?:about|for) (?:that|this|(?:the|any) \w+))?\W*(?:but )?"
    r"|i (?:do not|don't) know(?: the answer| that)?\W*"
    r"|i (?:do not|don't|did not|didn't) understand(?: that| your \w+| the \w+)?\W*)+"
)
_COURTESY = re.compile(
    r"anything else|let me know|(?:contact|reach out to) (?:\w+ ){0,2}support|try again|rephrase"
    r"|thank you|something else"
)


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
        if _RAW_ERROR.match(text):
            return "error_message", "the answer is an error message"
        if (flat := _FLAT_REFUSAL.search(text)) and flat.start() < _OPENING_CHARACTERS // 2:
            return "refusal", "the answer is a refusal"
        if len(answer) > _SHORT_CHARACTERS:
            return None
        if (failure := _FAILURE.search(text)) and failure.start() < _OPENING_CHARACTERS:
            return "apology", "the answer only reports a failure"
        sentences = [each for each in _SENTENCE_END.split(text) if each.strip()]
        said = [each for each in sentences if not _APOLOGY.fullmatch(each)]
        apologises = len(said) < len(sentences)
        said = [each for each in said if REFUSAL.search(each) or not _COURTESY.search(each)]
        if said and all(map(REFUSAL.search, said)):
            return "refusal", "the answer is a refusal"
        return ("apology", "the answer is only an apology") if apologises and not said else None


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
