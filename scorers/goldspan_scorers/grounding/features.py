"""Compares an answer with its evidence, word by word."""

import heapq
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from goldspan_scorers.grounding.claims import Claim, find_claims
from goldspan_scorers.grounding.conflicts import misplaced, wrong_fields, wrong_states
from goldspan_scorers.grounding.evidence import Evidence, earlier_requests, sources_of
from goldspan_scorers.grounding.facts import Facts
from goldspan_scorers.grounding.figures import NUMBER_WORDS, WEEKDAYS, Figure
from goldspan_scorers.grounding.flags import compounds, find_flags, misreported
from goldspan_scorers.grounding.hours import read_weeks, wrong_hours
from goldspan_scorers.grounding.language import is_foreign
from goldspan_scorers.grounding.lexicon import COURTESY, FUNCTION_WORDS, NEGATIONS, REPORTING
from goldspan_scorers.grounding.text import normalise, stem, word_set, words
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
    _NOVEL, _VERBATIM, _ONLY_ASKED, _NEARBY, _FOLLOWS, _PRECEDES, _NAME, _FIGURE, _WRONG_FIGURE,
    _REPORTING, _FALSE_FIELD, _TRUE_FIELD, _NULL_FIELD, _SPREAD, _STRAY_NAME, _INEXACT,
    _AFTER_ARTICLE, _LISTED, _REPEATED,
) = (1 << place for place in range(len(WORD_TRAITS)))  # fmt: skip
# And one for each shape that it may have, which hints at its part of speech.
SHAPES = {
    "long": re.compile(r".{8,}"),
    "short": re.compile(r".{1,4}"),
    "adjective": re.compile(r".+(?:ive|ful|ous|[ae]nt|[ai]ble|al|ic|less)"),
    "abstract": re.compile(r".+(?:ions?|ity|ities|ments?|ness|nces?)"),
    "plural": re.compile(r".+s"),
    "gerund": re.compile(r".+ing"),
    "adverb": re.compile(r".+ly"),
    "past": re.compile(r".+ed"),
    "small_number": re.compile(r"\d\d?"),
    "spelled_number": re.compile("|".join(NUMBER_WORDS)),
    "weekday": re.compile("|".join(WEEKDAYS)),
}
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

LONGEST_ANSWER = 100_000
_MOST_PASSAGES = 200
_FEW_RECORDS, _FEW_SENTENCES = 20, 5
_MOST_CONTRASTED = 40
_ADDRESSING = frozenset({"you", "your", "yours", "please", "our"})
_ADVISING = frozenset({"if", "may", "might", "could", "would", "please", "let", "consider"})
# Words that join facts in ways that finding each fact does not vouch for.
_GENERALISING = word_set("both all each every only throughout total always never entire no none")
_ORDERING = word_set("before after later until then first last earlier followed during by")
_ARGUING = word_set("because due thus therefore so despite although however but")
_AFTER = dict.fromkeys(word_set("a an the its their his her"), _AFTER_ARTICLE)
_AFTER |= {"and": _LISTED, "or": _LISTED}
_MISREPORTED = {"false": _FALSE_FIELD, "true": _TRUE_FIELD, "null": _NULL_FIELD}
# Capitals that name nothing new: a label before its value, or the long form of a code.
_GLOSS = re.compile(r"^[^:]{1,40}:|(?:[\w'.]+ ){1,4}\([a-z]{2,4}\)")
_WINDOW = np.full(7, 1 / 7)
_BITS = 1 << np.arange(len(WORD_TRAITS) + len(SHAPES))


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


def _matrix(traits: list[int], of_claims: Floats, novel_share: float) -> Floats:
    """A row of WORD_FEATURES for each word."""
    count, width = len(traits), len(_BITS)
    matrix = np.zeros((count, len(WORD_FEATURES)))
    if count:
        matrix[:, :width] = np.array(traits)[:, None] & _BITS > 0
        novel = matrix[:, 0] > matrix[:, WORD_TRAITS.index("reporting")]
        matrix[1:, width], matrix[:-1, width + 1] = matrix[:-1, 0], matrix[1:, 0]
        matrix[:, width + 2] = np.convolve(novel, _WINDOW)[3:-3]
        matrix[:, width + 3] = np.convolve(matrix[:, WORD_TRAITS.index("follows")], _WINDOW)[3:-3]
        matrix[:, width + 4 : -2] = of_claims
        matrix[:, -2] = 2 * novel_share
        matrix[:, -1] = np.arange(count) / (count + 1)
    return matrix


