"""Finds the cause in an error message, which may be a traceback, a response or a command output."""

import re

_MAX_MESSAGE_CHARACTERS = 4000

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|</?(?:tool_use_)?error>|```json")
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
# It comes with only some occurrences of an error, or repeats a query or what is on offer.
_SUGGESTION = re.compile(
    r"(?<=[^\s.!?;,])[.!?;,]? \(?(?:(?:did|perhaps|maybe) you meant?\b|(?-i:In scope )"
    r"|(?<=[.!?;,] )(?:available|valid|known|similar|possible|supported)(?: \w+){0,3}:).*",
    re.IGNORECASE,
)
_REPR = re.compile(r"((?:\w+\.)*[A-Z]\w*)\((['\"])(.*)\2,?\)", re.S)
_CLASS = re.compile(
    r"(?:\w+(?:\.|::))*([A-Z]\w*(?:Error|Exception|Timeout|Retry))(?: \[\w+\])?(?::\s*|$)"
)
_BODY = re.compile(r"[{\[]\s*[{\"']")
_BEFORE_BODY = re.compile(r", model_name: \S+, body$")  # As pydantic-ai words it.
_BODY_FIELDS = [  # The most telling first.
    re.compile(rf"""["'](?:{keys})["']:\s*(["'])((?:\\.|(?!\1).)+)""", re.IGNORECASE)
    for keys in (
        "(?:error_?)?(?:message|msg)|error_description|detail",
        "errors?|reason|cause|problem|description|title|text|content",
        "(?:error_?)?(?:code|type)|status|state|result|outcome",
    )
]
_TRACEBACK = "Traceback (most recent call last)"
_EXIT = re.compile(
    r"(?:command |process )?(?:failed |exited )?(?:with )?exit(?:ed)? \w* ?-?\d+\W*", re.I
)
_TELLING = [  # Of a command's output, the first line that matches the earliest of these is used.
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^(?-i:[\w.]*(?:Error|Exception))(?: \[\w+\])?:",
        r"(?-i:[a-z]Error\b|[a-z]Exception\b)|\berror\b ?[:\[A-Z]|\bfatal:|not found|no such|denied"
        r"|\bcannot\b|timed out|\bpanic",
        r"\b(?:invalid|unknown|unrecogni[sz]ed|failed|unable|could not)\b",
        r"^(?!warning|note|hint|usage)(?-i:[a-z/][\w./-]*): \S",
    )
]
_TEST_FAILURE = re.compile(r"^(?:FAILED \S+::|=+ FAILURES =+|=* ?\d+ failed\b|--- FAIL:)", re.M)
_VALIDATION = re.compile(r"\d+ validation errors? for (\S+)\n(\S+)\n\s+((?:(?!, i)[^\[\n])+)")


def cause_of(message: str) -> tuple[str | None, str]:
    """Returns the exception's class if the message names it, and the line that says the cause."""
    half = _MAX_MESSAGE_CHARACTERS // 2
    text = message if len(message) <= 2 * half else f"{message[:half]}\n{message[-half:]}"
    text = _ADVICE.sub("", _TERMINAL_CODE.sub("", text)).strip()
    text = _without_prefix(text) or text
    if found := _REPR.fullmatch(text):
        name, inner = found[1].rpartition(".")[2], found[3].replace("\\n", "\n")
        line = f"'{inner}'" if name == "KeyError" else _line(_without_prefix(inner))
    else:
        name, line = None, _without_prefix(_line(text))
        if found := _CLASS.match(line):
            name, line = found[1], _without_prefix(line[found.end() :])
    return name, _SUGGESTION.sub("", line)


def _without_prefix(text: str) -> str:
    found = _PREFIX.match(text)
    return text[found.end() :] if found else text


def _line(text: str) -> str:
    if found := _VALIDATION.search(text):
        return f"validation error for {found[1]}: {found[2]}: {found[3].strip()}"
    if _TEST_FAILURE.search(text):
        return "tests failed"
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if _TRACEBACK in text:
        own = [line for line in lines if not line[0].isspace() and _TRACEBACK not in line]
        return next(filter(_CLASS.match, reversed(own)), (own or ["Traceback"])[-1])
    if said := _said_in_body(text):
        return said
    first, *rest = (line.strip() for line in lines)
    if _EXIT.fullmatch(first):  # The output follows, and most of it is not about the failure.
        return next((line for each in _TELLING for line in rest if each.search(line)), first)
    if not _TELLING[1].search(first) and (raised := next(filter(_TELLING[0].match, rest), None)):
        return raised  # An interpreter first shows where it happened.
    return f"{first} {rest[0]}" if first.endswith(":") and rest else first


def _said_in_body(text: str) -> str | None:
    """The message of a JSON body, after what stands before that body on its line."""
    if not (body := _BODY.search(text)) or "\n" in (before := text[: body.start()].strip(" -:\n")):
        return None
    for field in _BODY_FIELDS:
        if found := field.search(text, body.start()):
            said = found[2].replace('\\"', '"').replace("\\'", "'").partition("\\n")[0]
            before = _BEFORE_BODY.sub("", before)
            return f"{before}: {said}" if before else said
    return None
