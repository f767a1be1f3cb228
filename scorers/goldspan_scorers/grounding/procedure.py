"""Recognises what an agent says to keep a conversation going, which states no fact.

Each function takes normalised, lower-case text.
"""

import re

from goldspan_scorers.grounding.lexicon import COURTESY, FUNCTION_WORDS, NEGATIONS
from goldspan_scorers.grounding.text import word_set, words
from goldspan_traces.redaction.prefilter import quick_search

# The first two are searched in text with a space before it. A pattern that starts with a class of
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
_PROCEDURE = re.compile(
    r"""\W(?:
    # Courtesy.
    let\ (?:me|us)\ know|feel\ free|hesitate(?<=(?:n't|not)\ hesitate)
    |hope\ (?:this|that|you|every)|take\ (?:your|all\ the)\ time
    |when(?:ever)?\ you(?:'re|\ are)\ ready
    |(?<=^.)(?:\w+[,!]\ )?(?:thank(?:s|\ you)|let\ me|let's|one\ moment|have\ an?\ |enjoy\ your
        |(?:i|we)(?:'m|'re|\ am|\ are)\ (?:\w+\ )?sorry\ (?:to|for|about|that\ you)
        |sorry\ (?:to|for|about)|safe\ travels|(?:good|best\ of)\ luck|wishing\ you
        |(?:i|we)\ (?:\w+\ )?(?:apologi[sz]e|understand|appreciate|hope|wish\ you))
    |(?:happy|glad|here)\ to\ (?:help|assist)|if\ you\ (?:have|need)\ any
    |(?:i|we)(?:'ll\ be|\ will\ be|'m|'re|\ am|\ are)\ (?:right\ |always\ )?here\b
    # Asking for details, and saying why.
    |(?:please|kindly)\ (?:\w+\ )?(?:provide|confirm|share|send|tell|give|specify|hold|wait|try
        |check|choose|select|review|verify|reach|contact)
    |i(?:'ll|\ will|\ would|'d)?\ (?:\w+\ )?(?:need|require)
        \ (?:your|you|the|to|an?|some|either|both)\b
    |(?:this|that|information|details)\ (?:will|would)\ (?:help|allow|enable|let)\ (?:me|us)
    |(?:once|when|as\ soon\ as|if)\ (?:you|i|we)\ (?:can\ |could\ )?(?:have|get|provide|find|locate
        |confirm|share|access|retrieve|obtain)
        \ (?:it\b|them\b|that\b|(?:\w+\ ){0,3}(?:ids?|details|information)\b)
    |you\ (?:can|may|might|could|should)\ (?:\w+ly\ |also\ |often\ |be\ able\ to\ )?
        (?:find|locate|retrieve)\ (?:it|them|this|(?:your|the)\ (?:\w+\ ){0,2}(?:id|number|code))\b
    |(?:can|may|might|should|usually|typically|often)\ (?:\w+\ )?(?:be\ )?(?:found|included|located)
        \ in\ (?:your|the|any)\ (?:\w+\ )?(?:e-?mail|confirmation|account|profile)
    # Offering a next step, or referring the user to someone else.
    |i\ can\ (?:\w+\ )?(?:help|assist|transfer|connect|escalate|check|look|search|proceed|guide)
    |i(?:'ll|\ will)\ (?:\w+\ )?(?:check|look|search|proceed|assist|help|need|do\ my\ best|be\ able)
    |(?:recommend|suggest|want\ to)\ (?:that\ )?(?:you\ )?
        (?:check|contact|speak|reach|transfer|consult)
    |(?:you\ (?:can|may|might|could)|best\ to)\ (?:\w+\ ){0,2}(?:contact|reach\ out|consult|speak)
    |(?:they|who|agent|team)\ (?:can|may|might|will|would|should)\ (?:be\ able\ to\ )?(?:\w+\ )?
        (?:assist|help)\ (?:you|further|with)
    )""",
    re.VERBOSE,
)
_DECLINING_IN_OTHER_SCRIPTS = re.compile(
    "не (?:знаю|могу)|不知道|我无法|我不能|わかりません|分かりません"
)
_LOOKING_UP = word_set(
    "found find locate located retrieve retrieved access accessed pull pulled looked lookup checked"
)
_find_lookup = quick_search(re.compile("|".join(sorted(_LOOKING_UP))))
_OF_A_LOOKUP = (FUNCTION_WORDS | COURTESY | _LOOKING_UP) - NEGATIONS | word_set(
    """account profile user id record records reservation reservations booking bookings order orders
    system successfully successful worked managed"""
)
_ASKS_FOR_A_LIST = re.compile(
    r"\b(?:(?:please|kindly|you(?: can| could| to)?) (?:provide|share|specify|send)|tell me"
    r"|let me know|(?:i|we)(?:'ll| will|'d| would)? (?:\w+ )?need)"
    r"\b[^.:]*(?::|following[^.:]*\?)\W*$"
)
_EXAMPLE = re.compile(r"\be\.g\.|\bfor (?:example|instance)|\bsuch as|\blooks? like|\bformat")
_FORMAT = re.compile(
    r"\b(?:ids?|codes?|numbers?|references?|usernames?|format)\b[^.]{0,80}?"
    r"(?:\be\.g\.|\bfor (?:example|instance)|\bsuch as|(?<!would )(?<!'d )\blike\b|\bsimilar to)"
    r"\W{1,4}(?:[a-z_]*\d|[a-z]+-\d)"
    r"|\bformat\b\W{1,4}(?:of\W{1,3})?(?:[a-z_]*\d|[a-z]+-\d|yyyy|mm|dd)"
)
_find_declining, _find_procedure, _find_format = map(
    quick_search, (_DECLINING, _PROCEDURE, _FORMAT)
)


def declines(text: str) -> bool:
    """Whether the agent says that it cannot do something, or does not know."""
    if _find_declining(f" {text}"):
        return True
    return not text.isascii() and bool(_DECLINING_IN_OTHER_SCRIPTS.search(text))


def is_procedure(text: str) -> bool:
    """Whether the text is a courtesy, a request, an offer or a referral."""
    return bool(_find_procedure(f" {text}"))


def reports_a_lookup(text: str) -> bool:
    """Whether all that a sentence says is "I have found your booking"."""
    said = words(text) if _find_lookup(text) else []
    return not _LOOKING_UP.isdisjoint(said) and _OF_A_LOOKUP.issuperset(said)


def asks_for_a_list(text: str) -> bool:
    """Whether the list after this sentence names what the user should provide."""
    return bool(_ASKS_FOR_A_LIST.search(text[-200:]))


def gives_an_example(text: str) -> bool:
    return bool(_EXAMPLE.search(text))


def shows_a_format(text: str) -> bool:
    """Whether a sentence shows what an id looks like: "a code such as ZFA04Y"."""
    return bool(_find_format(text[:500]))
