"""Tells in one pass over a text whether any of many patterns occurs in it.

Python's `re` tries each alternative at each position. Pydantic's string validator has Rust's regex
engine, which is a DFA. It keeps the GIL, so thousands of short searches do not each have to wait
for a busy thread.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated

from pydantic import Field, TypeAdapter

# Rust's own classes cover all of Unicode, which makes a DFA huge.
_ASCII_CLASSES = {r"\d": "[0-9]", r"\w": "[[:word:]]", r"\s": "[[:space:]]"}
_LOOKAROUND = re.compile(r"\(\?<?[=!](?:[^()]|\([^()]*\))*\)")


@cache
def prefilter(*patterns: str) -> Callable[[str], bool]:
    """The patterns have no lookarounds or backreferences. The text has no lone surrogates."""
    either = "|".join(f"(?:{pattern})" for pattern in patterns)
    either = re.sub(r"\\.", lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), either)
    adapter: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=either)])
    return adapter.validator.isinstance_python


def quick_search(pattern: re.Pattern[str]) -> Callable[[str], re.Match[str] | None]:
    """The pattern's `search`, for a long pattern that seldom matches.

    The prefilter gets the pattern without its lookarounds, which can only make it match more, and
    plain ASCII alone, in which the two engines agree on what a class holds.
    """
    flags = "i" * bool(pattern.flags & re.IGNORECASE) + "x" * bool(pattern.flags & re.VERBOSE)
    widened = f"(?{flags}:{_LOOKAROUND.sub('', pattern.pattern)})"

    def search(text: str) -> re.Match[str] | None:
        is_ruled_out = text.isascii() and text.isprintable() and not prefilter(widened)(text)
        return None if is_ruled_out else pattern.search(text)

    return search
