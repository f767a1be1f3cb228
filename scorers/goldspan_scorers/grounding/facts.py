"""Holds an answer's figures to those of the evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import combinations

from goldspan_scorers.grounding.arithmetic import Ledger
from goldspan_scorers.grounding.claims import Claim
from goldspan_scorers.grounding.figures import Date, Figure, find_figures

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
NUMBER_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
NUMBER_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_ROUGHLY = re.compile(
    r"(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|than|close to|~|约|約) ?\W?$"
)
_NEARBY_DAY = re.compile(r"tomorrow|yesterday|(?:next|following|one|a) day\b|day (?:after|before)")
_SEPARATORS = re.compile(r"[-_ ]")
_DIGITS = re.compile(r"\d+")
_UNIT_AFTER = re.compile(r"[ -]?([a-z]+|%)")
# How many of the evidence's unit make one of the answer's.
_CONVERSIONS = {
    "hour": (60, 1 / 24),
    "minute": (60, 1 / 60),
    "day": (24, 1 / 7),
    "week": (7,),
    "month": (30, 1 / 12),
    "year": (12, 365),
    "kg": (1000,),
    "%": (0.01,),
    "percent": (0.01,),
}
_MOST_PAIRED = 12


class Facts:
    """The figures of one run's evidence."""

    def __init__(self, text: str, vocabulary: set[str], lengths: set[int]) -> None:
        self._text, self._vocabulary, self._lengths = text, vocabulary, lengths
        self._figures: dict[str, list[Figure]] = defaultdict(list)
        self._numbers: set[float] = set()
        self._dates: set[Date] = set()
        self._times: set[float] = set()
        self._ledger: Ledger | None = None
        self._codes = ""
        self._is_read = False

    def unsupported(self, claims: Sequence[Claim]) -> list[list[Figure]]:
        """For each claim, the figures that the evidence neither holds nor implies."""
        stated: list[Figure] = []
        missing: list[list[Figure]] = []
        for claim in claims:
            missing.append([])
            for figure in claim.figures:
                (stated if self._holds(claim.text, figure) else missing[-1]).append(figure)
        # A total may come before its parts, or be a part of another.
        for _ in range(2):
            known = len(stated)
            for claim, figures in zip(claims, missing, strict=True):
                for figure in tuple(figures):
                    if self._implies(claim.text, figure, stated):
                        figures.remove(figure)
                        stated.append(figure)
            if len(stated) == known:
                break
        return missing

    def _holds(self, text: str, figure: Figure) -> bool:
        written = text[figure.start : figure.end]
        if figure.kind == "id":
            return written in self._vocabulary or self._holds_code(written)
        if figure.kind == "number" and len(written) > 2 and written in self._vocabulary:
            return True
        self._read()
        if figure.kind == "date":
            return not self._dates.isdisjoint(figure.dates) or any(
                (0, month, day) in self._dates for _, month, day in figure.dates
            )
        if figure.kind == "time":
            return not self._times.isdisjoint(figure.values) or (
                figure.values[0] % 60 == 0 and figure.values[0] // 60 % 12 in self._numbers
                and not self._times
            )  # fmt: skip
        if not self._numbers.isdisjoint(figure.values):
            return True
        return figure.kind == "number" and written.isdigit() and self._holds_digits(written)

    def _holds_digits(self, digits: str) -> bool:
        """A bare number may be a part of a date or a code: "the 18th", "ending in 4242"."""
        if digits in self._vocabulary or f"0{digits}" in self._vocabulary:
            return True
        return len(digits) > 2 and f"{digits}|" in self._all_codes()

    def _holds_code(self, code: str) -> bool:
        if self._vocabulary.issuperset(parts := _SEPARATORS.split(code)) and (
            code in self._text or len(parts) == 2
        ):
            return True
        if f"|{''.join(parts)}|" in self._all_codes():
            return True
        # "A 1042", "mid-2024" and "top-10" have a word in front of a number that is there.
        digits = _DIGITS.findall(code)
        prefix = code.removesuffix(digits[0]).rstrip("-_")
        return prefix.isalpha() and digits[0] in self._vocabulary and (
            prefix in self._vocabulary or f"-{digits[0]}" not in self._text
        )  # fmt: skip

    def _all_codes(self) -> str:
        if not self._codes:
            self._read()
            codes = {self._text[each.start : each.end] for each in self._figures["id"]}
            self._codes = _SEPARATORS.sub("", f"|{'|'.join(codes)}|")
        return self._codes

    def _read(self) -> None:
        """Most of the work on figures, so it waits until a figure needs it."""
        if self._is_read:
            return
        self._is_read = True
        self._numbers.update(NUMBER_WORDS[word] for word in self._vocabulary & NUMBER_WORDS.keys())
        for figure in find_figures(self._text):
            self._figures[figure.kind].append(figure)
            (self._times if figure.kind == "time" else self._numbers).update(figure.values)
            for year, month, day in figure.dates:
                # The year 0 stands for any year.
                self._dates |= {(year or 0, month, day), (None, month, day), (year, month, None)}

    def _implies(self, text: str, figure: Figure, stated: list[Figure]) -> bool:
        if figure.kind == "date":
            return self._is_nearby_day(figure)
        if figure.kind in ("id", "time"):
            return False
        value = figure.values[0]
        roughly = bool(_ROUGHLY.search(text[max(0, figure.start - 16) : figure.start]))
        if self._rounds_to(figure, roughly):
            return True
        unit = _UNIT_AFTER.match(text, figure.end)
        if figure.kind == "measure" and unit and self._measures(value, unit[1].removesuffix("s")):
            return True
        if figure.kind == "number" and value in self._lengths:
            return True
        if self._ledger is None:
            numbers = [self._figures[kind] for kind in ("amount", "measure", "number")]
            self._ledger = Ledger(self._text, [f for kind in numbers for f in kind], self._lengths)
        return self._ledger.explains(text, figure, stated)

    def _rounds_to(self, figure: Figure, roughly: bool) -> bool:
        value = figure.values[0]
        if roughly:
            slack = max(figure.step, 0.05 * value) if value % 5 == 0 else figure.step
        elif figure.kind == "amount" and figure.step <= 1:
            slack = 0.0051  # An amount is rounded to the cent, unless it says otherwise.
        else:
            slack = figure.step * 0.51
        return any(abs(value - number) < slack for number in self._numbers)

    def _measures(self, value: float, unit: str) -> bool:
        """Whether it is a number in another unit, or the time between two dates or times."""
        if any(round(value * by, 6) in self._numbers for by in _CONVERSIONS.get(unit, ())):
            return True
        if unit in ("day", "night"):
            days = sorted(self._days())
            pairs = combinations(days if len(days) <= _MOST_PAIRED else (), 2)
            return any((late - early).days == value for early, late in pairs)
        if unit in ("hour", "minute"):
            times = [each.values[0] for each in self._figures["time"]]
            gaps = {(b - a) % 1440 for n in (1, 3) for a, b in zip(times, times[n:], strict=False)}
            return any(value in (gap / 60, gap // 60) for gap in gaps) or (
                unit == "minute" and any(value in (gap, gap % 60) for gap in gaps)
            )
        return False

    def _is_nearby_day(self, figure: Figure) -> bool:
        if not _NEARBY_DAY.search(self._text):
            return False
        nearby = [day + timedelta(shift) for day in self._days() for shift in (-1, 1)]
        return any(
            (year, day.month, day.day) in figure.dates
            for day in nearby
            for year in (day.year, None)
        )

    def _days(self) -> set[date]:
        days = set()
        for year, month, day in self._dates:
            try:
                days.add(date(year or 0, month, day or 0))
            except ValueError:
                continue  # It lacks a part, or only looks like a date.
        return days
