"""Finding card numbers and personal data in text by their shape, in linear time.

Each pattern starts only at the edge of a word and never backtracks far.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple


class Detector(NamedTuple):
    label: str
    pattern: re.Pattern[str]  # Its group "it", if that took part, is the secret; else the match.
    # Returns the secret in a normal form, or None if the match is a false positive.
    identify: Callable[[re.Match[str]], str | None]
    # A looser pattern for `prefilter`. It must match wherever there is a secret, also in JSON and
    # in protobuf that is read as Latin-1.
    mark: str


def secret_span(match: re.Match[str]) -> tuple[int, int]:
    return match.span(match.lastgroup) if match.lastgroup == "it" else match.span()


def as_written(match: re.Match[str]) -> str:
    return match.string[slice(*secret_span(match))]


WORD_START = (
    r"(?:(?<![\w-])|(?<=\\[nrt]))"  # In JSON that was cut short, a line break is still "\n".
)

_CARD = re.compile(
    rf"""{WORD_START}(?<!\d\.)[2-6]\d{{3}}
    (?:\d{{9,15}} | ([ \xa0-])(?:\d{{4}}\1\d{{4}}\1\d{{4}} | \d{{6}}\1\d{{4,5}}))
    (?!\w|[.-]\d)""",
    re.VERBOSE | re.ASCII,
)
_CARD_ISSUERS = re.compile(
    r"4(\d{12}|\d{15}|\d{18})|(5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(35|6\d)\d{14,17}"
)
_REFERENCE = re.compile(
    r"(order|invoice|tracking|parcel|shipment|ticket|serial|imei)"
    r"[ _-]?(id|no\.?|num|number)?( is)?[\s\"'\\:=#]{0,6}$",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"[A-Z]{0,3}[\d\s#.()+-]*+")
_OF_A_CARD = re.compile(r"card|visa|amex", re.IGNORECASE)
_ID_NAME = re.compile(r"(^|[._-])(?i:id)$|[a-z]I[dD]$")


def is_reference(before: str) -> bool:
    """Whether the text ends in words that introduce an order number or a similar reference."""
    return bool(_REFERENCE.search(before[-32:]))


def is_bare_number(value: str) -> bool:
    """Whether a value is only a number. A field such as "ticket" may hold free text instead."""
    return bool(_BARE_NUMBER.fullmatch(value))


def is_id(key: str, value: str) -> bool:
    """Whether an attribute or a JSON member is a numeric id: one in ten passes a card's check."""
    return value.isdigit() and bool(_ID_NAME.search(key[-3:])) and "card" not in key.lower()


def _follows_reference(match: re.Match[str]) -> bool:
    return is_reference(match.string[max(match.start() - 32, 0) : match.start()])


def _card(match: re.Match[str]) -> str | None:
    digits = re.sub(r"\D", "", match[0])
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    if not (luhn and _CARD_ISSUERS.fullmatch(digits)):
        return None
    # "The card for my order is 4111 1111 1111 1111"
    spelt_as_card = match[1] and _OF_A_CARD.search(match.string, match.start() - 48, match.start())
    return digits if spelt_as_card or not _follows_reference(match) else None


CARDS = Detector("CARD", _CARD, _card, r"[2-6]\d{3}(?:(?:[ -]|\xc2\xa0)?\d){9}")

_SSN = re.compile(
    rf"{WORD_START}(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}(?![\w-])", re.ASCII
)
SSNS = Detector(
    "SSN",
    _SSN,
    lambda match: None if _follows_reference(match) else match[0].replace("-", ""),
    r"\d{3}-\d\d-\d{4}",
)

EMAILS = Detector(
    "EMAIL",
    re.compile(
        r"(?:(?<![\w.%+\\-])|(?<=\\[nrt]))\w[\w.%+'-]{0,63}+@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}\b"
    ),
    lambda match: match[0].lower(),
    "@",
)

_PHONE = re.compile(
    rf"""{WORD_START}(?<!\d[.,:])(?:
        \+[1-9]\d{{0,2}}(?:[ .-]?\(\d{{1,4}}\))?(?:[ .-]?\d){{6,12}}  # With a country code.
      | (?:1[ .-])?(?:\([2-9]\d\d\)[ ]?|[2-9]\d\d[.-])\d{{3}}[.-]\d{{4}}  # North America.
      | [2-9]\d\d[ ]\d{{3}}[ ]\d{{4}}
      | (?:\(0\d{{1,4}}\)[ ]?|0\d{{1,4}}[ ])\d(?:[ ]?\d){{5,7}}  # With a trunk prefix.
    )(?!\w|[.,:-]\d)""",
    re.VERBOSE | re.ASCII,
)


def _phone(match: re.Match[str]) -> str | None:
    digits = re.sub(r"\D", "", match[0])
    amount = match[0].count(".") == 1 and re.search(r"\.\d\d?$", match[0])
    # The last nine digits are the same with and without the country code.
    return None if len(digits) < 9 or amount or _follows_reference(match) else digits[-9:]


PHONES = Detector("PHONE", _PHONE, _phone, r"(?:\d[ .()-]*){9}")


def custom_pattern(pattern: str) -> Detector:
    """A user's own pattern. It has no mark, so it runs on every text."""
    return Detector("REDACTED", re.compile(pattern), as_written, "")


def named_values(names: Collection[str]) -> Detector:
    """For text that is not whole JSON: a dictionary's repr, or JSON that was cut short."""
    either = "|".join(map(re.escape, sorted(names)))
    pattern = rf"""["'](?:{either})\\{{0,7}}["']\s{{0,8}}:\s{{0,8}}\\{{0,7}}(?:(")|('))?"""
    pattern += r"""(?P<it>(?(1)[^"\\]++|(?(2)[^'\\]++|-?\d[\d.]*+)))"""
    # Letters beyond ASCII may be escaped or in another case, so the mark leaves them out.
    parts = (max(re.split(r"[^ -~]", name), key=len) for name in sorted(names))
    mark = f"(?i){'|'.join(map(re.escape, parts))}"
    return Detector("REDACTED", re.compile(pattern, re.IGNORECASE), as_written, mark)
