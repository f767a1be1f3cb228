"""Compares an answer with its evidence, claim by claim and word by word."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from goldspan_scorers.grounding import features
from goldspan_scorers.grounding.claims import Claim, find_claims
from goldspan_scorers.grounding.conflicts import misplaced, wrong_fields, wrong_states
from goldspan_scorers.grounding.evidence import Evidence
from goldspan_scorers.grounding.facts import Facts
from goldspan_scorers.grounding.figures import Figure
from goldspan_scorers.grounding.flags import find_flags, misreported
from goldspan_scorers.grounding.hours import read_weeks, wrong_hours
from goldspan_scorers.grounding.index import Index
from goldspan_scorers.grounding.language import is_foreign
from goldspan_scorers.grounding.sources import NO_EVIDENCE, earlier_requests, sources_of
from goldspan_scorers.grounding.text import normalise, word_set, words
from goldspan_scorers.score import Score
from goldspan_traces import Run

LONGEST_ANSWER = 100_000
_FEW_RECORDS, _FEW_SENTENCES = 20, 5
_MOST_CONTRASTED = 40
_ADDRESSING = word_set("you your yours please our")
_AFTER = dict.fromkeys(word_set("a an the its their his her"), features.AFTER_ARTICLE)
_AFTER |= {"and": features.LISTED, "or": features.LISTED}
_MISREPORTED = {
    "false": features.FALSE_FIELD,
    "true": features.TRUE_FIELD,
    "null": features.NULL_FIELD,
}
# Capitals that name nothing new: a label before its value, or the long form of a code.
_LABEL = re.compile(r"^[^:]{1,40}:")
_CODE = re.compile(r"\([a-z]{2,4}\)")
_GLOSS = re.compile(rf"{_LABEL.pattern}|(?:[\w'.]++ ){{1,4}}{_CODE.pattern}")


class CheckedClaim(NamedTuple):
    """How one claim stands to the evidence."""

    claim: Claim
    passage: str  # The nearest one.
    wrong: list[Figure]
    rows: slice  # Its words in `EvidenceComparison.words`.
    positions: list[int]  # Where those are in `claim.words`.


@dataclass(frozen=True)
class EvidenceComparison:
    findings: list[CheckedClaim]
    word_traits: list[int]  # The bits of each word that carries content.
    claim_traits: list[float]  # The CLAIM_TRAITS of one claim after another.
    novel_share: float  # Of all the words of the claims, function words included.

    @cached_property
    def words(self) -> features.Floats:
        """A row of WORD_FEATURES for each word that carries content."""
        sizes = [len(finding.positions) for finding in self.findings]
        return features.matrix(self.word_traits, self.claim_traits, sizes, self.novel_share)


def compare(run: Run) -> EvidenceComparison | Score:
    """The comparison, or a skipped score where there is nothing to compare."""
    if not run.output or run.output.isspace():
        return Score.skipped("no answer was captured", cause="no_content")
    if len(run.output) > LONGEST_ANSWER:
        return Score.skipped(f"the answer is over {LONGEST_ANSWER:,} characters", cause="too_long")
    if not (sources := sources_of(run)):
        return Score.skipped(NO_EVIDENCE, cause="no_evidence")
    if not (claims := find_claims(run.output)):
        return Score.skipped("the answer makes no claim", cause="no_claims")
    asked = normalise("\n".join([*earlier_requests(run), run.input or ""])).lower()
    answered = [each.text for each in run.history if each.role == "assistant" and each.text]
    return _Comparer(Evidence.read(sources), asked, answered, claims).compare()


class _Comparer:
    """Goes through one answer's claims in order."""

    def __init__(
        self, evidence: Evidence, asked: str, answered: Sequence[str], claims: Sequence[Claim]
    ) -> None:
        self.evidence, self.claims = evidence, claims
        self.text = "\n".join(evidence.passages).lower()
        self.said = list(chain.from_iterable([claim.said for claim in claims]))
        asked_words = set(words(asked))
        self.index = Index(evidence, asked_words, self.said)
        vocabulary = self.index.vocabulary
        self.facts = Facts(f"{self.text}\n{asked}", vocabulary | asked_words, evidence, answered)
        self.foreign = is_foreign(self.said, vocabulary, evidence.has_records)
        flags = find_flags(evidence.fields)
        self.flags = {root: state for root, state in flags.items() if root in self.index.bits}
        self.weeks = read_weeks(evidence.passages) if "day: " in self.text else []
        few = _FEW_RECORDS if evidence.has_records else _FEW_SENTENCES
        self.is_brief = len(evidence.passages) <= few
        self.seen = 0  # The stems that the claims so far have used.

    def compare(self) -> EvidenceComparison | Score:
        if self.foreign and not any(claim.figures for claim in self.claims):
            reason = "the answer is not in the language of its evidence, and has no figures"
            return Score.skipped(reason, cause="other_language")
        index, known, has_records = self.index, self.index.known, self.evidence.has_records
        # An answer that speaks to the user has words that no source would.
        addressed = not _ADDRESSING.isdisjoint(words(" ".join([c.text for c in self.claims])))
        unknown = set() if self.foreign else set(self.said) - index.vocabulary
        findings: list[CheckedClaim] = []
        of_words: list[int] = []
        of_claims: list[float] = []
        novel = 0
        for claim, wrong in zip(self.claims, self.facts.unsupported(self.claims), strict=True):
            if has_records and len(findings) < _MOST_CONTRASTED:
                wrong += self._conflicts(claim)
            said = claim.said
            figures = _words_of(claim, claim.figures)
            if not (unknown.isdisjoint(said) or said in (["yes"], ["no"])):
                novel += len([word for word in said if word in unknown and word not in figures])
            positions = [at for at, word in enumerate(said) if word in known]
            nearest, nearby = index.nearest(sum({known[said[at]][0] for at in positions}))
            if self.foreign:
                positions = [at for at in positions if said[at] in figures]
            traits = self._word_traits(claim, positions, figures, _words_of(claim, wrong), nearby)
            quote, near = "", None
            if nearest is not None:
                quote, near = self.evidence.passages[nearest], index.passages[nearest]
            rows = slice(len(of_words), len(of_words) + len(traits))
            findings.append(CheckedClaim(claim, quote, wrong, rows, positions))
            of_words += traits
            of_claims += features.claim_traits(said, traits, near, has_records, addressed)

        return EvidenceComparison(findings, of_words, of_claims, novel / (len(self.said) + 1))

    def _conflicts(self, claim: Claim) -> list[Figure]:
        found = wrong_states(claim, self.text)
        if claim.figures:
            found += wrong_fields(claim, self.text)
            found += misplaced(claim, self.evidence.passages)
        if self.weeks:
            found += wrong_hours(claim, self.weeks, self.text)
        return found

    def _word_traits(
        self, claim: Claim, positions: list[int], figures: set[str], wrong: set[str], nearby: int
    ) -> list[int]:
        """The bits of WORD_TRAITS for the words at these positions."""
        known, pairs, seen = self.index.known, self.index.pairs, self.seen
        said, last = claim.said, len(claim.said) - 1
        glosses = _glosses(claim.text[:1000]) if ":" in claim.text or "(" in claim.text else ()
        flagged = dict(misreported(said, self.flags)) if self.flags else {}
        rows = []
        for at in positions:
            word = said[at]
            bit, row = known[word]
            if word in figures or word.isdigit():
                row = self._as_figure(row, bit, word in wrong)
            elif at and claim.words[at][0].isupper():
                is_new = row & features.NOVEL and not row & features.REPORTING
                is_stray = self.is_brief and is_new and word not in glosses
                row |= features.NAME | (features.STRAY_NAME if is_stray else 0)
            if at:
                row |= _AFTER.get(said[at - 1], 0)
                if (said[at - 1], word) in pairs:
                    row |= features.FOLLOWS
            if at < last and (word, said[at + 1]) in pairs:
                row |= features.PRECEDES
            if bit & nearby:
                row |= features.NEARBY
            if word in wrong:
                row |= features.WRONG_FIGURE
            if word in glosses:
                row |= features.REPORTING
            if at in flagged:
                row |= _MISREPORTED[flagged[at]]
            if bit & seen:
                row |= features.REPEATED
            seen |= bit
            rows.append(row)
        self.seen = seen
        return rows

    def _as_figure(self, row: int, bit: int, is_wrong: bool) -> int:
        """A figure is new if it is wrong, however the evidence writes it."""
        row = row & ~(features.NOVEL | features.ONLY_ASKED) | features.FIGURE
        if not row & features.VERBATIM:
            row |= features.INEXACT
        if is_wrong:
            return row | features.NOVEL
        return row | features.VERBATIM | (0 if bit & self.index.found else features.NEARBY)


def _words_of(claim: Claim, figures: list[Figure]) -> set[str]:
    written = [claim.text[figure.start : figure.end] for figure in figures]
    return set(words(" ".join(written))) if written else set()


def _glosses(text: str) -> list[str]:
    return words(" ".join((_GLOSS if _CODE.search(text) else _LABEL).findall(text)))
