"""Tells the sentences of a prompt that state facts from those that instruct the model."""

import re
from collections.abc import Iterator

from goldspan_scorers.grounding.figures import WEEKDAYS, find_figures
from goldspan_scorers.grounding.lexicon import FUNCTION_WORDS
from goldspan_scorers.grounding.text import normalise, word_set, words

_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[^a-z])|[\n。]|(?<=>)|(?=<)")
# The first word of a sentence that gives an order, or tells the model who it is.
_INSTRUCTING = word_set(
    """you your i please always never do don if when whenever unless as before after for first then
    finally also just acknowledge act adapt add address adhere admit adopt advise aim analyse
    analyze answer apologise apologize apply approach ask assess assist assume avoid base be begin
    behave brainstorm break build calculate check choose cite clarify classify coach communicate
    compare complete compose confirm consider convert correct craft create debug decline define
    deliver describe detect develop discuss double draft edit emphasise emphasize encourage end
    engage ensure escalate evaluate explain express extract feel find fix flag focus follow format
    generate get give greet guide handle help highlight identify ignore imagine improve include
    keep lead let limit list listen maintain make match mention mirror offer organise organize
    outline output play point prefer present pretend prioritise prioritize produce proofread
    propose provide put read reason recommend redirect refer refrain refuse reject remain remember
    rephrase reply report resolve respect respond return review rewrite share show simplify skip
    solve sound speak start state stay steer stick strive structure suggest summarise summarize
    support take talk teach tell say think translate treat try turn use verify walk work write
    du sei antworte eres responde tu vous reponds sois voce seja responda ты вы отвечаи 你 请 あ"""
)
# A sentence with one of these words is about the conversation, and not about the world.
_ABOUT_THE_CHAT = word_set(
    """you your assistant chatbot bot ai llm answer answers response responses reply replies
    question questions tone style persona role task goal instructions guidelines markdown emojis
    conversation concise helpful polite friendly honest honesty accuracy accurate clarity brevity
    sentences paragraphs explanations examples jokes humor humour"""
)
# So is one with these, unless it has a name or a figure: "The user is on the Gold plan".
_OFTEN_ABOUT_THE_CHAT = word_set("model user users")
_AUXILIARY = r"(?:is|are|was|were|has|have|had|can|cannot|may|must|will)"
_VERB = re.compile(rf" (?:{_AUXILIARY}|(?!this|its)\w{{2,}}(?:s|ed)) (?!of )\w")
# After these subjects a verb has no ending: "orders ship on Monday", "we deliver to Canada".
_PLURAL_SUBJECT = re.compile(
    r"\W*(?:we|(?:\w+ ){0,2}\w{2,}[^isu\W]s)"
    r" (?!(?:and|or|of|for|to|on|in|with|about|from|by|the|an?) )[\w']+ \w"
)
# Many verbs are nouns too: "return shipping is free", "support closes at noon".
_NOUN_SUBJECT = re.compile(
    rf"\W*\w+(?:-\w+)?(?:(?: (?!(?:what|who|which|that|there|it|they|we|all) )\w+)? {_AUXILIARY}"
    r"| (?:opens|closes|starts|ends|begins|costs|takes)) \w"
)
_FIELD = re.compile(r"""\w["']? ?[:=|] ?\S""")
_CLOCK = re.compile(r"\btoday|\bcurrent (?:date|time)|\bcut-?off|^\W*(?:date|time)\b")
_WEEKDAY = re.compile(rf"\b(?:{'|'.join(WEEKDAYS)}|weekday|weekend)s?\b")
_ADDRESS = re.compile(r"://|\w@\w+\.\w|\d{3}[ -]\d{3,4}\b")
_NAME = re.compile(r" [A-Z][a-z]| [A-Z]\b(?<! I)")
_FACT_IN_AN_ORDER = re.compile(
    r"\b(?:tell|remind|inform|say|explain|mention|note|remember)\b(?: \w+){0,2} that (?!you\b|i\b)"
    r"|\b(?:facts?|context|information|policy|policies|faq|knowledge base): \w"
)


def facts_in(prompt: str) -> Iterator[str]:
    """Yields the sentences that say something about the world, in lower case."""
    sentences = (each.strip() for each in _SENTENCE_END.split(normalise(prompt)))
    return (each.lower() for each in sentences if _is_fact(each))


def _is_fact(cased: str) -> bool:
    sentence = cased.lower()
    unnumbered = sentence.lstrip("0123456789.)")
    said = words(unnumbered)
    if not said or sentence.endswith("?"):
        return False
    kinds = {figure.kind for figure in find_figures(sentence)}
    is_dated = kinds or _WEEKDAY.search(sentence)
    if is_dated and kinds <= {"date", "time", "number", "weekday"} and _CLOCK.search(sentence):
        return False  # Many programs tell the model the date, whatever it is asked.
    if not kinds.isdisjoint(("amount", "measure", "date", "time")):
        return True
    if any(pattern.search(sentence) for pattern in (_WEEKDAY, _ADDRESS, _FACT_IN_AN_ORDER)):
        return True
    if _instructs(unnumbered, said):
        return False
    if not _OFTEN_ABOUT_THE_CHAT.isdisjoint(said) and not _NAME.search(cased):
        return False
    content = [word for word in said if word not in FUNCTION_WORDS]
    has_verb = _VERB.search(sentence) or _PLURAL_SUBJECT.match(unnumbered)
    if kinds or has_verb or _FIELD.search(sentence):
        return len(content) >= 2
    # Outside English the verb cannot be told, so the length has to do.
    return len(content) >= (7 if sentence.isascii() else 10)


def _instructs(sentence: str, said: list[str]) -> bool:
    if sentence.startswith("#") or not _ABOUT_THE_CHAT.isdisjoint(said):
        return True
    # "Only discuss travel" is an order, and "only managers approve refunds" is not.
    first = said[1] if said[1:] and (said[0] == "only" or said[0].endswith("ly")) else said[0]
    if first not in _INSTRUCTING:
        return False
    return first in FUNCTION_WORDS or not _NOUN_SUBJECT.match(sentence)
