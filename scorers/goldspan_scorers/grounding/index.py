"""The evidence, reduced in one pass to what bears on an answer's words."""

import heapq
from collections.abc import Sequence

from goldspan_scorers.grounding.evidence import Evidence
from goldspan_scorers.grounding.features import NOVEL, ONLY_ASKED, SPREAD, VERBATIM, own_traits
from goldspan_scorers.grounding.flags import compounds
from goldspan_scorers.grounding.lexicon import FUNCTION_WORDS
from goldspan_scorers.grounding.text import stem, words_of_each

_MOST_PASSAGES = 200


class Index:
    """Each stem of the answer is one bit, so a passage is the mask of those that it has."""

    def __init__(self, evidence: Evidence, asked: set[str], said: Sequence[str]) -> None:
        self.passages = words_of_each(evidence.passages)
        self.vocabulary = vocabulary = compounds(evidence.fields).union(*self.passages)
        stems = {word: stem(word) for word in set(said) - FUNCTION_WORDS}
        self.bits = bits = {root: 1 << n for n, root in enumerate(set(stems.values()))}
        starts = {root[:3] for root in bits}

        def forms(words: set[str]) -> dict[str, int]:
            """Those that are forms of the answer's words, each with the bit of its stem."""
            return {w: bit for w in words if w[:3] in starts and (bit := bits.get(stem(w)))}

        held = forms(vocabulary)
        self.found = found = sum(set(held.values()))
        asked_for = sum(set(forms(asked - vocabulary).values()))
        spread = self._scan(held)
        # For each content word: its bit, and the traits that it has wherever the answer says it.
        self.known: dict[str, tuple[int, int]] = {}
        for word, root in stems.items():
            bit, traits = bits[root], own_traits(word)
            if not bit & found:
                traits |= ONLY_ASKED if bit & asked_for else NOVEL
            elif bit & spread:
                traits |= SPREAD
            if word in vocabulary:
                traits |= VERBATIM
            self.known[word] = bit, traits

    def _scan(self, held: dict[str, int]) -> int:
        """Keeps the masks and pairs, and returns the stems that are in three passages or more."""
        self.pairs: set[tuple[str, str]] = set()  # Neighbours, where one is a word of the answer.
        self._places: dict[int, int] = {}
        once = twice = spread = 0
        previous, follows = "", False
        for at, passage in enumerate(self.passages):
            mask = 0
            for word in passage:
                if word in held:
                    mask |= held[word]
                    self.pairs.add((previous, word))
                    follows = True
                elif follows:
                    self.pairs.add((previous, word))
                    follows = False
                previous = word
            self._places[mask] = at
            if mask:
                spread |= twice & mask
                twice |= once & mask
                once |= mask
        self._masks = list(self._places)
        if len(self._masks) > _MOST_PASSAGES:
            self._masks = heapq.nlargest(_MOST_PASSAGES, self._masks, key=int.bit_count)
        return spread

    def nearest(self, wanted: int) -> tuple[int | None, int]:
        """The passage with most of these stems, and those that it and the next best one hold."""
        sharing = [mask for mask in self._masks if mask & wanted]
        if not sharing:
            return None, 0
        best = _most(sharing, wanted)
        rest = wanted & ~best & self.found
        second = _most(sharing, rest) & rest if rest.bit_count() > 1 else 0
        return self._places[best], best | (second if second.bit_count() > 1 else 0)


def _most(masks: list[int], wanted: int) -> int:
    """The first of the masks with most of the wanted bits."""
    best = most = 0
    for mask in masks:
        if (count := (mask & wanted).bit_count()) > most:
            best, most = mask, count
    return best