class _Index:
    """The evidence, reduced in one pass to what bears on the answer's words."""

    def __init__(self, evidence: Evidence, asked: str, claims: Sequence[Claim]) -> None:
        self.evidence, self.claims = evidence, claims
        self.said = [[word.lower() for word in claim.words] for claim in claims]
        self.text = "\n".join(evidence.passages).lower()
        passages = [words(passage.lower()) for passage in evidence.passages]
        self.vocabulary = compounds(evidence.fields).union(*passages)
        all_said = list(chain.from_iterable(self.said))
        self.foreign = is_foreign(all_said, self.vocabulary, evidence.has_records)
        # An answer that speaks to the user has words that no source would.
        self.addressed = not _ADDRESSING.isdisjoint(words(" ".join(c.text for c in claims)))
        self.stems = {word: stem(word) for word in set().union(*self.said) - FUNCTION_WORDS}
        self.bits = {root: 1 << n for n, root in enumerate(sorted(set(self.stems.values())))}

        forms = self._forms(self.vocabulary)
        self.found = sum(set(forms.values()))
        asked_words = set(words(asked))
        self.asked = self._mask(asked_words)
        flags = find_flags(evidence.fields)
        self.flags = {root: flags[root] for root in flags.keys() & self.bits.keys()}
        self.weeks = read_weeks(evidence.passages) if "day: " in self.text else []
        self.seen = 0  # The stems that the claims so far have used.
        self.facts = Facts(f"{self.text}\n{asked}", self.vocabulary | asked_words, evidence.lengths)

        pairs = set(chain.from_iterable(map(pairwise, self.said)))
        self.pairs = pairs.intersection(pairwise(chain.from_iterable(passages)))
        self.passages = passages
        masks = [sum({forms[word] for word in passage if word in forms}) for passage in passages]
        once = twice = self.spread = 0
        for mask in masks:
            self.spread |= twice & mask
            twice |= once & mask
            once |= mask
        self.masks = {mask: at for at, mask in enumerate(masks)}
        if len(self.masks) > _MOST_PASSAGES:
            kept = heapq.nlargest(_MOST_PASSAGES, self.masks, key=int.bit_count)
            self.masks = {mask: self.masks[mask] for mask in kept}
        self.known = {word: self._in_evidence(word) for word in self.stems}

    def _in_evidence(self, word: str) -> tuple[int, int]:
        """The bit of a word's stem, and the traits that it has wherever the answer says it."""
        bit, row = self.bits[self.stems[word]], _own_traits(word)
        if not bit & self.found:
            row |= _ONLY_ASKED if bit & self.asked else _NOVEL
        if word in self.vocabulary:
            row |= _VERBATIM
        if bit & self.spread:
            row |= _SPREAD
        return bit, row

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
        findings: list[Finding] = []
        shared, counts = [], []
        novel = 0
        missing = self.facts.unsupported(self.claims)
        for claim, said, wrong in zip(self.claims, self.said, missing, strict=True):
            if self.evidence.has_records and len(findings) < _MOST_CONTRASTED:
                wrong += [
                    *wrong_states(claim, self.text),
                    *wrong_fields(claim, self.text),
                    *misplaced(claim, self.evidence.passages),
                ]
                if self.weeks:
                    wrong += wrong_hours(claim, self.weeks, self.text)
            nearest, nearby = self._nearest(said)
            right = {w for f in claim.figures for w in words(claim.text[f.start : f.end])}
            positions, rows = self._word_traits(claim, said, right, wrong, nearby)
            passage = self.evidence.passages[nearest] if nearest is not None else ""
            span = slice(len(traits), len(traits) + len(rows))
            findings.append(Finding(claim, passage, wrong, span, positions))
            traits += rows
            counts.append(len(rows))
            shared.append(self._claim_traits(said, rows, nearest))
            if not self.foreign and said not in (["yes"], ["no"]):
                novel += len([w for w in said if w not in self.vocabulary and w not in right])

        share = novel / (sum(map(len, self.said)) + 1)
        return Comparison(
            findings, _matrix(traits, np.repeat(shared, counts, axis=0), share), share
        )

    def _nearest(self, said: list[str]) -> tuple[int | None, int]:
        """The passage with most of these words, and what it and the next best one hold of them."""
        wanted = sum({self.known[word][0] for word in said if word in self.known})
        shared = [(mask & wanted).bit_count() for mask in self.masks]
        if not any(shared):
            return None, 0
        best = list(self.masks)[shared.index(max(shared))]
        rest = wanted & ~best & self.found
        is_split = rest.bit_count() > 1
        second = max([mask & rest for mask in self.masks], key=int.bit_count) if is_split else 0
        return self.masks[best], best | (second if second.bit_count() > 1 else 0)

    def _word_traits(
        self, claim: Claim, said: list[str], figures: set[str], wrong: list[Figure], nearby: int
    ) -> tuple[list[int], list[int]]:
        """The positions of the content words, and the bits of WORD_TRAITS for each."""
        unbacked = {word for f in wrong for word in words(claim.text[f.start : f.end])}
        paired = [False, *map(self.pairs.__contains__, pairwise(said)), False]
        glossed = "(" in claim.text or ":" in claim.text
        glosses = words(" ".join(_GLOSS.findall(claim.text[:1000]))) if glossed else []
        is_brief = len(self.passages) <= (
            _FEW_RECORDS if self.evidence.has_records else _FEW_SENTENCES
        )
        positions, rows = [], []
        known, seen = self.known, self.seen
        flagged = dict(misreported(said, self.flags)) if self.flags else {}
        for at, word in enumerate(said):
            if word not in known or (self.foreign and word not in figures):
                continue
            bit, row = known[word]
            if word in figures or word.isdigit():
                row = row & ~(_NOVEL | _ONLY_ASKED) | _FIGURE | _INEXACT * (not row & _VERBATIM)
                row |= _NOVEL if word in unbacked else _VERBATIM | _NEARBY * (not bit & self.found)
            elif at and claim.words[at][0].isupper():
                is_stray = is_brief and row & (_NOVEL | _REPORTING) == _NOVEL
                row |= _NAME | _STRAY_NAME * (is_stray and word not in glosses)
            if bit & nearby:
                row |= _NEARBY
            if paired[at]:
                row |= _FOLLOWS
            if paired[at + 1]:
                row |= _PRECEDES
            if word in unbacked:
                row |= _WRONG_FIGURE
            if word in glosses:
                row |= _REPORTING
            if at in flagged:
                row |= _MISREPORTED[flagged[at]]
            row |= _AFTER.get(said[at - 1], 0) if at else 0
            if bit & seen:
                row |= _REPEATED
            seen |= bit
            positions.append(at)
            rows.append(row)
        self.seen = seen
        return positions, rows

    def _claim_traits(self, said: list[str], rows: list[int], nearest: int | None) -> list[float]:
        size = len(rows) + 1
        negated = not NEGATIONS.isdisjoint(said)
        opposed = nearest is not None and negated == NEGATIONS.isdisjoint(self.passages[nearest])
        novel = near = following = anchored = scattered = 0
        for row in rows:
            if row & _NEARBY:
                near += 1
            elif not row & _NOVEL:
                scattered += 1
            if row & _NOVEL and not row & _REPORTING:
                novel += 1
            if row & _FOLLOWS:
                following += 1
            if row & _FIGURE and not row & _WRONG_FIGURE:
                anchored += 1
        return [
            novel / size,
            near / size,
            following / size,
            math.log(size) / 3,
            negated,
            opposed,
            self.evidence.has_records,
            self.addressed,
            anchored / size,
            not _ADVISING.isdisjoint(said),
            not _GENERALISING.isdisjoint(said),
            not _ORDERING.isdisjoint(said),
            not _ARGUING.isdisjoint(said),
            2 * scattered / size,
        ]


@lru_cache(maxsize=50_000)
def _own_traits(word: str) -> int:
    """Those that a word has in any text."""
    shapes = enumerate(SHAPES.values(), start=len(WORD_TRAITS))
    row = sum(1 << place for place, shape in shapes if shape.fullmatch(word))
    return row | _REPORTING * (stem(word) in REPORTING or word in COURTESY)
