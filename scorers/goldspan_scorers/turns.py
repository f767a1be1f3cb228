"""Telling a user's request from the greetings, consent and particulars around it.

The word lists are English. In other languages, only a turn of bare ids or amounts is no request.
"""

import re

from goldspan_scorers.tfidf import NUMBER, ends, words
from goldspan_traces import Run


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that a request keeps its meaning without.
COURTESY = _set(
    "hi hello hey hiya greetings dear please pls plz kindly thanks thank thx ok okay oh um well"
    " sorry yes yeah yep yup sure alright"
)
GRAMMAR = _set(
    "a an the i im ive ill me my mine we us our you your youre it its this that thats these those"
    " is am are was be been do does did have has had can could would will shall should may might"
    " to of for with and so just like want wanna need there here heres"
)
_SMALL_TALK = _set(
    "no nope nah not dont right correct exactly indeed absolutely certainly definitely course fine"
    " good great perfect wonderful awesome cool nice sounds works go ahead proceed continue confirm"
    " confirmed agree understood understand see got lets all very much lot many appreciate morning"
    " afternoon evening day today now bye goodbye cheers help assist assistance question quick some"
    " something hope hoping wondering if doing one first second both else nothing anyone team again"
)
_PARTICULARS = (
    r"(?:id|number|no|code|reference|name|username|e-?mail|address|phone|zip|postcode|birth|dob)"
)
_CLAUSE_END = re.compile(r"(?<=[.!?,;])\s+|\n|\s+(?=(?:and|but)\s)", re.IGNORECASE)
_INTRODUCTION = re.compile(
    rf"(?i:(?:and |but )?(?:(?:my|the|our|here is my|here['’]s my) )?(?:\w+ ){{0,2}}{_PARTICULARS}"
    r"(?: is| are|['’]s|:)?|i am|i['’]m|this is|it is|it['’]s)"
    # The value holds a digit or is capitalised, unlike that in "my address is wrong".
    r"(?: (?:\S*[\d@_]\S*|[A-Z]\S*)){1,4}"
)
_HOW_ARE_YOU = re.compile(r"how are you|hows it going")


def user_turns(run: Run) -> list[str]:
    """What the user has said in the conversation, oldest first."""
    earlier = [message.text for message in run.history if message.role == "user"]
    return [text for text in [*earlier, run.input] if text]


def is_request(text: str) -> bool:
    return bool(request_words(text))


def request_words(text: str) -> list[str]:
    """The words of those clauses that are neither small talk nor an introduction."""
    kept = []
    for clause in _CLAUSE_END.split(ends(text)):
        found = words(clause)
        said = set(_HOW_ARE_YOU.sub("", " ".join(found)).split())
        said -= {NUMBER, "id", *COURTESY, *GRAMMAR, *_SMALL_TALK}
        if said and not _INTRODUCTION.fullmatch(" ".join(clause.split())):
            kept += found
    return kept
