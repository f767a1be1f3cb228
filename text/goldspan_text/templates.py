"""Turns an error message into a template: its cause, without its ids, numbers, dates and values.

A template depends on one message alone, so it is the same in every process and in any order. A
template miner such as Drain changes its templates as messages arrive, and joins those that differ
in one word, such as an HTTP status.
"""

import re
from collections.abc import Iterable

MAX_TEMPLATE_CHARACTERS = 160
_MAX_MESSAGE_CHARACTERS = 4000
_MAX_LINE_CHARACTERS = 600

PLACEHOLDER = re.compile(r"<(?:n|id|date|time|value|url|email|path)>")

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|</?(?:tool_use_)?error>")
# What frameworks put around a tool's own message.
_PREFIX = re.compile(
    r"(?:\W{0,4}(?:tool )?(?:error|exception|failed|fatal)\W{0,2}[:!\]]\s*"
    r"|an error occurred while running the tool\. please try again\.\s*"
    r"|error (?:executing|calling|invoking|running) tool \S+?(?: with kwargs .* with error)?:\s*)+",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"\s*(?:Please fix (?:your mistakes|the error)|Fix the errors and try).*", re.S
)
_REPR = re.compile(r"((?:\w+\.)*[A-Z]\w*)\((['\"])(.*)\2,?\)", re.S)
_CLASS = re.compile(r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Timeout|Retry))(?::\s*|$)")
_BODY_MESSAGE = re.compile(
    r"""["'](?:message|msg|detail|error|error_description)["']:\s*(["'])((?:\\.|(?!\1).)+)"""
)
_TRACEBACK = "Traceback (most recent call last)"
_EXIT = re.compile(
    r"(?:command |process )?(?:failed |exited )?(?:with )?exit(?:ed)? \w* ?-?\d+\W*", re.I
)
_TELLING = re.compile(
    r"(?-i:[a-z]Error\b|[a-z]Exception\b)|\berror\b ?[:\[A-Z]|\bfatal:|not found|no such|denied"
    r"|\bcannot\b|timed out|\bpanic",
    re.IGNORECASE,
)
_TEST_FAILURE = re.compile(r"^(?:FAILED \S+::|=+ FAILURES =+|=* ?\d+ failed\b|--- FAIL:)", re.M)
_VALIDATION = re.compile(r"\d+ validation errors? for (\S+)\n(\S+)\n\s+([^\[\n]+)")
_SHELL = re.compile(r"^(?:/\S+/)?(?:ba|z|da)?sh: (?:line \d+: |\d+: )?\S+(?=: )")

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d| UTC| GMT)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]+\b"
# Tried together, from left to right. `keep` matches what names a cause despite its digits.
_VARIABLE = re.compile(
    "|".join(
        f"(?P<{name}>{pattern})"
        for name, pattern in {
            "keep": PLACEHOLDER.pattern
            + r"|(?i:\b(?:http(?:/[\d.]+)?(?: error)?|status(?:[ _]code)?|error(?: code)?|returned"
            r"|responded with)[ :=]{1,3}[45]\d\d\b(?![.,]\d))"
            r"|(?:^|(?<=['(]))[45]\d\d(?=:? [A-Z]|\)|$)"
            r"|\b[45]\d\d(?= (?:Client|Server|Bad|Not|Too|Internal|Service|Gateway|Forb|Unauth))"
            r"|\b(?i:utf-?8|base64|sha256|oauth2|ipv[46]|s3|2fa|(?:int|float)(?:32|64))\b"
            r"|\b(?:TS\d{4}|ORA-\d{5})\b",
            "url": r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"<>)]*[^\s'\"<>).,:;]",
            "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
            "value": r"(?<!\w)[bu]?(?:'(?![45]\d\d [A-Z])(?:[^']|(?<=\w)'(?=\w))*'|\"[^\"]*\""
            r"|`[^`]*[`']|“[^”]*”|‘[^’]*’)(?!\w)"
            r"|\{.*\}|\[(?!Errno)[^\[\]]*\]|<[^<>]*>",
            "date": rf"\b\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T ]{_CLOCK})?|\b\d\d?[/.]\d\d?[/.]\d{{4}}\b"
            rf"|\b(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})\b(?:,? \d{{4}})?"
            r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b",
            "time": rf"\b{_CLOCK}",
            "path": r"(?<![\w/])(?:(?:[A-Za-z]:\\|~?/|\.\.?/)[\w.@~/\\-]*\w/?"
            r"|[\w.@-]+(?:/[\w.@-]+){2,}"
            r"|[\w./-]+\.(?:py|[cm]?[jt]sx?|json|ya?ml|toml|md|txt|csv|go|rs|java|rb|[ch]|cpp|html"
            r"|css|sh|sql|pdf|png|jpg|xlsx?|docx?|log|cfg|ini)\b)(?::\d+){0,2}",
            "n": r"(?<![\w#])[-+]?[$€£¥]?\d+(?:[.,]\d+)*(?:%|[mµn]?s|[mhdk]|[KMG]i?B)?(?![\w-]*\w)",
            "id": r"#?(?<!\w)(?=[\w-]*\d)\w+(?:[-.:]\w*\d\w*|-\w+)*|\b[a-f]{8,}\b"
            r"|\b(?:[a-z][\w-]*\.)+(?:com|org|net|io|dev|internal|local)\b",
        }.items()
    )
)
_NAMED = re.compile(
    rf"\b((?:for|named|called|[Uu]ser|[Cc]ustomer|[Cc]ity|in|from|to) ){_NAME}(?: {_NAME})*"
    r"|\b((?i:reservation|booking|order|ticket|reference|sku|id|coupon|airport):? )[A-Z]{3,10}\b"
)
_LIST = re.compile(rf"({PLACEHOLDER.pattern})(?:(?:, ?| |,? and |,? or ){PLACEHOLDER.pattern})+")
_AS_A_VALUE = r"(?=$|[.,:;)]| (?:not|does|is|was|has|already)\b)"


