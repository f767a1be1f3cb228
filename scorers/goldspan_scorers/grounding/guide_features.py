"""What a comparison tells the guides that the collector learns, as text that it can store."""

import numpy as np
import orjson

from goldspan_scorers.grounding.comparison import EvidenceComparison
from goldspan_scorers.grounding.features import SHAPES, WORD_FEATURES, WORD_TRAITS, Floats
from goldspan_scorers.grounding.model import ANSWER_FEATURES

_TRAITS = len(WORD_TRAITS) + len(SHAPES)
_NOVEL, _FOLLOWS, _PRECEDES = map(WORD_FEATURES.index, ("novel", "follows", "precedes"))
_MOST_WORDS, _STEM_LETTERS = 100, 5
NUMBERS = len(ANSWER_FEATURES) + 2 * _TRAITS + len(WORD_FEATURES)


def encode(comparison: EvidenceComparison, word_risks: Floats, answer_features: Floats) -> str:
    """The answer's features, the kinds of its new, reworded and risky words, and the new words."""
    rows = comparison.words
    novel = rows[:, _NOVEL]
    reworded = (1 - rows[:, _FOLLOWS]) * (1 - rows[:, _PRECEDES])
    of_novel, of_reworded, of_risky = np.array([novel, reworded, word_risks]) @ rows
    counts = np.log1p(np.concatenate([of_novel[:_TRAITS], of_reworded[:_TRAITS]]))
    numbers = np.concatenate([answer_features, counts, of_risky / (word_risks.sum() + 0.1)])
    said = [each.claim.said[at] for each in comparison.findings for at in each.positions]
    new_words = {said[at][:_STEM_LETTERS] for at in np.flatnonzero(novel)[:_MOST_WORDS].tolist()}
    hundredths = np.rint(100 * numbers).astype(np.int32)
    return orjson.dumps([hundredths, sorted(new_words)], option=orjson.OPT_SERIALIZE_NUMPY).decode()


def decode(features: str | None) -> tuple[Floats, list[str]]:
    """The numbers, which are NaN for a run that was not compared, and the new words."""
    hundredths, new_words = orjson.loads(features) if features else ([], [])
    if len(hundredths) != NUMBERS:
        return np.full(NUMBERS, np.nan), []
    return np.array(hundredths) / 100, new_words
