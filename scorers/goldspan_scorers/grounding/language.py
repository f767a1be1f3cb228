"""Tells when an answer's words cannot be looked up in its evidence, for being translated."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from goldspan_scorers.grounding.lexicon import ENGLISH, OTHER_LANGUAGES

_ONE_SCRIPT = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK"}
_SHARED_WITH_OTHERS = frozenset(
    {"a", "am", "an", "in", "i", "no", "on", "me", "d", "s", "do", "is"}
)
_ONLY_ENGLISH = ENGLISH - _SHARED_WITH_OTHERS
_NOT_ENGLISH = frozenset[str]().union(*OTHER_LANGUAGES)
_FEW_WORDS = 5


def is_foreign(said: list[str], vocabulary: set[str], has_records: bool) -> bool:
    """Whether the answer's words are in another script or language than the evidence's."""
    if not said:
        return False
    script = "LATIN" if "".join(said).isascii() else _main_script(said)
    if script != "LATIN":
        # A name or an address in the answer's script does not make a record a text in it.
        return not _is_written_in(script, vocabulary, share=0.5)
    if not "".join(vocabulary).isascii() and not _is_written_in(script, vocabulary, share=0.2):
        return True
    spoken, written = _language(set(said)), _language(vocabulary)
    if spoken is written:
        return False
    # Records have no English grammar to outweigh a "de la" in a name, or the "com" of an address.
    if has_records and spoken is ENGLISH and len(written & vocabulary) < _FEW_WORDS:
        return False
    return len(spoken & vocabulary) < _FEW_WORDS


def _language(vocabulary: set[str]) -> frozenset[str]:
    """The function words of the likeliest language. English, where there is little to go by."""
    foreign = _NOT_ENGLISH & vocabulary
    if len(foreign) < 2:
        return ENGLISH
    other = max(OTHER_LANGUAGES, key=lambda language: len(language & foreign))
    return other if len(other & foreign) > max(1, len(_ONLY_ENGLISH & vocabulary)) else ENGLISH


def _main_script(said: list[str]) -> str:
    scripts = _scripts(said)
    scripts["LATIN"] //= 2  # Names and codes stay in Latin letters in any language.
    return scripts.most_common(1)[0][0]


def _is_written_in(script: str, vocabulary: Collection[str], share: float) -> bool:
    scripts = _scripts(vocabulary)
    return scripts[script] >= min(share * scripts.total(), 150)


def _scripts(words: Iterable[str]) -> Counter[str]:
    scripts: Counter[str] = Counter()
    for letter, count in Counter(word[0] for word in words).items():
        if letter.isalpha():
            name = unicodedata.name(letter, "").partition(" ")[0]
            scripts[_ONE_SCRIPT.get(name, name)] += count
    return scripts
