"""Finds the figures in text: amounts, other numbers, dates, times and identifiers."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from goldspan_scorers.grounding.text import UNSPACED

Kind = Literal["amount", "measure", "number", "date", "time", "id", "address", "weekday", "state"]
# What was wrong with a claim, as failure modes group it.
ClaimKind = Literal["amount", "count", "date", "id", "statement"]
CLAIM_KINDS: dict[Kind, ClaimKind] = {
    "amount": "amount",
    "measure": "count",
    "number": "count",
    "date": "date",
    "time": "date",
    "weekday": "date",
    "id": "id",
    "address": "id",
    "state": "statement",
}
Date = tuple[int | None, int, int | None]  # Year, month, day.

_MONTH_NAMES = (
    "january jan enero janvier januar janeiro gennaio januari января",
    "february feb febrero fevrier februar fevereiro febbraio februari февраля",
    "march mar marzo mars marz marco maart марта",
    "april apr abril avril aprile апреля",
    "may mayo mai maio maggio mei мая",
    "june jun junio juin juni junho giugno июня",
    "july jul julio juillet juli julho luglio июля",
    "august aug agosto aout augustus августа",
    "september sep sept septiembre septembre setembro settembre сентября",
    "october oct octubre octobre oktober outubro ottobre октября",
    "november nov noviembre novembre novembro ноября",
    "december dec diciembre decembre dezember dezembro dicembre декабря",
)
MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
SCALES |= {"trillion": 1e12, "千": 1e3, "万": 1e4, "亿": 1e8, "億": 1e8, "lakh": 1e5, "crore": 1e7}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
NUMBER_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
NUMBER_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SPELLED = frozenset({*NUMBER_WORDS, *WEEKDAYS} - {"zero", "one", "hundred"})

_LETTER = f"[^\\W\\d_{UNSPACED}]"
_MONTH = f"(?:{'|'.join(sorted(MONTHS, key=len, reverse=True))})(?!{_LETTER})"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_ORDINAL = r"(?:st|nd|rd|th|er)"
_YEAR = r"(?:1[5-9]|20)\d\d(?!\d)"
_MERIDIEM = rf"[ap]\.?m(?!{_LETTER})"
_NUMERAL = (
    r"\d{1,3}(?:[ ']\d{3})+(?:[.,]\d\d?)?(?=\s?(?:[€₽]|eur|руб|kr|chf|usd|dollar))"
    r"|\d{1,3}(?:'\d{3})+(?:\.\d+)?|\d+(?:[.,]\d+){0,6}"
)
# Tried where a run of digits starts, in lower-case text.
_FIGURE = re.compile(
    rf"""(?P<iso>(?P<y>{_YEAR})\s?[-/.年년]\s?(?P<m>\d\d?)\s?[-/.月월]\s?(?P<d>\d\d?)(?!\d)t?)
    |(?!\d\d\d)(?:(?P<cjk>(?P<cm>\d\d?)\s?[月월]\s?(?P<cd>\d\d?)\s?[日号일])
    |(?P<slashed>(?P<a>\d\d?)(?P<mark>[/.-])(?P<b>\d\d?)(?P=mark)
        (?P<sy>{_YEAR}|(?<=/)\d\d(?!\d)))
    |(?P<time>(?P<h>[012]?\d)(?:(?::|\.(?=\d\d\s?{_MERIDIEM})|h(?=\d\d))(?P<min>[0-5]?\d)(?!\d)
        (?::\d\d(?:\.\d+)?z?)?|(?=\s?{_MERIDIEM}))(?:\s?(?P<half>{_MERIDIEM}))?)
    |(?P<named>(?P<nd>{_DAY})(?:{_ORDINAL}|\.)?[ -](?:of\ |de\ )?(?P<nm>{_MONTH})
        (?:\.?,?[ -](?:de\ )?(?P<ny>{_YEAR}))?))
    |(?P<number>(?P<numeral>{_NUMERAL})(?:\s?(?P<scale>{"|".join(SCALES)})(?![a-z/]))?)""",
    re.VERBOSE,
)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MONTH_BEFORE = re.compile(r"([^\W\d_]{3,10})\.? (?:the )?\Z")
_AFTER_MONTH = re.compile(
    rf"(?P<only>{_YEAR})|(?P<d>{_DAY})(?![\d:]|[.,]\d){_ORDINAL}?(?:\s?,?\s(?P<y>{_YEAR}))?"
)
_CODE_BEFORE = re.compile(r"(?<![a-z0-9])[0-9]*+[a-z][a-z0-9]*+[-_]?\Z")
_CODE_AFTER = re.compile(r"[a-z0-9]{1,64}(?:[-_][a-z0-9]{1,64}){0,8}")
_NOT_CODE = re.compile(r"x\d\d?|(?:mid|early|late|pre|post|top|under|over)-\w+")
_QUANTITY = re.compile(r"\d+(?:-\d{1,4})?(?:-[a-z-]+|[a-z]{1,4}(?:-[a-z-]+)?)?|\d+x\d+")
_CURRENCIES = "usd|eur|gbp|jpy|cny|inr|chf|cad|aud"
_SIGNS = "$€£¥₹₩₽"
_CURRENCY_ENDS = frozenset(_SIGNS + _CURRENCIES + ".")  # Spares most numbers the search.
_CURRENCY_BEFORE = re.compile(rf"(?:[{_SIGNS}]|\b(?:{_CURRENCIES}|rs\.?))\s?$")
_UNIT = re.compile(
    rf"(?P<money>\s?(?:[{_SIGNS}元円원]|美元|欧元|ドル|руб|доллар"
    rf"|(?:{_CURRENCIES}|dollars?|dolares|euros?|yen)\b))"
    r"|[ -]?(?:(?P<percent>%|per ?cent)|(?P<day>天|日|个工作日)|(?:business |working |calendar |)"
    r"(?P<unit>minute|hour|day|night|week|month|year|kg|lb|gb|tb|mb|point|mile)s?\b)"
)
# A short cut for the commonest figure in a record: a number that is the whole of its field.
_PLAIN = re.compile(r"(?<=: )\d++(?:\.\d++)?(?=, )")
_SPELLED = re.compile(
    rf"\b(?:(?P<weekday>{'|'.join(WEEKDAYS)})|(?P<first>{'|'.join(NUMBER_WORDS)})"
    rf"(?:[ -](?P<second>{'|'.join(NUMBER_WORDS)}))?)\b"
)


class Figure(NamedTuple):
    kind: Kind
    start: int
    end: int
    values: tuple[float, ...] = ()  # Each way to read it; for a time, minutes after midnight.
    dates: tuple[Date, ...] = ()
    step: float = 1  # The worth of its last digit.
    unit: str = ""  # "money" for an amount.


def find_figures(text: str) -> list[Figure]:
    """The figures of normalised, lower-case text, in order."""
    # One byte for each character: `find` is many times quicker than a pattern's search.
    digits = text.encode("ascii", "replace").translate(_DIGITS_AS_ZERO)
    figures, done = [], 0
    while (at := digits.find(b"0", done)) >= 0:
        if plain := _PLAIN.match(text, at):
            values, step = _numbers(plain[0])
            figure = Figure("number", at, plain.end(), values, (), step)
        else:
            before = text[max(done, at - 24) : at]
            figure = _after_month(text, at, before) or _read(text, at, before)
        figures.append(figure)
        done = figure.end
    return figures


def find_spelled(text: str) -> Iterator[Figure]:
    """Weekdays, and numbers in words that have a unit: "ten days", but not "one of two"."""
    for found in _SPELLED.finditer(text):
        if found["weekday"]:
            yield Figure("weekday", *found.span(), (WEEKDAYS.index(found[0]),))
        elif (unit := _unit(text, found.end())) and not _is_tail(text, found):
            first, second = NUMBER_WORDS[found["first"]], NUMBER_WORDS.get(found["second"], 0)
            value = first * second if second == 100 else first + second
            yield Figure(
                "amount" if unit == "money" else "measure", *found.span(), (value,), unit=unit
            )


def _is_tail(text: str, found: re.Match[str]) -> bool:
    """Whether the words are only the end of a longer number: "two hundred and fifty"."""
    before = text[max(0, found.start() - 14) : found.start()]
    return found["first"] == "hundred" or "hundred" in before or "thousand" in before


def _unit(text: str, at: int) -> str:
    found = _UNIT.match(text, at)
    return (found["unit"] or found.lastgroup or "") if found else ""


def _after_month(text: str, at: int, before: str) -> Figure | None:
    if before[-1:] != " ":
        return None
    word = before.removesuffix("the ").rstrip(". ").rpartition(" ")[2].lstrip("(*\"'")
    if word not in MONTHS or not (name := _MONTH_BEFORE.search(before)):
        return None
    if not (found := _AFTER_MONTH.match(text, at)):
        return None
    date = (_whole(found["only"] or found["y"]), MONTHS[word], _whole(found["d"]))
    return Figure("date", at - len(name[0]), found.end(), dates=(date,))


def _read(text: str, at: int, before: str) -> Figure:
    found = _FIGURE.match(text, at)
    assert found  # Any digit starts a number.
    end, form = found.end(), found.lastgroup
    last, following = before[-1:], text[end : end + 1]
    priced = before.rstrip()[-1:] in _CURRENCY_ENDS and _CURRENCY_BEFORE.search(before[-5:])
    glued = last.isalpha() or last in ("-", "_") or following.isalnum() or following in ("-", "_")
    if glued and not priced:
        code = _code(text, at, before, form)
        if code:
            return code
    if form == "time":
        return Figure("time", at, end, _minutes(int(found["h"]), found["min"], found["half"]))
    if form != "number":
        return Figure("date", at, end, dates=_dates(found))
    values, step = _numbers(found["numeral"])
    unit = "money" if priced else _unit(text, end)
    kind: Kind = "amount" if unit == "money" else "measure" if unit else "number"
    if scale := SCALES.get(found["scale"]):
        unscaled = values if kind != "amount" and len(found["scale"]) == 1 else ()  # 5 m: metres.
        values, step = (*(round(value * scale, 4) for value in values), *unscaled), step * scale
    return Figure(kind, at, end, values, (), step, unit)


def _code(text: str, at: int, before: str, form: str | None) -> Figure | None:
    """An identifier such as HAT084 or ORD-7731, as against 5kg, 30-day or 3-5."""
    prefix = _CODE_BEFORE.search(before)
    rest = _CODE_AFTER.match(text, at)
    assert rest
    if not prefix and (form != "number" or _QUANTITY.fullmatch(rest[0])):
        return None
    if prefix and _NOT_CODE.fullmatch(prefix[0] + rest[0]):
        return None
    if prefix and form != "number" and prefix[0].endswith("-"):
        return None
    return Figure("id", at - len(prefix[0]) if prefix else at, rest.end())


def _dates(found: re.Match[str]) -> tuple[Date, ...]:
    if found["iso"]:
        return ((int(found["y"]), int(found["m"]), int(found["d"])),)
    if found["cjk"]:
        return ((None, int(found["cm"]), int(found["cd"])),)
    if found["named"]:
        return ((_whole(found["ny"]), MONTHS[found["nm"]], int(found["nd"])),)
    year, first, second = int(found["sy"]), int(found["a"]), int(found["b"])
    year += 2000 if year < 100 else 0
    return ((year, first, second), (year, second, first))


def _minutes(hour: int, minute: str | None, half: str | None) -> tuple[float, ...]:
    if half:
        hours = [hour % 12 + 12 * half.startswith("p")]
    else:
        hours = [hour % 24, hour + 12] if 0 < hour < 12 else [hour % 24]
    return tuple(each * 60 + int(minute or 0) for each in hours)


def _numbers(numeral: str) -> tuple[tuple[float, ...], float]:
    """The readings of a numeral, likeliest first: 1.250 is a thousand times more in German."""
    if numeral.isdigit():
        return (float(numeral),), 1
    *groups, last = numeral.replace(" ", "").replace("'", "").replace(",", ".").split(".")
    whole = float("".join(groups) + last)
    if not groups:
        return (whole,), 1
    fraction, step = float(f"{''.join(groups)}.{last}"), 10.0 ** -min(len(last), 12)
    if len(last) != 3 or groups[0] == "0" or ("," in numeral and "." in numeral):
        return (fraction,), step
    if len(groups) > 1:
        return (whole,), 1
    return ((whole, fraction), 1) if "," in numeral else ((fraction, whole), step)


def _whole(digits: str | None) -> int | None:
    return int(digits) if digits else None
