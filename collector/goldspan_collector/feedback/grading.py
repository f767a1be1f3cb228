"""Turns a rating or a category into a pass or a fail."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

from pydantic import model_validator

from goldspan_dashboards.rates import FEEDBACK_VERSION
from goldspan_files.config import Section
from goldspan_scorers import Score
from goldspan_stats.missing import UNGRADED

Scale = tuple[float, float]  # The worst value and the best one.

_UNIT = (0.0, 1.0)
_ANSWERS = ("true", "false", "yes", "no")
_FAULT = re.compile(
    r"hallucinat|toxic|harm(?!less)|bias|risk|unsafe|violen|hate|offens|malicious|jailbreak"
    r"|injection|pii|leak|refus|complain|frustrat|escalat|flag|error|fail|wrong|incorrect|dislik"
    r"|downvot|sever|distance|latency|cost|perplex"
)
_PASSING = """pass passed true yes up thumbs_up thumb_up like liked good great positive helpful
    correct relevant factual grounded faithful accurate resolved satisfied success ok safe 👍"""
_FAILING = """fail failed failure false no down thumbs_down thumb_down dislike disliked bad poor
    negative wrong hallucinated hallucination toxic harmful 👎"""
_NEGATION = re.compile(r"(?:not|non|un|in|ir|dis)_?(.+)")


class FeedbackConfig(Section):
    """A table `[feedback.NAME]`."""

    scale: Scale | None = None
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
class FeedbackGrader:
    name: str
    config: FeedbackConfig
    scale: Scale | None  # None while it is neither declared nor evident.

    @classmethod
    def of(cls, name: str, config: FeedbackConfig, seen: Mapping[int, int]) -> "FeedbackGrader":
        """`seen` counts the numbers given under this name, as `evident_scale` takes them."""
        if config.scale or config.threshold is not None:
            return cls(name, config, config.scale or _UNIT)
        return cls(name, config, None if _names_a_fault(name) else evident_scale(name, seen))

    @property
    def version(self) -> str:
        """It changes with the rules, since verdicts under different rules are never pooled."""
        version = FEEDBACK_VERSION
        if self.scale != _UNIT:
            version += " {:g}-{:g}".format(*self.scale) if self.scale else " no scale"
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
        if value is None or label in _ANSWERS:
            problem = f"{label!r} is neither passing nor failing. List it in `passing` or `failing`"
        elif self.scale:
            low, high = sorted(self.scale)
            problem = f"{value:g} is not on the scale from {low:g} to {high:g}. Set `scale`"
        else:
            problem = f"The scale of {value:g} is not known. Set `scale = [WORST, BEST]`"
        return Score.skipped(f"{problem} under `[feedback.{self.name}]`.", cause=UNGRADED)

    @property
    def _threshold(self) -> float:
        return 0.5 if self.config.threshold is None else self._share(self.config.threshold) or 0.0

    def _share(self, value: float) -> float | None:
        if self.scale is None:
            return None
        if self.scale == _UNIT and value == -1:  # A thumb down, where a thumb up is 1.
            return 0.0
        worst, best = self.scale
        share = (value - worst) / (best - worst)
        return abs(share) if 0 <= share <= 1 else None

    def _passes(self, word: str) -> bool | None:
        passing, failing = (set(map(_word, s)) for s in (self.config.passing, self.config.failing))
        if word in passing or word in failing:
            return word in passing
        if word in _ANSWERS and self.scale and self.scale[0] > self.scale[1]:
            return not _known(word)  # "Yes, it is toxic."
        is_ambiguous = word in _ANSWERS and not self.config.scale and _names_a_fault(self.name)
        if not is_ambiguous and (known := _known(word)) is not None:
            return known
        # Where only one side is listed, every other category is on the other.
        return bool(failing) if bool(passing) != bool(failing) else None


def evident_scale(name: str, seen: Mapping[int, int]) -> Scale | None:
    """The scale that a name and its numbers leave no real doubt about.

    `seen` counts fractions under 0, numbers above 1 rounded up, and under -2 those below 0 but -1.
    A 4 is good of five stars and bad of ten points, so a scale needs a value near its top.
    """
    words, total = _words(name), sum(seen.values())
    strays = 1 + total // 100 if total >= 10 else 0

    def fit(low: int, high: int) -> bool:
        return total - count(low, high) <= strays

    def count(low: int, high: int) -> int:
        return sum(times for value, times in seen.items() if low <= value <= high)

    stars = bool(words & {"star", "stars", "csat"})
    if fit(-1, 1) and not stars:
        # A 1 is a thumb up, or the worst of five stars.
        return None if words & {"rating", "nps"} and not count(-1, 0) else _UNIT
    if fit(0, 5):
        evident = stars or (count(5, 5) and "nps" not in words) or not count(3, 5)
        return (0 if count(0, 0) else 1, 5) if evident else None
    if fit(0, 10):
        return (0, 10) if count(8, 10) else None
    return (0, 100) if fit(0, 100) and count(51, 100) > strays else None


def _names_a_fault(name: str) -> bool:
    """Tools disagree on whether a high `hallucination` is good or bad."""
    words = _words(name)
    return any(map(_FAULT.match, words)) and not words & {"no", "non", "not", "free"}


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _known(word: str) -> bool | None:
    for verdict, words in ((True, _PASSING.split()), (False, _FAILING.split())):
        if word in words:
            return verdict
        if (negated := _NEGATION.fullmatch(word)) and negated[1] in words:
            return not verdict
    return None


def _word(label: str) -> str:
    return re.sub(r"[\s_-]+", "_", label.strip().casefold())
