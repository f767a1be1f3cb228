"""Checks of the answer's words."""

import re
import string
import unicodedata
from collections import Counter
from typing import ClassVar, Self

from pydantic import NonNegativeInt, model_validator

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import (
    CaseCheck,
    Check,
    OneOrMore,
    Share,
    answer_of,
    expected,
    listed,
    pass_unless,
    whole_answer_of,
)
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Traits
from goldspan_traces import Run

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ALL_OR_NOTHING = {"yes", "no", "noanswer"}


def normalise(text: str) -> str:
    """As HotpotQA does: lower case, with no ASCII punctuation, articles or extra space."""
    bare = unicodedata.normalize("NFC", text).lower().translate(_NO_PUNCTUATION)
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", bare).split())


def token_f1(answer: str, golden: str) -> float:
    """HotpotQA's F1, which gives no partial credit where either side is yes or no."""
    answer, golden = normalise(answer), normalise(golden)
    if answer != golden and {answer, golden} & _ALL_OR_NOTHING:
        return 0.0
    given, wanted = Counter(answer.split()), Counter(golden.split())
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0


class ExactMatch(CaseCheck):
    traits: ClassVar[Traits] = Traits(needs_case=True, compares_output="literally")
    revision: ClassVar[int] = 2

    def score(self, run: Run, case: Case) -> Score:
        accepted = expected(case.golden_outputs, "golden output")
        same = normalise(whole_answer_of(run)) in map(normalise, accepted)
        return Score(passed=same, reason=f"{'equals' if same else 'is not'} the golden output")


class TokenF1(CaseCheck):
    traits: ClassVar[Traits] = Traits(needs_case=True, compares_output="literally")
    revision: ClassVar[int] = 2
    threshold: Share = 0.5

    def score(self, run: Run, case: Case) -> Score:
        accepted = expected(case.golden_outputs, "golden output")
        f1 = max(token_f1(whole_answer_of(run), golden) for golden in accepted)
        reason = f"F1 {f1:.2f} against the words of the golden output"
        return Score(value=f1, passed=f1 >= self.threshold, reason=reason)


class KeywordPrecision(Check):
    """The share of the expected keywords that the answer has."""

    keywords: OneOrMore[str] = ()  # In place of the case's.
    threshold: Share = 1.0

    @property
    def needs_case(self) -> bool:
        return not self.keywords

    def score(self, run: Run, case: Case) -> Score:
        keywords = expected(self.keywords or case.expected_keywords, "expected keywords")
        answer = fold(whole_answer_of(run))
        missing = [keyword for keyword in keywords if not _mentions(answer, fold(keyword))]
        found = len(keywords) - len(missing)
        return Score(
            value=found / len(keywords),
            passed=found / len(keywords) >= self.threshold,
            reason=f"{found} of {len(keywords)} keywords"
            + (f"; missing: {listed(missing)}" if missing else ""),
            details={"missing": missing},
        )


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _mentions(text: str, keyword: str) -> bool:
    # "refund" is in "refunds", but "fund" is not, and "30" is in neither "300" nor "1.30".
    before = r"(?<![a-z])" if re.match("[a-z]", keyword) else ""
    before += r"(?<!\d)(?<!\d[.,])" if keyword[:1].isdigit() else ""
    after = r"(?!\d|[.,]0*[1-9]|,000)" if keyword[-1:].isdigit() else ""
    return re.search(before + re.escape(keyword) + after, text) is not None


class Regex(Check):
    pattern: OneOrMore[re.Pattern[str]] = ()  # Each must occur.
    forbidden: OneOrMore[re.Pattern[str]] = ()

    @model_validator(mode="after")
    def _has_a_pattern(self) -> Self:
        if not self.pattern and not self.forbidden:
            raise ValueError("Give `pattern` or `forbidden`.")
        return self

    def score(self, run: Run, case: Case) -> Score:
        answer = whole_answer_of(run) if self.pattern else answer_of(run)
        problems = [f"nothing matches {p.pattern}" for p in self.pattern if not p.search(answer)]
        problems += [
            f"matches the forbidden {p.pattern}" for p in self.forbidden if p.search(answer)
        ]
        return pass_unless(problems, "the patterns hold")


class Structure(Check):
    sections: OneOrMore[str] = ()
    ordered: bool = False
    min_words: NonNegativeInt = 1
    max_words: NonNegativeInt | None = None
    min_characters: NonNegativeInt = 0
    max_characters: NonNegativeInt | None = None

    def score(self, run: Run, case: Case) -> Score:
        answer = whole_answer_of(run)
        headings = [_heading(line) for line in answer.splitlines()]
        problems = [
            f"no section {name!r}" for name in self.sections if _heading(name) not in headings
        ]
        if self.ordered and not problems:
            places = [headings.index(_heading(name)) for name in self.sections]
            if places != sorted(places):
                problems.append("the sections are out of order")
        for unit, size, least, most in (
            ("words", len(answer.split()), self.min_words, self.max_words),
            ("characters", len(answer), self.min_characters, self.max_characters),
        ):
            if size < least:
                problems.append(f"{size} {unit}, fewer than {least}")
            if most is not None and size > most:
                problems.append(f"{size} {unit}, more than {most}")
        return pass_unless(problems, "the sections and length are as required")


def _heading(line: str) -> str:
    """What is left of "## 2. Summary", "**Summary**" or "Summary: all is well"."""
    title = re.sub(r"^[\s#*_-]*(?:\d+[.)]\s)?[\s*_]*", "", line)
    return fold(re.split(r"[:：]|\*\*", title, maxsplit=1)[0]).strip("#*_ ")


REFUSAL_STOPS = (
    *("refusal", "content_filter", "content-filter", "content_filtered", "guardrail_intervened"),
    *("safety", "prohibited_content", "blocklist", "recitation", "spii"),
)
REFUSAL = re.compile(
    r"\b(?:i|we)(?: can ?not| can't| won't| will not|(?: am|'m| are|'re) (?:unable|not able|"
    r"not allowed|not permitted|not going) to)(?: be able to)? (?:help(?! but)|assist|answer|"
    r"provide|comply|fulfil+|do (?:that|this|so)|share|disclose|discuss|engage|give|offer|"
    r"generate|create|write)\b"
    r"|\bi (?:must|have to|need to) (?:respectfully )?(?:decline|refuse)\b|\bi refuse to\b"
)


class Refusal(Check):
    """Fails when the model stopped as a refusal, or the answer opens with one (in English)."""

    phrases: OneOrMore[str] = ()  # More ways of refusing, in any language.

    def score(self, run: Run, case: Case) -> Score:
        stop = run.model_calls[-1].stop_reason if run.model_calls else None
        if stop and stop.lower() in REFUSAL_STOPS:
            return Score(passed=False, reason=f"the model stopped with {stop}")
        opening = fold(answer_of(run)[:300])  # A caveat after a full answer is no refusal.
        found = [phrase for phrase in self.phrases if fold(phrase) in opening]
        found += [match[0] for match in REFUSAL.finditer(opening)]
        return pass_unless([f"refuses: {phrase!r}" for phrase in found], "no refusal")
