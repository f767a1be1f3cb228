"""Chooses examples of a failure mode that differ from each other."""

from collections.abc import Mapping

from goldspan_text.tokens import words

Features = tuple[frozenset[object], ...]


def features_of(text: str | None, request: str | None, *facts: object) -> Features:
    """What tells runs apart: the failure's words, the request's, and facts such as the user."""
    said = (frozenset[object](words(each or "")) for each in (text, request))
    return (*said, frozenset(enumerate(facts)))


def varied(candidates: Mapping[str, Features], count: int) -> list[str]:
    """The first candidate, and then each time the one that is furthest from all those chosen."""
    nearest = dict.fromkeys(candidates, float("inf"))
    chosen: list[str] = []
    while nearest and len(chosen) < count:
        chosen.append(latest := max(nearest, key=nearest.__getitem__))
        del nearest[latest]
        for key in nearest:
            nearest[key] = min(nearest[key], _distance(candidates[key], candidates[latest]))
    return chosen


def _distance(one: Features, other: Features) -> float:
    return sum(len(a ^ b) / len(a | b) for a, b in zip(one, other, strict=True) if a or b)
