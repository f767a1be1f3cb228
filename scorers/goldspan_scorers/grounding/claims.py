"""Cuts an answer into sentences, and keeps those that state something."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from goldspan_scorers.grounding.figures import SPELLED, Figure, find_figures, find_spelled
from goldspan_scorers.grounding.lexicon import COURTESY, FUNCTION_WORDS
from goldspan_scorers.grounding.text import normalise, word_set, words

_END = re.compile(r"""[\n。！？.!?؟।](?:(?<=[\n。！？])|["'”)*]*(?=\s|$))""")
_ABBREVIATIONS = word_set(
    "Mr Mrs Ms Dr St No vs approx Inc Jan Feb Mar Apr Aug Sep Sept Oct Nov Dec"
).union(string.ascii_letters)
_ABBREVIATION = re.compile(
    rf"(?:\b(?:{'|'.join(sorted(_ABBREVIATIONS))})|(?:^|\b(?:am|den|zum|vom) )\d\d?)$"
)
_MARKER = re.compile(r"[\s#>*•|-]*(?:\d\d?[.)]\s+)?\s*")
_CLAUSE = re.compile(
    r"[,;:] (?:however|(?:al)?though|so |as |since|(?=i |it |the |your ))"
    r"| but | because | since |; | - |—",
    re.IGNORECASE,
)
# These two are sought in text with a space before it. A pattern that starts with a class of
# characters is tried only at those, where one that starts with \b is tried at every character.
_DECLINING = re.compile(
    r"""\W(?:(?:i|we)\ ?(?:'m|'re|\ am|\ are|\ was)?\ (?:really\ |still\ |currently\ )?(?:
        (?:do|did)\ ?(?:n\ ?'?\ ?t|\ not)\ (?:\w+ly\ )?(?:know(?!\ that)|have|see|understand|find)
        |(?:can\ ?'?t\b|can\ ?not)(?!\ (?:wait|imagine|believe))
        |could\ ?n[o']t|won't|will\ not|(?:un|not\ |wasn't\ )able
        |not\ (?:sure|certain|allowed|permitted)|have\ no\ (?:idea|information|way|access|record))
    |(?<=^.)(?:sorry,?\ )?(?:unable\ to|no\ idea|not\ sure)
    |(?:passages?|documents?|context|sources?|text|information)\ (?:\w+\ )?(?:do|does)
        (?:n't|\ not)\ (?:\w+\ )?(?:say|mention|provide|contain|specify|include|cover)
    |no\ (?:lo\ )?(?:se|puedo)\b(?!\ \w+a)|ne\ (?:sais|peux)\ pas|wei(?:ß|ss)\ (?:\w+\ )?nicht)""",
    re.VERBOSE,
)
_DECLINING_IN_OTHER_SCRIPTS = re.compile(
    "не (?:знаю|могу)|不知道|我无法|我不能|わかりません|分かりません"
)
_STEERING = re.compile(
    r"""\W(?:let\ (?:me|us)\ know|feel\ free|hesitate(?<=(?:n't|not)\ hesitate)
    |hope\ (?:this|that|you|every)
    |(?:recommend|suggest|want\ to)\ (?:check|contact|speak|reach)
    |(?<=^.)(?:\w+[,!]\ )?(?:thank(?:s|\ you)|let\ me|let's|one\ moment|have\ an?\ |enjoy\ your
        |(?:i|we)(?:'m|'re|\ am|\ are)\ (?:\w+\ )?sorry\ (?:to|for|about|that\ you)
        |sorry\ (?:to|for|about)|(?:i|we)\ (?:\w+\ )?(?:apologi[sz]e|understand|appreciate))
    |(?:please|kindly)\ (?:\w+\ )?(?:provide|confirm|share|send|tell|give|specify|hold|wait|try)
    |i(?:'ll|\ will|\ would|'d)?\ (?:\w+\ )?need\ (?:your|you|the|to|a|some)\b
    |(?:happy|glad|here)\ to\ (?:help|assist)|i\ can\ (?:\w+\ )?(?:help|assist)
    |if\ you\ (?:have|need)\ any)""",
    re.VERBOSE,
)
_GREETING = re.compile(r"^(?:hi|hello|hey|dear|good \w+)(?: [\w.]+){0,2}[,!.]")
_PREAMBLE = re.compile(r"(?:sure\W+)?here(?:'s| is) (?:an?|the|your) (?:\w+ )?summary[^:]*:$")
_TELLING = re.compile(r"did (?:you|u) know|you know that|are you aware")
_TAG_QUESTION = re.compile(
    r"(?:, |; | - |—)(?:so |but |and )?(?:do|did|would|have|are|is|shall) (?:you|i|that)\b"
)
_SIGNATURE = re.compile(
    r"\n(?:(?:Best|Kind|Warm) (?:[Rr]egards|wishes)|Regards|Best|Sincerely|Cheers|Thanks),"
    r"(?:\s{1,4}[^\d\n.]{1,40}$){1,2}",
    re.MULTILINE,
)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|https?://[^\s<>)\]]*[\w/]")
_EXAMPLE = re.compile(r"\be\.g\.|\bfor (?:example|instance)|\bsuch as|\blooks? like|\bformat")
_LABEL = re.compile(r"(?:option|step|passages?|document|source|flight|leg|passenger|item) $|\[$")
_NO_CONTENT = (FUNCTION_WORDS | COURTESY) - {"no"}


class Claim(NamedTuple):
    start: int  # Offsets into the answer.
    end: int
    text: str  # Normalised and in lower case; the figures' offsets are into this.
    words: list[str]  # In their own case. None where only the figures state anything.
    said: list[str]  # The same in lower case.
    figures: list[Figure]


def find_claims(answer: str) -> list[Claim]:
    unsigned = _SIGNATURE.sub(lambda found: " " * len(found[0]), answer)
    return [claim for start, end in _sentences(unsigned) if (claim := _claim(unsigned, start, end))]


def _sentences(answer: str) -> Iterator[tuple[int, int]]:
    start = 0
    for stop in _END.finditer(answer):
        at, end = stop.span()
        if stop[0] != "." or not _is_abbreviated(answer[max(start, at - 8) : at]):
            yield start, end
            start = end
    yield start, len(answer)


def _is_abbreviated(before: str) -> bool:
    word = before.rpartition(" ")[2]
    if word.isalpha():  # The usual case, which needs no search.
        return word in _ABBREVIATIONS
    return bool(_ABBREVIATION.search(before.lstrip()))


def _claim(answer: str, start: int, end: int) -> Claim | None:
    marker = _MARKER.match(answer, start, end)
    start = marker.end() if marker else start
    sentence = answer[start:end].rstrip()
    if not sentence:
        return None
    cased = normalise(sentence)
    text = cased.lower()
    if figures := find_figures(text):
        figures = [figure for figure in figures if not _is_label(text, figure)]
    if "@" in text or "://" in text:
        figures += (Figure("address", *found.span()) for found in _ADDRESS.finditer(text))
    stated = words(_stated(cased, text))
    said = " ".join(stated).lower().split()
    if not SPELLED.isdisjoint(said):
        figures += find_spelled(text)
    if not figures and _NO_CONTENT.issuperset(said):
        return None
    if not stated:
        # "Shall I refund the $45?" takes the amount for a fact; "Is 3 pm fine?" proposes.
        figures = [figure for figure in figures if figure.kind in ("amount", "id")]
        if not figures or _EXAMPLE.search(text):
            return None
    return Claim(start, start + len(sentence), text, stated, said, figures)


def _stated(cased: str, text: str) -> str:
    """The sentence without its questions, greetings, requests and refusals."""
    if text.rstrip("\"')*").endswith(("?", "؟")) and not _TELLING.search(text):
        tag = _TAG_QUESTION.search(text, 25)
        if not tag or text.startswith(("if ", "to ", "before ", "since ", "once ")):
            return ""
        cased, text = cased[: tag.start()], text[: tag.start()]
    if _PREAMBLE.match(text):
        return ""
    if greeting := _GREETING.match(text):
        cased, text = cased[greeting.end() :].lstrip(), text[greeting.end() :].lstrip()
    if not (_declines(text) or _STEERING.search(f" {text}")):
        return cased
    return " ".join(clause for clause in _CLAUSE.split(cased) if _states(clause.lower().strip()))


def _declines(text: str) -> bool:
    if _DECLINING.search(f" {text}"):
        return True
    return not text.isascii() and bool(_DECLINING_IN_OTHER_SCRIPTS.search(text))


def _states(clause: str) -> bool:
    if _declines(clause):
        return False
    return not _STEERING.search(f" {clause}") or any(map(str.isdigit, clause))


def _is_label(text: str, figure: Figure) -> bool:
    """Whether a number only counts off the answer's own parts or sources: "Option 2", "[3]"."""
    if figure.kind != "number" or figure.values[0] > 12:
        return False
    return bool(_LABEL.search(text[max(0, figure.start - 12) : figure.start]))
