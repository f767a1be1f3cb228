"""Searching runs by words and ids, whatever their letter case, accents and kind of quotes."""

import re
import unicodedata

from goldspan_collector.store.client import Row

_MAX_STORED_CHARS = 1_000_000
_SHORT_ID = re.compile("[0-9a-f]{8}[0-9a-f-]*")
_IGNORED = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]")
_SAME = str.maketrans(
    {"ı": "i"}
    | dict.fromkeys("‘’‚‛ʼ′", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—−", "-")
)


def fold(text: str) -> str:
    """One spelling for all that a reader takes as the same word."""
    if text.isascii():
        return text.lower()
    # An acute accent that stands for an apostrophe would decompose into a space.
    decomposed = unicodedata.normalize("NFKD", text.replace("´", "'")).casefold()
    return unicodedata.normalize("NFC", _IGNORED.sub("", decomposed).translate(_SAME))


def search_words(*texts: str | None, stored_chars: int) -> str | None:
    """The folded words that the stored start of these texts does not already have, each once."""
    words: dict[str, None] = {}
    for text in texts:
        if text and not (len(text) <= stored_chars and text.isascii()):
            plain = set(text[: stored_chars - 1].split())
            others = (w for w in dict.fromkeys(text.split()) if not (w.isascii() and w in plain))
            words.update(dict.fromkeys(fold(" ".join(others)).split()))
    return " ".join(words)[:_MAX_STORED_CHARS].encode(errors="replace").decode() or None


def conditions(text: str) -> tuple[list[str], Row]:
    """For each word, a condition on `run_texts`: its text has it, or it is one of the run's ids."""
    found: list[str] = []
    parameters: Row = {}
    for number, word in enumerate(text.split()):
        typed, folded = (f"{{{name}{number}:String}}" for name in ("word", "folded"))
        parameters |= {f"word{number}": word, f"folded{number}": fold(word).strip() or word}
        if word.isascii() and word.isdigit():  # The number 1042 is not a part of 10427.
            tests = [f"match(%s, '(^|[^0-9]){word}([^0-9]|$)')"]
        else:
            tests = [f"positionCaseInsensitive(%s, {folded}) > 0"]
        if not word.isascii():  # Runs that version 0.1 stored have no folded words.
            tests.append(f"positionCaseInsensitiveUTF8(%s, {typed}) > 0")
        columns = ("input", "output", "search_words")
        either = [test % f"ifNull({column}, '')" for test in tests for column in columns]
        either += [f"session_id = {typed}", f"user_id = {typed}"]
        if _SHORT_ID.fullmatch(word.lower()):
            either += [f"startsWith({column}, {folded})" for column in ("run_id", "trace_id")]
        found.append(f"({' OR '.join(either)})")
    return found, parameters
