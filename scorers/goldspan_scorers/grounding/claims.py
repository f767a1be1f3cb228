"""Cuts an answer into sentences, and keeps those that state something."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from goldspan_scorers.grounding import procedure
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
_GREETING = re.compile(r"^(?:hi|hello|hey|dear|good \w+)(?: [\w.]+){0,2}[,!.]")
_PREAMBLE = re.compile(r"(?:sure\W+)?here(?:'s| is) (?:an?|the|your) (?:\w+ )?summary[^:]*:$")
# A number that describes the answer itself: "summarised in 200 words".
_OWN_LENGTH = re.compile(r"summar\w+ (?:\w+ ){0,4}(?:with)?in \d+ (?:words|steps|sentences)")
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
_LIST_ITEM = re.compile(r"\s*(?:[*•-]|\d\d?[.)])\s")
_LABEL = re.compile(r"(?:option|step|passages?|document|source|flight|leg|passenger|item) $|\[$")
_NO_CONTENT = (FUNCTION_WORDS | COURTESY) - {"no"}


class Claim(NamedTuple):
    start: int  # Offsets into the answer.
    end: int
    text: str  # Normalised and in lower case; the figures' offsets are into this.
    words: list[str]  # In their own case. Empty if only the figures state anything.
    said: list[str]  # The same in lower case.
    figures: list[Figure]


def find_claims(answer: str) -> list[Claim]:
    unsigned = _SIGNATURE.sub(lambda found: " " * len(found[0]), answer)
    claims, is_request = [], False
    for start, end in _sentences(unsigned):
        sentence = unsigned[start:end]
        if start == 0 or unsigned[start - 1] == "\n":
            is_request = is_request and bool(
                sentence.isspace() or _LIST_ITEM.match(unsigned, start)
            )
        claim = _claim(unsigned, start, end)
        # The items after "Please provide:" are what the agent asks for, and not what it states.
        if claim and (claim.figures or not is_request):
            claims.append(claim)
        if sentence.rstrip("*\n ").endswith((":", "?")) and not is_request:
            is_request = procedure.asks_for_a_list(sentence.lower())
    return claims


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
        if "summar" in text and (length := _OWN_LENGTH.search(text)):
            figures = [each for each in figures if not length.start() < each.start < length.end()]
    if procedure.shows_a_format(text):
        figures = [figure for figure in figures if figure.kind in ("amount", "measure")]
        if not figures:
            return None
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
        if not figures or procedure.gives_an_example(text):
            return None
    return Claim(start, start + len(sentence), text, stated, said, figures)


def _stated(cased: str, text: str) -> str:
    """The sentence without its questions, greetings, requests and refusals."""
    if text.rstrip("\"')*").endswith(("?", "؟")) and not _TELLING.search(text):
        tag = _TAG_QUESTION.search(text, 25)
        if not tag or text.startswith(("if ", "to ", "before ", "since ", "once ")):
            return ""
        cased, text = cased[: tag.start()], text[: tag.start()]
    if _PREAMBLE.match(text) or procedure.reports_a_lookup(text):
        return ""
    if greeting := _GREETING.match(text):
        cased, text = cased[greeting.end() :].lstrip(), text[greeting.end() :].lstrip()
    if not (procedure.declines(text) or procedure.is_procedure(text)):
        return cased
    return " ".join(clause for clause in _CLAUSE.split(cased) if _states(clause.lower().strip()))


def _states(clause: str) -> bool:
    if procedure.declines(clause):
        return False
    return not procedure.is_procedure(clause) or any(map(str.isdigit, clause))


def _is_label(text: str, figure: Figure) -> bool:
    """Whether a number only counts off the answer's own parts or sources: "Option 2", "[3]"."""
    if figure.kind != "number" or figure.values[0] > 12:
        return False
    return bool(_LABEL.search(text[max(0, figure.start - 12) : figure.start]))