def cause_of(message: str) -> tuple[str | None, str]:
    """Returns the exception's class if the message names it, and the line that says the cause."""
    half = _MAX_MESSAGE_CHARACTERS // 2
    text = message if len(message) <= 2 * half else f"{message[:half]}\n{message[-half:]}"
    text = _ADVICE.sub("", _TERMINAL_CODE.sub("", text)).strip()
    text = _without_prefix(text) or text
    if found := _REPR.fullmatch(text):
        name, inner = found[1].rpartition(".")[2], found[3].replace("\\n", "\n")
        return name, f"'{inner}'" if name == "KeyError" else _line(_without_prefix(inner))
    line = _without_prefix(_line(text))
    if found := _CLASS.match(line):
        return found[1], _without_prefix(line[found.end() :])
    return None, line


def template(line: str, values: Iterable[str] = ()) -> str:
    """Replaces what varies between occurrences. `values` are those that the line may echo."""
    line = " ".join(line[:_MAX_LINE_CHARACTERS].split())
    if found := re.fullmatch(r"(['\"])([^'\"]+ [^'\"]+ [^'\"]+)\1", line):
        line = found[2]
    for value in sorted({each for each in values if each in line}, key=lambda v: (-len(v), v)):
        if len(value) >= 2 and value != line and not _VARIABLE.fullmatch(value):
            # A plain word may be in the message by chance, so it has to stand where values do.
            after = _AS_A_VALUE if value.isalpha() and value.islower() else r"(?![\w/-])"
            line = re.sub(rf"(?<![\w/.<-]){re.escape(value)}{after}", "<value>", line)
    line = _VARIABLE.sub(_placeholder, _SHELL.sub("sh: <value>", line))
    line = _NAMED.sub(lambda found: f"{found[1] or found[2]}<value>", line)
    line = _LIST.sub(r"\1", line).rstrip(" .:")
    if len(line) <= MAX_TEMPLATE_CHARACTERS:
        return line
    return line[:MAX_TEMPLATE_CHARACTERS].rsplit(" ", 1)[0] + "…"


def signature(text: str) -> str:
    """What two templates of one cause share, whatever their case, plurals and placeholders."""
    words = re.findall(r"\w+|\*", PLACEHOLDER.sub(" * ", text.casefold()))
    joined = " ".join(word.removesuffix("s") if len(word) > 3 else word for word in words[:20])
    return re.sub(r"\*(?: \*)+", "*", joined)


def _placeholder(found: re.Match[str]) -> str:
    return found[0] if found.lastgroup == "keep" else f"<{found.lastgroup}>"


def _without_prefix(text: str) -> str:
    found = _PREFIX.match(text)
    return text[found.end() :] if found else text


def _line(text: str) -> str:
    """The line of a traceback, a command's output or a response body that says what happened."""
    if found := _VALIDATION.search(text):
        return f"validation error for {found[1]}: {found[2]}: {found[3].strip()}"
    if _TEST_FAILURE.search(text):
        return "tests failed"
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if _TRACEBACK in text:
        own = [line for line in lines if not line[0].isspace() and _TRACEBACK not in line]
        return next(filter(_CLASS.match, reversed(own)), (own or ["Traceback"])[-1])
    if (body := re.search(r"[{\[]\s*[{\"']", text)) and (found := _BODY_MESSAGE.search(text)):
        before = text[: body.start()].strip(" -:\n")
        if "\n" not in before:
            return f"{before}: {found[2]}" if before else found[2]
    first = lines[0].strip()
    if _EXIT.fullmatch(first):  # The output follows, and most of it is not about the failure.
        return next(filter(_TELLING.search, lines[1:]), first).strip()
    return f"{first} {lines[1].strip()}" if first.endswith(":") and len(lines) > 1 else first
