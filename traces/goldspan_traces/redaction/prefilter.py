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


@cache
def prefilter(*patterns: str) -> Callable[[str], bool]:
    """The patterns have no lookarounds or backreferences. The text has no lone surrogates."""
    either = "|".join(f"(?:{pattern})" for pattern in patterns)
    either = re.sub(r"\\.", lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), either)
    adapter: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=either)])
    return adapter.validator.isinstance_python
