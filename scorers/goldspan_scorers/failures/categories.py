"""Sorts errors into a fixed list of categories, which can be shown where their text cannot."""

import re

from goldspan_text.templates import signature

_STATUS = re.compile(r"\b[45]\d\d\b")  # A template keeps no other such number.
_OF_OUTAGES = ("timeout", "rate limit", "no connection", "not available")
_OUTAGE_TYPE = re.compile("Timeout|RateLimit|Throttl|Connect|Overloaded|Unavailable|ServerError")
_CATEGORIES = {  # The first that matches the template's signature is used.
    name: re.compile(rf"\b(?:{pattern})")
    for name, pattern in {
        "timeout": "timed? ?out|etimedout|deadline",
        "rate limit": "rate limit|too many request|throttl|quota",
        "no connection": "connect|econn|unreachable|network|resolve host",
        "not authorized": "unauth|forbidden|denied|not authori|authenticat|permission|credential",
        "not found": r"not found|no such|(?:not|t) exist|unknown|not find|no \w+(?: \w+)? found",
        "already done": "already|duplicate|unique constraint",
        "not enough": "not enough|insufficient|too low|out of stock|sold out",
        "not available": "not available|unavailable|overloaded|is down",
        "mismatch": "mismatch|(?:not|t|should|must) (?:match|add up|equal)",
        "over a limit": "exceed|too (?:long|large|many|big)|maximum",
        "expired": "expired",
        "not allowed": "can(?:not| t) be|not (?:allowed|permitted|supported|eligible)|unsupported",
        "invalid input": "invalid|validation|not (?:a )?valid|missing|required|must|should|syntax",
    }.items()
}


def is_outage(error_type: str | None, text: str) -> bool:
    """Whether a model's error is the provider's, so that the same request may work later."""
    category = category_of(text) or ""
    if category.startswith("status"):
        return category.startswith(("status 5", "status 408", "status 429"))
    return category in _OF_OUTAGES or bool(_OUTAGE_TYPE.search(error_type or ""))


def category_of(text: str) -> str | None:
    """Takes an error's template. Templates with one signature get one category."""
    words = signature(text)
    if "errno" not in words and (status := _STATUS.search(words)):
        return f"status {status[0]}"
    return next((name for name, pattern in _CATEGORIES.items() if pattern.search(words)), None)
