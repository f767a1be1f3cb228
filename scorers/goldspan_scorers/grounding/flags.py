"""Fields that are true, false or null. An answer can get one wrong without a new word or figure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

from goldspan_scorers.grounding.lexicon import FUNCTION_WORDS, NEGATIONS
from goldspan_scorers.grounding.text import normalise, stem, word_set, words

State = Literal["true", "false", "null", "other"]
Field = tuple[str, State]  # Its key, and what its value is.

_SPELLED_STATES: dict[str, State] = {"yes": "true", "true": "true", "no": "false", "false": "false"}
_DENYING = NEGATIONS | word_set(
    "off lack lacks lacking disabled inactive unavailable ineligible excluded missing yet"
)
# "You can turn on autopay" and "only refundable fares" say nothing of this record's field.
_SUPPOSING = word_set("if unless whether once only can could would should")
_TURNING = word_set("but however while although though whereas")
_REACH = 3  # In words, from a negation to what it surely denies.
_LONGEST_KEY, _LONGEST_CLAIM = 80, 200


def field_of(key: str, value: Any) -> Field:
    state: State = "other"
    if value is None:
        state = "null"
    elif isinstance(value, bool):
        state = "true" if value else "false"
    elif isinstance(value, str) and len(value) < 6:
        state = _SPELLED_STATES.get(value.lower(), "other")
    return key[-_LONGEST_KEY:], state


def find_flags(fields: set[Field]) -> dict[str, State]:
    """The stems that name one field and no other, where it is true, false or null."""
    flags = {root: state for key, state in fields if state != "other" for root in _stems(key)}
    uses = Counter(root for key, _ in fields for root in _stems(key)) if flags else {}
    return {root: state for root, state in flags.items() if uses[root] == 1}


def misreported(said: list[str], flags: dict[str, State]) -> Iterator[tuple[int, State]]:
    """Where a claim affirms a false field, denies a true one, or speaks of a null one."""
    if len(said) > _LONGEST_CLAIM or not _SUPPOSING.isdisjoint(said) or said[:1] == ["to"]:
        return
    named = [(at, flags[root]) for at, root in enumerate(map(stem, said)) if root in flags]
    turns = [at for at, word in enumerate(said) if word in _TURNING] if named else []
    for at, state in named:
        start = max((turn for turn in turns if turn < at), default=0)
        end = min((turn for turn in turns if turn > at), default=len(said))
        # A distant "not" may be about this field or another, so it counts against neither kind.
        if state == "true":
            is_wrong = not _DENYING.isdisjoint(said[max(start, at - _REACH) : at])
        else:
            is_wrong = state == "null" or _DENYING.isdisjoint(said[start:end])
        if is_wrong:
            yield at, state


def compounds(fields: Iterable[Field]) -> set[str]:
    """Neighbouring words of a key as one word: "autopay" for `auto_pay`."""
    return {word for key, _ in fields for word in _joined(key)}


@lru_cache(maxsize=10_000)
def _joined(key: str) -> tuple[str, ...]:
    return tuple(a + b for a, b in pairwise(_words(key)) if (a + b).isalpha())


@lru_cache(maxsize=10_000)
def _stems(key: str) -> frozenset[str]:
    return frozenset(map(stem, {*_words(key), *_joined(key)} - FUNCTION_WORDS))


def _words(key: str) -> list[str]:
    return words(normalise(key).lower())
