"""Turns a rating or a category into a pass or a fail."""

import re
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

from pydantic import model_validator

from goldspan_dashboards.rates import FEEDBACK_VERSION
from goldspan_files.config import Section
from goldspan_scorers import Score
from goldspan_stats.missing import UNGRADED

_UNIT, _STARS = (0.0, 1.0), (1.0, 5.0)
_PASSING = """pass passed true yes up thumbs_up thumb_up like liked good great positive helpful
    correct relevant factual grounded faithful accurate resolved satisfied success ok safe 👍"""
_FAILING = """fail failed failure false no down thumbs_down thumb_down dislike disliked bad poor
    negative wrong hallucinated hallucination toxic harmful 👎"""
_NEGATION = re.compile(r"(?:not|non|un|in|ir|dis)_?(.+)")


class FeedbackConfig(Section):
    """A table `[feedback.NAME]`."""

    scale: tuple[float, float] | None = None  # The worst value and the best one.
    threshold: float | None = None  # The worst value that passes. By default, the middle.
    passing: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        low, high = sorted(self.scale or _UNIT)
        if low == high:
            raise ValueError("scale is the worst value and the best one, such as [1, 5]")
        if self.threshold is not None and not low <= self.threshold <= high:
            raise ValueError(f"threshold must lie on the scale, which is {low:g} to {high:g}")
        if both := set(map(_word, self.passing)) & set(map(_word, self.failing)):
            raise ValueError(f"{min(both)!r} is listed as both passing and failing")
        return self


@dataclass(frozen=True)
class ValuesSeen:
    """What the numbers that were given under one name say of their scale."""

    fractions: int = 0  # Values below 1, and thumbs.
    above_one: int = 0
    top: float = 0  # The 90th percentile of those above 1, so that one stray value decides nothing.


@dataclass(frozen=True)
class FeedbackGrader:
    config: FeedbackConfig
    scale: tuple[float, float]

    @classmethod
    def of(cls, name: str, config: FeedbackConfig, seen: ValuesSeen) -> "FeedbackGrader":
        """A 1 is a thumb up or the worst of five stars, and only the other values can tell."""
        if config.scale or config.threshold is not None:
            return cls(config, config.scale or _UNIT)
        if seen.above_one > seen.fractions:
            return cls(config, _STARS if seen.top <= 5 else (0, 10 if seen.top <= 10 else 100))
        stars = not seen.fractions and re.search(r"(?<![a-z])(stars?|csat)(?![a-z])", name.lower())
        return cls(config, _STARS if stars else _UNIT)

    @property
    def version(self) -> str:
        """It changes with the rules, since verdicts under different rules are never pooled."""
        version = FEEDBACK_VERSION
        if self.scale != _UNIT:
            version += " {:g}-{:g}".format(*self.scale)
        if rules := self.config.model_dump(exclude={"scale"}, exclude_defaults=True):
            version += f" {blake2b(repr(rules).encode(), digest_size=3).hexdigest()}"
        return version

    def grade(self, value: float | None, label: str | None) -> Score:
        """A label that is understood decides, since an evaluator knows its own threshold."""
        passed = None if label is None else self._passes(_word(label))
        share = None if value is None else self._share(value)
        if passed is not None:
            agrees = share is not None and (share >= self._threshold) == passed
            return Score(value=share if agrees else float(passed), passed=passed)
        if share is not None:
            return Score(value=share, passed=share >= self._threshold)
        if value is not None:
            low, high = sorted(self.scale)
            problem = f"{value:g} is not on the scale from {low:g} to {high:g}; set `scale`"
        else:
            problem = f"{label!r} is neither passing nor failing; list it in `passing` or `failing`"
        return Score.skipped(f"{problem} under [feedback.NAME]", cause=UNGRADED)

    @property
    def _threshold(self) -> float:
        return 0.5 if self.config.threshold is None else self._share(self.config.threshold) or 0.0

    def _share(self, value: float) -> float | None:
        if self.scale == _UNIT and value == -1:  # A thumb down, where a thumb up is 1.
            return 0.0
        worst, best = self.scale
        share = (value - worst) / (best - worst)
        return abs(share) if 0 <= share <= 1 else None

    def _passes(self, word: str) -> bool | None:
        passing, failing = (set(map(_word, s)) for s in (self.config.passing, self.config.failing))
        if word in passing or word in failing:
            return word in passing
        if (known := _known(word)) is not None:
            return known
        # Where only one side is listed, every other category is on the other.
        return bool(failing) if bool(passing) != bool(failing) else None


def _known(word: str) -> bool | None:
    for verdict, words in ((True, _PASSING.split()), (False, _FAILING.split())):
        if word in words:
            return verdict
        if (negated := _NEGATION.fullmatch(word)) and negated[1] in words:
            return not verdict
    return None


def _word(label: str) -> str:
    return re.sub(r"[\s_-]+", "_", label.strip().casefold())
