"""Holds an answer's figures to those of the evidence."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import combinations

from goldspan_scorers.grounding.arithmetic import (
    Ledger,
    follows_from,
    may_be_worked_out,
    totals_of_named,
    written_sum,
)
from goldspan_scorers.grounding.claims import Claim, find_claims
from goldspan_scorers.grounding.evidence import Evidence
from goldspan_scorers.grounding.figures import (
    MONTHS,
    NUMBER_WORDS,
    SPELLED,
    WEEKDAYS,
    Date,
    Figure,
    find_figures,
    find_spelled,
)

_ROUGHLY = re.compile(
    r"(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|above|below|than|close to"
    r"|~|约|約) ?\W?$"
)
_NEARBY_DAY = re.compile(r"tomorrow|yesterday|(?:next|following|one|a) day\b|day (?:after|before)")
_OVERNIGHT = re.compile(r":\d\d ?\+1(?![\d:])")  # A timetable's "01:00+1" is on the next day.
_SEPARATORS = re.compile(r"[-_ ]")
_TERM = re.compile(r"covid-19|[qh][1-4]")
_PARTICIPLE = re.compile(r"-[a-z]{3,}ed$")  # "IP68-rated" is no other code than IP68.
_NOUN = re.compile(r" [a-z]{3,}s\b")
_DIGITS = re.compile(r"\d+")
_RANGE = re.compile(r" ?(?:-|to|and|or|through|,) ?(\d\d?)(?![\d:]|[.,]\d)")
_UNIX_SECONDS = (1.2e9, 2.2e9)
# How many of the evidence's unit make one of the answer's.
_CONVERSIONS = {
    "hour": (60, 1 / 24),
    "minute": (60, 1 / 60),
    "day": (24, 1 / 7),
    "week": (7,),
    "month": (30, 1 / 12),
    "year": (12, 365),
    "kg": (1000,),
    "percent": (0.01,),
}
_ORDINALS = {"1st": "first", "2nd": "second", "3rd": "third", "4th": "fourth", "5th": "fifth"}
_ORDINALS |= {"6th": "sixth", "7th": "seventh", "8th": "eighth", "9th": "ninth", "10th": "tenth"}
_NUMERIC = ("amount", "measure", "number")
_MOST_PAIRED = 12
_MOST_DOUBTED = 30
_MOST_EARLIER_ANSWERS, _LONGEST_EARLIER_ANSWER = 6, 5000


class Facts:
    """The figures of one run's evidence."""

    def __init__(
        self, text: str, vocabulary: set[str], evidence: Evidence, earlier_answers: Sequence[str]
    ) -> None:
        self._text, self._vocabulary, self._evidence = text, vocabulary, evidence
        self._earlier_answers = earlier_answers[-_MOST_EARLIER_ANSWERS:]
        self._figures: dict[str, list[Figure]] = defaultdict(list)
        self._numbers: set[float] = set()
        self._by_unit: dict[str, set[float]] = defaultdict(set)
        self._dates: set[Date] = set()
        self._times: set[float] = set()
        self._codes = ""
        self._is_read = False

    def unsupported(self, claims: Sequence[Claim]) -> list[list[Figure]]:
        """For each claim, the figures that the evidence neither holds nor implies."""
        missing = self._unsupported(claims, [])
        if self._earlier_answers and any(f.kind in _NUMERIC for each in missing for f in each):
            return self._unsupported(claims, self._established())
        return missing

    def _established(self) -> list[list[Figure]]:
        """The numbers of each earlier answer that the evidence supports, oldest answer first.

        An agent shows its working once and then repeats only the result. Its earlier words are no
        evidence, so each of those numbers is checked where it was first worked out.
        """
        established: list[list[Figure]] = []
        for answer in self._earlier_answers:
            claims = find_claims(answer[:_LONGEST_EARLIER_ANSWER])
            checked = zip(claims, self._unsupported(claims, established), strict=True)
            supported = [f for claim, wrong in checked for f in claim.figures if f not in wrong]
            if numbers := [figure for figure in supported if figure.kind in _NUMERIC]:
                established.append(numbers)
        return established

    def _unsupported(
        self, claims: Sequence[Claim], established: Sequence[Sequence[Figure]]
    ) -> list[list[Figure]]:
        figures = [(n, figure) for n, claim in enumerate(claims) for figure in claim.figures]
        if not figures:
            return [[] for _ in claims]
        held = [self._holds(claims[n].text, figure) for n, figure in figures]
        # A total may come before its parts, or be a part of another: hence two rounds.
        doubted = [at for at, is_held in enumerate(held) if not is_held][:_MOST_DOUBTED]
        for _ in range(2):
            for at in doubted:
                n, figure = figures[at]
                text = claims[n].text
                if figure.values and (result := written_sum(text, figure)) is not None:
                    held[at] = abs(result - figure.values[0]) < 0.011
                elif (
                    self._implies(text, figure)
                    or _is_established(text, figure, established)
                    or (figure.kind == "amount" and self._is_total_of_named(claims[n], figure))
                ):
                    held[at] = True
                elif figure.kind in _NUMERIC and _may_be_sum(text, figure):
                    near = [i for i in range(max(0, at - 80), min(at + 40, len(held))) if held[i]]
                    before = [figures[i][1] for i in near if i < at]
                    after = [figures[i][1] for i in near if i > at]
                    held[at] = self._ledger.explains(text, figure, before, after)
            left = [at for at in doubted if not held[at]]
            doubted = left if len(left) < len(doubted) else []
        missing: list[list[Figure]] = [[] for _ in claims]
        for (n, figure), is_held in zip(figures, held, strict=True):
            if not is_held:
                missing[n].append(figure)
        return missing

    def _is_total_of_named(self, claim: Claim, figure: Figure) -> bool:
        ids = [claim.text[each.start : each.end] for each in claim.figures if each.kind == "id"]
        totals = totals_of_named(ids, self._evidence.passages)
        return any(abs(total - figure.values[0]) < 0.011 for total in totals)

    @cached_property
    def _ledger(self) -> Ledger:
        numbers = [figure for kind in _NUMERIC for figure in self._figures[kind]]
        return Ledger(self._text, numbers, self._evidence)

    def _holds(self, text: str, figure: Figure) -> bool:
        written = text[figure.start : figure.end]
        if figure.kind == "id":
            return written in self._vocabulary or self._holds_code(_PARTICIPLE.sub("", written))
        if figure.kind == "address":
            return written.removeprefix("https://").rstrip("/") in self._text
        if figure.kind in ("number", "weekday") and written in self._vocabulary:
            return True
        if any(map(self._text.__contains__, usual_forms(text, figure))):
            return True
        self._read()
        if figure.kind == "date":
            return any(map(self._holds_date, figure.dates))
        if figure.kind == "weekday":
            return self._holds_weekday(int(figure.values[0]))
        if figure.kind == "time":
            # With no time of day in the evidence, "3 pm" may be its "at 3".
            on_the_hour = not self._times and figure.values[0] / 60 % 12 in self._numbers
            return on_the_hour or not self._times.isdisjoint(figure.values)
        if figure.unit:  # "10 days" is not backed by "10%".
            return any(not self._by_unit[u].isdisjoint(figure.values) for u in (figure.unit, ""))
        # A bare number may be a part of a date or a code: "the 8th", "ending in 4242".
        counts_things = _NOUN.match(text, figure.end)
        return (
            not self._numbers.isdisjoint(figure.values)
            or (f"0{written}" in self._vocabulary and not counts_things)
            or (len(written) > 2 and f"{written}|" in self._all_codes())
        )

    def _holds_date(self, said: Date) -> bool:
        year, month, day = said
        if said in self._dates or (0, month, day) in self._dates:
            return True
        if day is None:
            return (0, month, None) in self._dates or (
                str(year) in self._vocabulary and self._names_month(month)
            )
        # "The 6th", with the month given elsewhere.
        return any(f"{day}{end}" in self._vocabulary for end in ("st", "nd", "rd", "th")) and (
            self._names_month(month) and all(other[2] != day for other in self._dates)
        )

    def _names_month(self, month: int) -> bool:
        return any(MONTHS[name] == month for name in self._vocabulary & MONTHS.keys()) or any(
            other[1] == month for other in self._dates
        )

    def _holds_weekday(self, weekday: int) -> bool:
        name = WEEKDAYS[weekday]
        if not self._vocabulary.isdisjoint((name[:3], name[:4], name[:5], f"{name}s")):
            return True
        days = {day.weekday() for day in self._days()}
        # Without a full date or another weekday, there is nothing for it to disagree with.
        others = self._vocabulary.intersection(WEEKDAYS)
        is_range = len(others) > 1 and bool(re.search(r"day ?(?:-|to|through) ?\w+day", self._text))
        return weekday in days or is_range or not (days or others)

    def _holds_code(self, code: str) -> bool:
        if self._vocabulary.issuperset(parts := _SEPARATORS.split(code)) and (
            code in self._text or len(parts) == 2
        ):
            return True
        if f"|{''.join(parts)}|" in self._all_codes():
            return True
        if _TERM.fullmatch(code):
            return parts[0] in self._vocabulary or "quarter" in self._vocabulary
        # "ORD-7" for a bare 7, unless the evidence has it after other letters.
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
        spelled = self._vocabulary & NUMBER_WORDS.keys()
        self._by_unit[""].update(NUMBER_WORDS[word] for word in spelled)
        figures = find_figures(self._text)
        if any(NUMBER_WORDS[word] >= 20 for word in spelled & SPELLED):
            figures += (each for each in find_spelled(self._text) if each.unit)
        for figure in figures:
            self._figures[figure.kind].append(figure)
            if figure.kind == "time":
                self._times.update(figure.values)
            elif figure.dates:
                self._add_dates(figure)
            else:
                self._by_unit[figure.unit].update(figure.values)
        self._numbers.update(*self._by_unit.values())
        for number in self._numbers:
            seconds = number / 1000 if number > 1e12 else number
            if _UNIX_SECONDS[0] < seconds < _UNIX_SECONDS[1]:
                moment = datetime.fromtimestamp(seconds, UTC)
                self._add_date(moment.year, moment.month, moment.day)
                self._times.add(moment.hour * 60 + moment.minute)

    def _add_dates(self, figure: Figure) -> None:
        for year, month, day in figure.dates:
            self._add_date(year, month, day)
            if year is None and (until := _RANGE.match(self._text, figure.end)):
                self._add_date(None, month, int(until[1]))

    def _add_date(self, year: int | None, month: int, day: int | None) -> None:
        known = year or 0  # The year 0 stands for any year.
        self._dates |= {(known, month, day), (None, month, day), (known, month, None)}

    def _implies(self, text: str, figure: Figure) -> bool:
        if figure.kind == "date":
            return self._is_nearby_day(text, figure)
        if figure.kind not in _NUMERIC:
            return False
        value = figure.values[0]
        roughly = bool(_ROUGHLY.search(text[max(0, figure.start - 16) : figure.start]))
        if self._rounds_to(figure, roughly) or self._measures(value, figure.unit):
            return True
        if figure.kind == "number" and value in self._evidence.lengths:
            return True
        if _ORDINALS.get(text[figure.start : figure.end + 2]) in self._vocabulary:
            return True
        return _is_decade(text, figure) and any(
            0 <= number % 100 - value % 100 < 10 for number in self._numbers
        )

    def _rounds_to(self, figure: Figure, roughly: bool) -> bool:
        value = figure.values[0]
        if roughly:
            slack = max(figure.step, 0.05 * value) if value % 5 == 0 else figure.step
        elif figure.kind == "amount" and figure.step <= 1:
            slack = 0.0051  # An amount is rounded to the cent, unless it says otherwise.
        else:
            slack = figure.step * 0.51
        like = [self._by_unit[figure.unit], self._by_unit[""]] if figure.unit else [self._numbers]
        return any(abs(value - number) < slack for numbers in like for number in numbers)

    def _measures(self, value: float, unit: str) -> bool:
        """Whether it is a number in another unit, or the time between two dates or times."""
        if any(round(value * by, 6) in self._numbers for by in _CONVERSIONS.get(unit, ())):
            return True
        if unit in ("day", "night"):
            days = sorted(self._days())
            if value == len(days) > 2:
                return True
            pairs = combinations(days if len(days) <= _MOST_PAIRED else (), 2)
            return any((late - early).days == value for early, late in pairs)
        if unit in ("hour", "minute"):
            times = [each.values[0] for each in self._figures["time"]]
            gaps = {
                (b - a) % 1440 for n in (1, 2, 3) for a, b in zip(times, times[n:], strict=False)
            }
            return any(value in (gap / 60, gap // 60) for gap in gaps) or (
                unit == "minute" and any(value in (gap, gap % 60) for gap in gaps)
            )
        return False

    def _is_nearby_day(self, text: str, figure: Figure) -> bool:
        if _NEARBY_DAY.search(self._text):
            shifts = [-1, 1]
        elif "arriv" in text and _OVERNIGHT.search(self._text):
            shifts = [1]
        else:
            return False
        nearby = [day + timedelta(shift) for day in self._days() for shift in shifts]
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


def _is_established(text: str, figure: Figure, established: Sequence[Sequence[Figure]]) -> bool:
    if not established or figure.kind not in _NUMERIC:
        return False
    earlier = (each for numbers in established for each in numbers)
    if any((each.unit, each.values[0]) == (figure.unit, figure.values[0]) for each in earlier):
        return True
    return may_be_worked_out(text, figure) and follows_from(figure, established[-1])


def _is_decade(text: str, figure: Figure) -> bool:
    return figure.values[0] % 10 == 0 and text.startswith("s", figure.end)


def _may_be_sum(text: str, figure: Figure) -> bool:
    return not _is_decade(text, figure) and may_be_worked_out(text, figure)


def usual_forms(text: str, figure: Figure) -> list[str]:
    """How a record would hold the figure. Finding one of these spares reading all the others."""
    if figure.kind == "date":
        return [f"{y or ''}-{m:02}-{d:02}{end}" for y, m, d in figure.dates if d for end in ",\n t"]
    if figure.kind == "time":
        return [f" {minutes // 60:02}:{minutes % 60:02}:" for minutes in figure.values]
    if figure.kind == "weekday":
        return []
    value = float(figure.values[0])
    forms = [f" {text[figure.start : figure.end + 4]}"] if figure.kind == "measure" else []
    for numeral in (value, int(value)) if value.is_integer() else (value,):
        forms += f": {numeral}, ", f": {numeral}\n"
    return forms
