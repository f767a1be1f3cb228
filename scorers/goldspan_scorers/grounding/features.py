"""Compares an answer with its evidence, word by word."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from goldspan_scorers.grounding.claims import Claim, find_claims
from goldspan_scorers.grounding.evidence import Evidence, earlier_requests, sources_of
from goldspan_scorers.grounding.facts import Facts
from goldspan_scorers.grounding.figures import Figure
from goldspan_scorers.grounding.language import is_foreign
from goldspan_scorers.grounding.lexicon import COURTESY, FUNCTION_WORDS, NEGATIONS, REPORTING
from goldspan_scorers.grounding.text import normalise, stem, words
from goldspan_scorers.score import Score
from goldspan_traces import Run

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
    "denied",  # It names a field that is false,
    "unknown",  # or null.
    "long",
)
CLAIM_TRAITS = ("novelty", "cover", "pairs", "length", "negated", "negation_differs", "records")
WORD_FEATURES = (*WORD_TRAITS, "novel_before", "novel_after", *CLAIM_TRAITS)

LONGEST_ANSWER = 100_000
_MOST_PASSAGES = 200
_BITS = 1 << np.arange(len(WORD_TRAITS))


@dataclass(frozen=True, slots=True)
class Finding:
    """How one claim stands to the evidence."""

    claim: Claim
    passage: str  # The nearest one.
    wrong: list[Figure]
    rows: slice  # Its words in `Comparison.words`.
    positions: list[int]  # Where those are in `claim.words`.


@dataclass(frozen=True, slots=True)
class Comparison:
    findings: list[Finding]
    words: Floats  # A row of WORD_FEATURES for each word that carries content.
    novel_share: float  # Of all the words of the claims, function words included.
    has_records: bool


def compare(run: Run) -> Comparison | Score:
    """The comparison, or a skipped score where there is nothing to compare."""
    if not run.output or run.output.isspace():
        return Score.skipped("no answer was captured", cause="no_content")
    if len(run.output) > LONGEST_ANSWER:
        return Score.skipped(f"the answer is over {LONGEST_ANSWER:,} characters", cause="too_long")
    if not (sources := sources_of(run)):
        reason = "the run has no documents, tool results or system prompt"
        return Score.skipped(reason, cause="no_evidence")
    if not (claims := find_claims(run.output)):
        return Score.skipped("the answer makes no claim", cause="no_claim")
    asked = normalise("\n".join([*earlier_requests(run), run.input or ""])).lower()
    return _Index(Evidence.read(sources), asked, claims).compare()


class _Index:
    """The evidence, reduced in one pass to what bears on the answer's words."""

    def __init__(self, evidence: Evidence, asked: str, claims: Sequence[Claim]) -> None:
        self.evidence, self.claims = evidence, claims
        self.said = [[word.lower() for word in claim.words] for claim in claims]
        text = "\n".join(evidence.passages).lower()
        passages = [words(passage.lower()) for passage in evidence.passages]
        self.vocabulary = set(chain.from_iterable(passages))
        self.foreign = is_foreign(list(chain.from_iterable(self.said)), self.vocabulary)
        self.stems = {word: stem(word) for word in set().union(*self.said) - FUNCTION_WORDS}
        self.bits = {root: 1 << n for n, root in enumerate(sorted(set(self.stems.values())))}

        forms = self._forms(self.vocabulary)
        self.found = sum(set(forms.values()))
        asked_words = set(words(asked))
        self.asked = self._mask(asked_words)
        self.denied = self._mask(set(words(" ".join(set(evidence.denied)).lower())))
        self.unknown = self._mask(set(words(" ".join(set(evidence.unknown)).lower())))
        self.known = self.vocabulary | asked_words
        self.facts = Facts(f"{text}\n{asked}", self.known, evidence.lengths)

        pairs = set(chain.from_iterable(map(pairwise, self.said)))
        self.pairs = pairs.intersection(pairwise(chain.from_iterable(passages)))
        self.passages = passages
        masks = [sum(set(filter(None, map(forms.get, passage)))) for passage in passages]
        self.masks = {mask: at for at, mask in enumerate(masks)}
        if len(self.masks) > _MOST_PASSAGES:
            kept = heapq.nlargest(_MOST_PASSAGES, self.masks, key=int.bit_count)
            self.masks = {mask: self.masks[mask] for mask in kept}

    def _forms(self, vocabulary: set[str]) -> dict[str, int]:
        """The words that are forms of the answer's, each with the bit of its stem."""
        starts = {root[:3] for root in self.bits}
        likely = [word for word in vocabulary if word[:3] in starts]
        return {word: bit for word in likely if (bit := self.bits.get(stem(word)))}

    def _mask(self, vocabulary: set[str]) -> int:
        return sum(set(self._forms(vocabulary).values())) if vocabulary else 0

    def compare(self) -> Comparison | Score:
        if self.foreign and not any(claim.figures for claim in self.claims):
            reason = "the answer is not in the language of its evidence, and has no figures"
            return Score.skipped(reason, cause="other_language")
        traits: list[int] = []
        findings, shared, counts = [], [], []
        novel = 0
        missing = self.facts.unsupported(self.claims)
        for claim, said, wrong in zip(self.claims, self.said, missing, strict=True):
            nearest, nearby = self._nearest(said)
            right = {w for f in claim.figures for w in words(claim.text[f.start : f.end])}
            positions, rows = self._word_traits(claim, said, right, wrong, nearby)
            passage = self.evidence.passages[nearest] if nearest is not None else ""
            span = slice(len(traits), len(traits) + len(rows))
            findings.append(Finding(claim, passage, wrong, span, positions))
            traits += rows
            counts.append(len(rows))
            shared.append(self._claim_traits(said, rows, nearest))
            if not self.foreign:
                novel += sum(word not in self.known and word not in right for word in said)

        own = (np.array(traits, dtype=np.int64)[:, None] & _BITS) > 0
        matrix = np.zeros((len(traits), len(WORD_FEATURES)))
        width = len(WORD_TRAITS)
        matrix[:, :width] = own
        matrix[1:, width], matrix[:-1, width + 1] = own[:-1, 0], own[1:, 0]
        matrix[:, width + 2 :] = np.repeat(shared, counts, axis=0)
        share = novel / (sum(map(len, self.said)) + 1)
        return Comparison(findings, matrix, share, self.evidence.has_records)

    def _nearest(self, said: list[str]) -> tuple[int | None, int]:
        """The passage with most of these words, and what it and the next best one hold of them."""
        wanted = sum({self.bits[self.stems[word]] for word in said if word in self.stems})
        best = max(self.masks, key=lambda mask: (mask & wanted).bit_count(), default=0)
        if not best & wanted:
            return None, 0
        rest = wanted & ~best & self.found
        second = max(map(rest.__and__, self.masks), key=int.bit_count) if rest else 0
        return self.masks[best], best | (second if second.bit_count() > 1 else 0)

    def _word_traits(
        self, claim: Claim, said: list[str], figures: set[str], wrong: list[Figure], nearby: int
    ) -> tuple[list[int], list[int]]:
        """The positions of the content words, and the bits of WORD_TRAITS for each."""
        unbacked = {word for f in wrong for word in words(claim.text[f.start : f.end])}
        paired = [False, *map(self.pairs.__contains__, pairwise(said)), False]
        positions, rows = [], []
        for at, word in enumerate(said):
            if word not in self.stems or (self.foreign and word not in figures):
                continue
            root = self.stems[word]
            bit = self.bits[root]
            figure = word in figures or word.isdigit()
            found = word not in unbacked if figure else bool(bit & self.found)
            asked = not found and not figure and bool(bit & self.asked)
            positions.append(at)
            rows.append(
                (not found and not asked)
                | (word in self.vocabulary or (figure and found)) << 1
                | asked << 2
                | (bool(bit & nearby) or (figure and found and not bit & self.found)) << 3
                | paired[at] << 4
                | paired[at + 1] << 5
                | (at > 0 and not figure and claim.words[at][0].isupper()) << 6
                | figure << 7
                | (word in unbacked) << 8
                | (root in REPORTING or word in COURTESY) << 9
                | bool(bit & self.denied) << 10
                | bool(bit & self.unknown) << 11
                | (len(word) > 7) << 12
            )
        return positions, rows

    def _claim_traits(self, said: list[str], rows: list[int], nearest: int | None) -> list[float]:
        size = len(rows) + 1
        negated = not NEGATIONS.isdisjoint(said)
        opposed = nearest is not None and negated == NEGATIONS.isdisjoint(self.passages[nearest])
        return [
            sum([row & 0x201 == 1 for row in rows]) / size,  # Novel, and no reporting word.
            sum([row >> 3 & 1 for row in rows]) / size,
            sum([row >> 4 & 1 for row in rows]) / size,
            math.log(size) / 3,
            negated,
            opposed,
            self.evidence.has_records,
        ]
