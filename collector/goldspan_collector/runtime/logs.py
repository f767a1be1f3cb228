"""The collector's own log: one entry a line, without secrets, and without endless repeats."""

import json
import logging
import os
import re
import sys
import threading
import traceback
from collections import OrderedDict
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal
from urllib.parse import unquote

from goldspan_collector.access import FIGURES_KEY_VARIABLE, INGEST_KEY_VARIABLE, KEY_VARIABLE
from goldspan_collector.times import iso
from goldspan_scorers.providers.endpoint import KEY_VARIABLES

LogFormat = Literal["text", "json"]

_KEY_VARIABLES = (
    *(KEY_VARIABLE, INGEST_KEY_VARIABLE, FIGURES_KEY_VARIABLE),
    *chain(*KEY_VARIABLES.values()),
)
_PASSWORDS = re.compile(r"(://[^\s/:@]*:)([^\s/]+)(?=@)|([?&]password=)([^\s&'\"]+)")
_TRACE_ID = re.compile(r"\btrace ([0-9a-f]{32})\b")
_VARYING = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*")  # Ids, counts, ports and times.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_MAX_CHARACTERS = 10_000
_FREE_REPEATS = 5
_REPEAT_SECONDS = 300
_REMEMBERED_MESSAGES = 1000

logger = logging.getLogger(__name__)


def start_logging(log_format: LogFormat) -> None:
    """Takes over all logging, with Python's warnings and the exceptions that nobody catches."""
    logging.basicConfig(handlers=[log_handler(log_format)], force=True)
    logging.getLogger("goldspan_collector").setLevel(logging.INFO)
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: _uncaught(error)
    sys.unraisablehook = lambda caught: _uncaught(caught.exc_value)
    threading.excepthook = lambda caught: _uncaught(caught.exc_value)


def log_handler(log_format: LogFormat) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.addFilter(_Repeats())
    handler.setFormatter(_Formatter(log_format))
    return handler


def without_secrets(text: str) -> str:
    """Hides the keys of this process, and the password of any address."""
    secrets = {os.environ.get(name, "").strip() for name in _KEY_VARIABLES}
    for found in _PASSWORDS.finditer(" ".join([*sys.argv, *os.environ.values()])):
        secrets |= {password := found[2] or found[4], unquote(password)}
    text = _PASSWORDS.sub(r"\1\3[secret]", text)
    for secret in sorted((each for each in secrets if len(each) > 3), key=len, reverse=True):
        # A short one may be a part of ordinary words.
        pattern = re.escape(secret) if len(secret) > 11 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, "[secret]", text)
    return text


def _uncaught(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        logger.error("An exception was not caught", exc_info=error)


@dataclass
class _RepeatCount:
    seen: float = 0
    written: float = 0
    in_a_row: int = 0
    left_out: int = 0


class _Repeats(logging.Filter):
    """Of warnings that differ only in their numbers, passes the first few, then one at times."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: OrderedDict[tuple[object, ...], _RepeatCount] = OrderedDict()
        self._lock = threading.RLock()  # A finalizer may log while this thread holds it.

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        cause = record.exc_info and record.exc_info[0]
        key, now = (record.name, _VARYING.sub("0", _message(record)[:200]), cause), record.created
        with self._lock:
            count = self._counts[key] = self._counts.pop(key, _RepeatCount())
            if len(self._counts) > _REMEMBERED_MESSAGES:
                self._counts.popitem(last=False)
            count.in_a_row = count.in_a_row + 1 if abs(now - count.seen) < _REPEAT_SECONDS else 1
            count.seen = now
            if count.in_a_row > _FREE_REPEATS and abs(now - count.written) < _REPEAT_SECONDS:
                count.left_out += 1
                return False
            if count.left_out:
                record.repeats = count.left_out
            count.written, count.left_out = now, 0
        return True


class _Formatter(logging.Formatter):
    def __init__(self, log_format: LogFormat) -> None:
        super().__init__()
        self._as_json = log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        if self._as_json:
            return json.dumps(entry)
        line = f"{entry['time']} {entry['level'].upper()} {_printable(entry['message'])}"
        if "repeats" in entry:
            line += f" (and {entry['repeats']} like it since the last)"
        # Only a line of our own starts at the margin.
        below = [f"    | {_printable(each)}" for each in entry.get("exception", "").splitlines()]
        return "\n".join([line, *below])


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "time": iso(int(record.created * 1e9)),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": _safe(_message(record).strip()),
        "thread": record.threadName,
    }
    if found := _TRACE_ID.search(entry["message"]):
        entry["trace_id"] = found[1]
    if record.exc_info and (error := record.exc_info[1]):
        entry["exception_type"] = type(error).__name__
        entry["exception"] = _safe("".join(traceback.format_exception(error)))
    for name, value in vars(record).items():  # What was given as `extra`.
        if name not in _STANDARD:
            entry.setdefault(name, value if isinstance(value, int | None) else _safe(str(value)))
    return entry


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception:  # Logging's own report of this would print the arguments as they are.
        return str(record.msg)


def _safe(text: str) -> str:
    """A long text keeps both ends, since a traceback names its cause last."""
    text, half = without_secrets(text), _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} [cut] {text[-half:]}"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
