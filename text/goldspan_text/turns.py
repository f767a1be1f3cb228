"""Telling what a user asks for from the greetings, consent and particulars around it.

The word lists are English. In other languages, only a turn of bare ids or amounts is no request.
"""

import re
from functools import lru_cache

from goldspan_text.tokens import NUMBER, ends, words
from goldspan_traces import Run


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that a request keeps its meaning without.
_FILLER = _set(
    "hi hello hey hiya greetings dear please pls plz kindly thanks thank thx ok okay oh um well"
    " sorry a an the"
)
# These shade the meaning, but do not name a topic.
_PADDING = _FILLER | _set(
    "yes yeah yep yup sure alright help assist assistance wondering hoping really also just"
    " i id im ive ill me my mine we us our you your youre it its this that thats these"
    " those is am are was be been do does did have has had can could would will shall should may"
    " might to of for with and so at on in if as like want wanna need there here heres some any"
    " now right today currently actually asap got"
)
# These make a question of a topic, but do not change the topic.
_ASKING = _set("what whats how hows which tell know let able possible way about go get looking")
# Another customer has other dates and amounts.
_QUANTITIES = _set(
    "january february march april june july august september october november december jan feb"
    " aug sep sept oct nov dec monday tuesday wednesday thursday friday saturday sunday pm"
    " two three four five six seven eight nine ten twenty thirty forty fifty hundred thousand"
    " dollar dollars bucks usd euro euros eur pounds gbp"
)
# A clause made of nothing else asks for nothing.
_SMALL_TALK = _set(
    "no nope nah not dont correct exactly indeed absolutely certainly definitely course fine"
    " good great perfect wonderful awesome cool nice sounds looks works go ahead proceed continue"
    " confirm confirmed agree understood understand see lets all very much lot many appreciate"
    " morning afternoon evening day bye goodbye cheers question quick something hope"
    " doing one first second both option else nothing everything anyone team again needed set"
)
_CLAUSE_END = re.compile(r"(?<=[.!?,;])\s+|\n|\s+(?=(?:and|but)\s)", re.IGNORECASE)
_PARTICULAR = r"(?:ids?|number|code|reference|name|username|e-?mail|address|phone|zip|postcode)"
_IS = r"(?: is| are|['’]s|:)"
_INTRODUCTION = re.compile(
    r"(?i:(?:(?:and|but|yes|sure|ok|hi|hello) )?(?:"
    rf"(?:here{_IS} )?(?:my|the|our) (?:\w+ ){{0,2}}{_PARTICULAR}{_IS}?"
    rf"|(?:\w+ )?{_PARTICULAR}{_IS}|user ?id|(?:my|the) (?:order|booking|reservation|account){_IS}"
    rf"|i am|i['’]m|this is|it{_IS}))"
    # The value holds a digit or is capitalised, unlike that in "my address is wrong".
    r"(?: (?:(?=\S*[\d@_])\S+|[A-Z][^\s\d@_]*)){1,4}"
)
_ASIDE = re.compile(  # On the clause's words.
    r"(?:\w+ )?(?:how are you|hows it going|thanks for|thank you (?:\w+ much )?for)(?: \w+){0,4}"
    r"|(?:(?:yes|please|lets|you can) )*(?:go ahead|proceed) with (?:the|that|this) \w+"
    rf"|(?:but )?i dont (?:have|remember) (?:my|the) \w+ {_PARTICULAR}(?: \w+){{0,5}}"
)
_CODE = re.compile(r"\b[A-Z]{6}\b")  # A booking's reference need not hold a digit.
_CODE_OWNER = re.compile(r"(?i)\b(?:reservation|booking|confirmation|code|reference|id)\b")
_MAY = re.compile(r"(?i)\bmay(?= \d)")  # The month.
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ations?|ing|ie[sd]|e[sd]?|(?<!s)s|y)$")
_DOUBLED = re.compile(r"([a-z])\1$")


def user_turns(run: Run) -> list[str]:
    """What the user has said in the conversation, oldest first."""
    earlier = [message.text for message in run.history if message.role == "user"]
    return [text for text in [*earlier, run.input] if text]


def is_request(text: str) -> bool:
    return bool(_request_words(text))


def wording(text: str) -> list[str]:
    """The words of a text's request: no ids, amounts, dates or courtesies."""
    text = ends(text)
    if _CODE_OWNER.search(text) and not text.isupper():
        text = _CODE.sub(NUMBER, text)
    said = _request_words(_MAY.sub(NUMBER, text))
    return [word for word in said if word not in _FILLER and not _is_quantity(word)] or words(text)


def topic_words(text: list[str]) -> list[str]:
    """Those of a text's words that say what it is about; all of them, if none does."""
    frame = set(frame_words(text))
    return [word for word in text if word not in frame] or text


def frame_words(text: list[str]) -> list[str]:
    """What is left of a text's words without its topic: "can you tell me my"."""
    return [word for word in text if word in _PADDING or word in _ASKING]


@lru_cache(maxsize=10_000)
def stem(word: str) -> str:
    """The same for "cancel", "cancelled" and "cancellation"."""
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))


def _request_words(text: str) -> list[str]:
    """The words of those clauses that are neither small talk nor an introduction."""
    kept = []
    for clause in _CLAUSE_END.split(ends(text)):
        found = words(clause)
        if (
            not all(map(_is_quantity, set(found) - _PADDING - _SMALL_TALK))
            and not _INTRODUCTION.fullmatch(" ".join(clause.split()))
            and not _ASIDE.fullmatch(" ".join(found))
        ):
            kept += found
    return kept


def _is_quantity(word: str) -> bool:
    return NUMBER in word or word in _QUANTITIES
