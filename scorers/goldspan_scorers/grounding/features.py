"""What the model is told about each word of an answer, and about the claim that it is in."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from goldspan_scorers.grounding import lexicon
from goldspan_scorers.grounding.figures import NUMBER_WORDS, WEEKDAYS
from goldspan_scorers.grounding.text import stem, word_set

Floats = NDArray[np.float64]

# One bit for each thing that can be true of a word.
WORD_TRAITS = (
    "novel",  # Neither the evidence nor the user has it in any form.
    "verbatim",
    "only_asked",  # The user said it, and no source does.
    "nearby",  # It is in the passages nearest to its sentence.
    "follows",  # The evidence has it after the same word,
    "precedes",  # or before the same word.
    "name",
    "figure",
    "wrong_figure",
    "reporting",
    "false_field",  # It affirms a field that is false,
    "true_field",  # denies one that is true,
    "null_field",  # or names one that is null.
    "spread",  # It is in three passages or more.
    "stray_name",  # A new name, where the evidence is brief.
    "inexact",  # A figure that the evidence has in another form, or only implies.
    "after_article",
    "listed",  # It follows "and" or "or".
    "repeated",  # The answer has said it before.
)
(
    NOVEL, VERBATIM, ONLY_ASKED, NEARBY, FOLLOWS, PRECEDES, NAME, FIGURE, WRONG_FIGURE, REPORTING,
    FALSE_FIELD, TRUE_FIELD, NULL_FIELD, SPREAD, STRAY_NAME, INEXACT, AFTER_ARTICLE, LISTED,
    REPEATED,
) = (1 << place for place in range(len(WORD_TRAITS)))  # fmt: skip
# And one for each shape that it may have, which hints at its part of speech.
_ENDINGS = {
    "adjective": ("ive", "ful", "ous", "ant", "ent", "able", "ible", "al", "ic", "less"),
    "abstract": ("ion", "ions", "ity", "ities", "ment", "ments", "ness", "nce", "nces"),
    "plural": ("s",),
    "gerund": ("ing",),
    "adverb": ("ly",),
    "past": ("ed",),
}
SHAPES = ("long", "short", *_ENDINGS, "small_number", "spelled_number", "weekday")
_SHAPE = {name: 1 << place for place, name in enumerate(SHAPES, start=len(WORD_TRAITS))}
CLAIM_TRAITS = (
    "novelty",
    "cover",
    "pairs",
    "length",
    "negated",
    "negation_differs",
    "records",
    "addressed",
    "anchored",
    "advising",
    "generalising",
    "ordering",
    "arguing",
    "scattered",
)
WORD_FEATURES = (
    *WORD_TRAITS,
    *SHAPES,
    "novel_before",
    "novel_after",
    "novel_around",
    "copied_around",
    *CLAIM_TRAITS,
    "novel_share",
    "position",
)

_ADVISING = word_set("if may might could would please let consider")
# Words that join facts in ways that finding each fact does not vouch for.
_GENERALISING = word_set("both all each every only throughout total always never entire no none")
_ORDERING = word_set("before after later until then first last earlier followed during by")
_ARGUING = word_set("because due thus therefore so despite although however but")
_WINDOW = np.full(7, 1 / 7)
_BITS = len(WORD_TRAITS) + len(SHAPES)
_FOLLOWS, _REPORTING = map(WORD_TRAITS.index, ("follows", "reporting"))


@lru_cache(maxsize=50_000)
def own_traits(word: str) -> int:
    """Those that a word has in any text."""
    traits = _SHAPE["long"] if len(word) >= 8 else _SHAPE["short"] if len(word) <= 4 else 0
    if word.isdecimal():
        return traits | _SHAPE["small_number"] if len(word) <= 2 else traits
    for name, endings in _ENDINGS.items():
        if word.endswith(endings, 1):
            traits |= _SHAPE[name]
    if word in NUMBER_WORDS:
        traits |= _SHAPE["spelled_number"]
    if word in WEEKDAYS:
        traits |= _SHAPE["weekday"]
    if stem(word) in lexicon.REPORTING or word in lexicon.COURTESY:
        traits |= REPORTING
    return traits


def claim_traits(
    said: list[str], traits: list[int], nearest: list[str] | None, records: bool, addressed: bool
) -> tuple[float, ...]:
    """The CLAIM_TRAITS, from its words, those of content as bits, and its nearest passage."""
    size, distinct = len(traits) + 1, set(said)
    negated = not distinct.isdisjoint(lexicon.NEGATIONS)
    novel = near = following = anchored = scattered = 0
    for word in traits:
        if word & NEARBY:
            near += 1
        elif not word & NOVEL:
            scattered += 1
        if word & NOVEL and not word & REPORTING:
            novel += 1
        if word & FOLLOWS:
            following += 1
        if word & FIGURE and not word & WRONG_FIGURE:
            anchored += 1
    return (
        novel / size,
        near / size,
        following / size,
        math.log(size) / 3,
        negated,
        nearest is not None and negated == lexicon.NEGATIONS.isdisjoint(nearest),
        records,
        addressed,
        anchored / size,
        not distinct.isdisjoint(_ADVISING),
        not distinct.isdisjoint(_GENERALISING),
        not distinct.isdisjoint(_ORDERING),
        not distinct.isdisjoint(_ARGUING),
        2 * scattered / size,
    )


def matrix(of_words: list[int], of_claims: list[float], sizes: list[int], share: float) -> Floats:
    """A row of WORD_FEATURES for each word. `sizes` gives the number of words in each claim."""
    count = len(of_words)
    rows = np.zeros((count, len(WORD_FEATURES)))
    if count:
        packed = np.array(of_words, "<u4").view(np.uint8).reshape(count, 4)
        rows[:, :_BITS] = np.unpackbits(packed, axis=1, count=_BITS, bitorder="little")
        novel = rows[:, 0]
        rows[1:, _BITS], rows[:-1, _BITS + 1] = novel[:-1], novel[1:]
        rows[:, _BITS + 2] = np.correlate(novel > rows[:, _REPORTING], _WINDOW, "full")[3:-3]
        rows[:, _BITS + 3] = np.correlate(rows[:, _FOLLOWS], _WINDOW, "full")[3:-3]
        claims = np.array(of_claims, float).reshape(len(sizes), len(CLAIM_TRAITS))
        rows[:, _BITS + 4 : -2] = claims.repeat(sizes, axis=0)
        rows[:, -2] = 2 * share
        rows[:, -1] = np.arange(count, dtype=float) / (count + 1)
    return rows
