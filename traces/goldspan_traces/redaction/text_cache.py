"""Remembers what became of recent texts, since each model call repeats those of the last one."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Context = TypeVar("_Context", bound=Hashable)

_MAX_CHARACTERS = 32 * 2**20
_ENTRY_CHARACTERS = 400  # About what an entry takes without its text.


class TextCache(Generic[_Context]):
    """Calls a function from a text and its context to a new text and the context after it.

    A text is known by its length and its salted hash, so no secret is kept, nor any text that
    stays as it is. When the cache is full it starts anew. Threads may share it.
    """

    def __init__(self, function: Callable[[str, _Context], tuple[str, _Context]]) -> None:
        self._function = function
        self._results: dict[tuple[int, int, _Context], tuple[str | None, _Context]] = {}
        self._characters = 0

    def __call__(self, text: str, context: _Context) -> tuple[str, _Context]:
        key = hash(text), len(text), context
        if known := self._results.get(key):
            return known[0] or text, known[1]
        result, after = self._function(text, context)
        changed = None if result == text else result
        self._characters += _ENTRY_CHARACTERS + len(changed or "")
        if self._characters > _MAX_CHARACTERS:
            self._results, self._characters = {}, 0
        self._results[key] = changed, after
        return result, after
