"""Recognises a number that was worked out from the evidence: a total, a difference, a share.

With enough operands any number can be reached, and a changed amount would pass for a total. So the
sums are tried from the likeliest kind to the least, and a kind counts only while its results are
too sparse around the number to hit it by chance.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations

from goldspan_scorers.grounding.evidence import Evidence
from goldspan_scorers.grounding.figures import NUMBER_WORDS, Figure
from goldspan_scorers.grounding.text import words
from goldspan_traces.redaction.prefilter import quick_search

_KEY = re.compile(r"""(?<![a-z_ ])([a-z_ ]*+)["']?[:=] ?["']?-?$""")
_MONEY = re.compile(
    "price|amount|total|cost|fee|balance|tax|refund|charge|paid|shipping|discount|credit|fare"
    "|limit|spent|deposit|due|cents"
)
_COUNT = re.compile("quantity|qty|count$|nights|units|seats$|months|guests")
_RATE = re.compile("percent|pct|rate")
_WORKED_OUT = re.compile(
    r"total|sum|together|combined|in all|overall|differen|remain|left|more|less|extra|sav|after"
    r"|both|each|per |average|additional|refund|balance|owe|come|cost|pay|=|\+|×|gesamt|zusammen"
)
_find_worked_out = quick_search(_WORKED_OUT)
_OTHER_SCRIPT = re.compile(r"[^\x00-\u024f€]")  # Whose words for a total are not known here.
_PRICE = r"[$€£]?(\d{1,3}(?:,\d{3}){1,4}|\d{1,12})(\.\d\d)?"
_SUM = rf"{_PRICE}(?: ?\+ ?{_PRICE})+"
_SUM_BEFORE = re.compile(rf"(?:^|[a-z:] |\()(?P<sum>{_SUM}) ?= ?[*$€£]*\Z")
_SUM_AFTER = re.compile(rf"\** \((?P<sum>{_SUM})\)")
_NUMERIC_FIELD = re.compile(r"([a-z_ ]{1,60}): (\d+(?:\.\d+)?)(?=, |$)")
_MOST_OPERANDS = 40
_MOST_CHANCE = 0.15


def may_be_worked_out(text: str, figure: Figure) -> bool:
    """Whether a figure is a price, or its claim speaks of a total or the like."""
    return _is_price(figure) or _speaks_of_sums(text)


def written_sum(text: str, figure: Figure) -> float | None:
    """The true result of the addition that a claim shows for a figure: "$327 ($198 + $129)"."""
    if "+" not in text:
        return None
    before = text[max(0, figure.start - 120) : figure.start]
    if not (found := _SUM_AFTER.match(text, figure.end) or _SUM_BEFORE.search(before)):
        return None
    return sum(float("".join(each).replace(",", "")) for each in re.findall(_PRICE, found["sum"]))


def totals_of_named(ids: Sequence[str], passages: Sequence[str]) -> list[float]:
    """For "flights A1 and B2 cost $327": the sum of each price over the records with those ids."""
    if not 1 < len(ids) <= 4:
        return []
    records = []
    for name in ids:
        own = (text for passage in passages if f": {name}," in (text := passage.lower()))
        records.append(dict(_NUMERIC_FIELD.findall(next(own, ""))))
    shared = (key for key in records[0] if all(key in record for record in records))
    return [sum(float(record[key]) for record in records) for key in shared if _MONEY.search(key)]


def follows_from(figure: Figure, stated: Sequence[Figure]) -> bool:
    """Whether an amount is the sum or difference of two among a few that were just discussed."""
    prices = list(dict.fromkeys(_prices(stated)))[:_MOST_OPERANDS]
    results = [each for a, b in combinations(prices, 2) for each in (a + b, abs(a - b))]
    return _is_price(figure) and _is_among(figure, [results], _MOST_CHANCE / 3)


def _is_among(figure: Figure, kinds: Iterable[Iterable[float]], most_chance: float) -> bool:
    """Whether the first kind of result that has the figure is too sparse to have it by chance."""
    value = figure.values[0]
    reach = max(value / 4, 5 * figure.step)
    for results in kinds:
        near = {round(each, 2) for each in results if abs(each - value) <= reach}
        if any(abs(each - value) < 0.011 for each in near):
            grid = 1 if value % 1 == 0 else 0.01
            rivals = sum(grid < 1 or each % 1 == 0 for each in near) - 1
            return rivals * grid / (2 * reach) <= most_chance
    return False


class Ledger:
    """The numbers of the evidence, by what they stand for."""

    def __init__(self, text: str, figures: Iterable[Figure], evidence: Evidence) -> None:
        self._columns: dict[str, list[float]] = defaultdict(list)
        self._money: dict[str, list[float]] = {}
        self._counts = {float(length) for length in evidence.lengths if 1 < length < 10}
        self._list_totals = [total for key, total in evidence.list_totals if _MONEY.search(key)]
        self._rates: set[float] = set()
        for figure in figures:
            before = text[max(0, figure.start - 32) : figure.start]
            keyed = (":" in before or "=" in before) and _KEY.search(before)
            self._add(keyed[1].strip() if keyed else "", figure, text[figure.end : figure.end + 8])

    def _add(self, key: str, figure: Figure, after: str) -> None:
        value = figure.values[0]
        if after.lstrip().startswith(("%", "percent")) or _RATE.search(key):
            self._rates.add(value if value < 1 else value / 100)
        if _COUNT.search(key) and "discount" not in key:
            self._counts.add(value)
        elif _is_price(figure) or _MONEY.search(key):
            self._money.setdefault(key, []).append(value)
        elif not key and value in range(2, 13):
            self._counts.add(value)
        self._columns[key].append(value)

    def explains(
        self, text: str, figure: Figure, before: list[Figure], after: list[Figure]
    ) -> bool:
        """`text` is the claim; the lists hold the answer's supported figures on either side."""
        value = figure.values[0]
        priced = _is_price(figure)
        if priced and any(value * 100 in self._columns[key] for key in self._cents_keys()):
            return True
        kinds = (
            self._amounts(text, before, after)
            if priced
            else self._others(text, figure, before + after)
        )
        return _is_among(figure, kinds, _MOST_CHANCE)

    def _cents_keys(self) -> list[str]:
        return [key for key in self._money if key.endswith(("cents", "amount", "minor"))]

    def _amounts(
        self, text: str, before: list[Figure], after: list[Figure]
    ) -> Iterator[Iterable[float]]:
        stated = before + after
        shown = _prices(stated)[-_MOST_OPERANDS:]
        yield accumulate(reversed(_prices(before)[-6:]))
        yield accumulate(_prices(after)[:6])
        counts = {each.values[0] for each in stated if each.kind in ("number", "measure")}
        counts = set(sorted(each for each in counts | self._counts if each > 1)[:8])
        totals = {value for key in self._money if "total" in key for value in self._money[key]}
        yield _combined(shown)
        columns = list(self._money.values())[:_MOST_OPERANDS]
        sums = [sum(column) for column in columns if len(column) > 1] + self._line_totals()
        yield [*sums, *self._list_totals]
        yield _multiplied([each for each in shown if each not in totals], counts)
        if not _speaks_of_sums(text):
            return
        money = list(dict.fromkeys(each for column in columns for each in column))
        if "total" in text and totals and len(money) < 8 and not shown:
            return  # The evidence gives the total, and the answer gives another with no working.
        yield [each * count for count in _spelled(text) for each in money]
        runs = [each for column in columns for each in _runs(column[:_MOST_OPERANDS])]
        yield [*runs, *_multiplied(_runs(shown), counts)]
        money = [*sums, *money][:_MOST_OPERANDS]
        yield self._shares([*shown, *money])
        yield [result for a in shown for b in money for result in (a + b, abs(a - b))]
        yield [*_combined(money), *_multiplied([v for v in money if v not in totals], counts)]
        yield _multiplied([*runs, *_combined(shown)], counts)

    def _others(
        self, text: str, figure: Figure, stated: Sequence[Figure]
    ) -> Iterator[Iterable[float]]:
        shown = [each.values[0] for each in stated if each.kind == figure.kind][-_MOST_OPERANDS:]
        yield [a * b for a in _spelled(text) for b in sorted(self._counts)[:2]]  # So many each.
        yield [sum(column) for key, column in self._columns.items() if key]
        yield _combined(shown)
        numbers = [each for column in self._columns.values() for each in column]
        if len(numbers) <= 6:
            yield _combined(numbers)

    def _line_totals(self) -> list[float]:
        """Price times quantity for each line of an order, their sum, and that with each charge."""
        totals = []
        charges = [column[0] for column in self._money.values() if len(column) == 1][:4]
        counted = [column for key, column in self._columns.items() if _COUNT.search(key)][:4]
        for prices in list(self._money.values())[:_MOST_OPERANDS]:
            for counts in counted:
                if len(counts) == len(prices) > 1:
                    lines = [price * count for price, count in zip(prices, counts, strict=True)]
                    totals += [*lines, *_combined([sum(lines), *charges]), sum(lines)]
        return totals

    def _shares(self, amounts: Sequence[float]) -> list[float]:
        rates = sorted(self._rates)[:8]
        return [each * by for each in amounts for r in rates for by in (r, 1 + r, 1 - r)]


def _speaks_of_sums(text: str) -> bool:
    return bool(_find_worked_out(text) or (not text.isascii() and _OTHER_SCRIPT.search(text)))


def _spelled(text: str) -> list[int]:
    return [count for word in set(words(text)) if (count := NUMBER_WORDS.get(word, 0)) > 1]


def _is_price(figure: Figure) -> bool:
    return figure.kind == "amount" or figure.step == 0.01


def _prices(figures: Iterable[Figure]) -> list[float]:
    return [each.values[0] for each in figures if _is_price(each)]


def _runs(values: Sequence[float]) -> list[float]:
    """The sums of two or more neighbours."""
    return [each for at in range(len(values)) for each in list(accumulate(values[at:]))[1:]]


def _combined(values: Sequence[float]) -> list[float]:
    pairs = [each for a, b in combinations(values, 2) for each in (a + b, abs(a - b))]
    less_one = [abs(sum(values) - 2 * each) for each in values] if len(values) > 2 else []
    return [*_runs(values), *pairs, *less_one]


def _multiplied(values: Sequence[float], counts: set[float]) -> list[float]:
    return [each for value in values for by in counts for each in (value * by, value / by)]
