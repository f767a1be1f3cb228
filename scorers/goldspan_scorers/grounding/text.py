"""Words, the same for an answer and its evidence, in any script."""

import re
import string
import unicodedata
from functools import lru_cache

_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f\u200b-\u200f\ufeff]")
_LOOKALIKES = {"‘": "'", "’": "'", "–": "-", "‑": "-", "‐": "-", "−": "-", "٫": ".", "٬": ","}
_TO_REPLACE = re.compile(rf"[^\x00-\x7f](?<=[{''.join(_LOOKALIKES)}\d])")
# Where a script has no spaces, each character is a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(f"[{UNSPACED}]|(?:[^\\W_{UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+")
_HAN_DIGITS = dict(zip("一二三四五六七八九", range(1, 10), strict=True))
_HAN_UNIT = re.compile("[天日月元]|个工作日|小时")
_HAN_NUMBER = re.compile(
    "(?<![百千万零])(?:[二三四五六七八九]?十[一二三四五六七八九]?|[一二三四五六七八九])"
    f"(?={_HAN_UNIT.pattern})"
)
_ENDING = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|ly|[esy])$")


def normalise(text: str) -> str:
    """Drops accents, and gives digits, quotes and dashes their ASCII form. Case is kept."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    if _HAN_UNIT.search(text):
        text = _HAN_NUMBER.sub(_from_han, text)
    return _TO_REPLACE.sub(lambda found: _LOOKALIKES.get(found[0]) or str(int(found[0])), text)


def _from_han(found: re.Match[str]) -> str:
    tens, ten, ones = found[0].rpartition("十")
    return str(10 * _HAN_DIGITS.get(tens, 1) * bool(ten) + _HAN_DIGITS.get(ones, 0))


def words(text: str) -> list[str]:
    """The words of normalised text."""
    if text.isascii():  # Bytes are translated several times faster than strings.
        return text.encode().translate(_PUNCTUATION).decode().split()
    return _WORD.findall(text)


def words_of_each(texts: list[str]) -> list[list[str]]:
    """The lower-case words of each text. Most often they can be translated all at once."""
    whole = "\0".join(texts)
    if whole.isascii():
        parts = whole.lower().encode().translate(_PUNCTUATION).decode().split("\0")
        if len(parts) == len(texts):
            return list(map(str.split, parts))
    return [words(text.lower()) for text in texts]


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """The start of a lower-case word, which its other forms share."""
    if not word.isalpha():
        return word
    if len(word) > 7:
        return word[:5]
    root = _ENDING.sub("", word)
    return (root[:-1] if len(root) > 3 and root[-1] == root[-2] else root)[:5]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
