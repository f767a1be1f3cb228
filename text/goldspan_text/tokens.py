"""The words of a user's message, with its ids, amounts and addresses masked."""

import re
import unicodedata

_MAX_CHARACTERS = 2000  # The request is usually at the start or the end of a long message.
NUMBER = "0"  # Stands for any id, amount or date.

# Vowel signs of the scripts of South and South-East Asia are no letters to `\w`.
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0eff]+")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]+|https?://\S+")
_DIGIT = re.compile(r"\d")
_ID = re.compile(
    r"(?<![a-z\d_])(?:[a-z]{1,4}-(?=\d))?(?=[a-z_]*\d)[a-z\d_]+(?:[-.,:/](?=[a-z]*\d)[a-z\d]+)*|\d+"
)
_TERM_WITH_DIGIT = re.compile(r"\d(?!st|nd|rd|th|am|pm)[a-z]{2}|[a-z]{2}\d|[a-z]\d[a-z]")
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f'’]")


def ends(text: str) -> str:
    """Returns the text, without its middle if it is long."""
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} {text[-half:]}"


def words(text: str) -> list[str]:
    """Lower-cased words without accents, with `NUMBER` for ids, amounts and addresses."""
    decomposed = unicodedata.normalize("NFKD", ends(text)).casefold()
    plain = unicodedata.normalize("NFC", _ACCENTS_AND_APOSTROPHES.sub("", decomposed))
    # Both patterns are slow to rule out, and most clauses have neither.
    if "@" in plain or "://" in plain:
        plain = _ADDRESS.sub(NUMBER, plain)
    if _DIGIT.search(plain):
        plain = _ID.sub(_mask, plain)
    return _WORD.findall(plain)


def _mask(match: re.Match[str]) -> str:
    token = match[0]
    if _TERM_WITH_DIGIT.fullmatch(token):  # 2fa, mp3, b2b
        return token
    # A short one keeps its letters, for w2 and 401k.
    shape = re.sub(r"\d+", NUMBER, token) if len(token) <= 4 and token.isalnum() else NUMBER
    return f" {shape} "
