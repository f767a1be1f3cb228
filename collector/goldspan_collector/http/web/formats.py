"""Figures, times and traced content as a page shows them. What is unknown is a dash, never 0."""

import html
import json
import math
import re
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from goldspan_text.quantities import dollars

UNKNOWN = "–"
MAX_CHARS = 20_000


def show(value: Any, unit: str = "text") -> str:
    if value is None or value == "" or (isinstance(value, float) and not math.isfinite(value)):
        return UNKNOWN
    match unit:
        case "time":
            return f"{moment(value):%Y-%m-%d %H:%M:%S} UTC"
        case "share":
            if 0 < value < 0.0001:
                return "<0.01%"
            return f"{value:.2%}" if 0 < abs(value) < 0.001 else f"{value:.1%}"
        case "kappa":
            return f"{round(value, 2) + 0:.2f}"
        case "count":
            return f"{value:,.0f}"
        case "usd":
            return dollars(value)
        case "ms" | "seconds":
            return duration(value / 1000 if unit == "ms" else value)
        case "text":
            return ("yes" if value else "no") if isinstance(value, bool) else str(value)
        case _:  # A plain number, or one with a unit that is a word, such as "tokens".
            return f"{_number(value)} {'' if unit == 'number' else unit}".strip()


def moment(value: datetime | int | str) -> datetime:
    """From a datetime, nanoseconds or ISO 8601."""
    if isinstance(value, int):
        return datetime.fromtimestamp(value // 10**6 / 1000, UTC)
    return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC)


def ago(value: datetime | int | str) -> str:
    seconds = (datetime.now(UTC) - moment(value)).total_seconds()
    if abs(seconds) < 60:
        return "just now"
    length = "1 min" if abs(seconds) < 120 else duration(abs(seconds))
    return f"{length} {'ago' if seconds > 0 else 'ahead'}"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if abs(seconds) < 0.9995:
        return f"{_number(round(seconds * 1000, 2))} ms"
    if seconds < 120:
        return f"{_number(seconds)} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes / 1440:,.0f} days"


def content(value: Any, indent: int | None = 2) -> str:
    """Text as it is, anything else as JSON, and neither so long that it stalls a browser."""
    if not isinstance(value, str):
        value = json.dumps(value, indent=indent, ensure_ascii=False, default=str)
    return f"{value[:MAX_CHARS]}{left_out(value)}"


def with_code(text: str) -> Markup:
    """A message, with what it has between backticks set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape(text)))


def left_out(text: str) -> str:
    more = len(text) - MAX_CHARS
    return f"… [{more:,} more characters are in the download]" if more > 0 else ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
