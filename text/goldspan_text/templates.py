"""Turns a line into a template, without its ids, numbers, dates and values.

A template depends on one message alone, so it is the same in every process and in any order. A
template miner such as Drain changes its templates as messages arrive, and joins those that differ
in one word, such as an HTTP status.
"""

import re
from collections.abc import Collection, Iterable
from http import HTTPStatus

MAX_TEMPLATE_CHARACTERS = 160
_MAX_LINE_CHARACTERS = 600
_SIGNATURE_WORDS = 24

PLACEHOLDER = re.compile(r"<(?:n|id|date|time|value|url|email|path|host)>")

_SHELL = re.compile(r"^(?:/\S+/)?(?:ba|z|da)?sh: (?:line \d+: |\d+: )?")

_STATUS = f"(?:{'|'.join(str(each.value) for each in HTTPStatus if each >= 400)}|52[0-9])"
_REASON = (
    "(?:Client|Server|Bad|Not|Too|Internal|Service|Gateway|Forbidden|Unauth|Unproc|Conflict|Gone"
    "|Payment Req|Request|Method|[Ee]rror|RESOURCE)"
)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_CURRENCY = "(?:USD|EUR|GBP|JPY|CAD|AUD|CHF|INR|CNY)"
_UNIT = (
    rf"%|(?: ?(?:[mµn]s|[kKMGT]i?B|bytes?|(?:milli)?seconds?|secs?|minutes?|mins?|hours?|days?"
    rf"|{_CURRENCY})|[smhdk])\b| ?[€£]"
)
# These scripts put no space around a number, so one is put there first.
_UNSPACED = re.compile(r"(?a)(?<=[\u3040-\ud7ff])(?=[\w'\"#$])|(?<=[\w'\"])(?=[\u3040-\ud7ff])")
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d| UTC| GMT)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]+\b"
# Tried together, from left to right. `keep` matches what names a cause despite its digits.
_VARIABLE_PARTS = "|".join(
    f"(?P<{name}>{pattern})"
    for name, pattern in {
        "keep": PLACEHOLDER.pattern
        + r"|(?i:\b(?:http(?:/[\d.]+)?(?: error)?|status(?:[ _]?code)?|error(?: code)?"
        rf"|(?:failed|request)(?= ?[(:])|returned|responded with)"
        rf"[ :=(\[]{{1,3}}{_STATUS}\b(?![.,]\d| [a-z]+s\b))"
        rf"|^[(\[]?{_STATUS}(?=[)\]:]| [A-Z][a-z]|$)|\b{_STATUS}(?=[:,]? \(?{_REASON})"
        r"|(?i:\bexit(?:ed)?(?: with)? (?:code|status)):? \d{1,3}\b"
        r"|\[(?:Errno|WinError) -?\d+\]|\[[A-Z: ]+_[A-Z_]+\]"
        r"|\b(?i:utf-?8|base64|sha256|oauth2|ipv[46]|s3|2fa|(?:int|float)(?:32|64))\b"
        r"|\b(?:TS\d{4}|ORA-\d{5})\b",
        "url": r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"<>)]*[^\s'\"<>).,:;]",
        "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
        "value": r"(?<!\w)[bu]?(?:'(?![45]\d\d [A-Z])(?:[^']|(?<=\w)'(?=\w))*'|\"[^\"]*\""
        r"|`[^`]*[`']|“[^”]*”|‘[^’]*’|«[^»]*»|„[^“]*“)(?!\w)|「[^」]*」"
        r"|\{(?:[^{}]|\{[^{}]*\})*\}|\{.*|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|<(?![ =])[^<>]*>"
        r"|(?<=\)=)\([^()]*\)",
        "date": rf"\b\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T ]{_CLOCK})?|\b\d\d?[/.]\d\d?[/.]\d{{4}}\b"
        rf"|\b(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})\b(?:,? \d{{4}})?"
        rf"|\b{_MONTH} \d{{4}}\b|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
        rf"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?=,? (?:\d|{_MONTH}))",
        "time": rf"\b{_CLOCK}",
        "path": r"(?<![\w/])(?:(?:[A-Za-z]:\\|~?/|\.\.?/)[\w.@~/\\-]*\w/?"
        r"|[\w.@-]+(?:/[\w.@-]+){2,}"
        r"|[\w./-]+\.(?:py|[cm]?[jt]sx?|json|ya?ml|toml|md|txt|csv|go|rs|java|rb|[ch]|cpp|html"
        r"|css|sh|sql|pdf|png|jpg|xlsx?|docx?|log|cfg|ini)\b)(?::\d+){0,2}",
        "host": r"(?<![\w.-])(?:(?:[\w-]+\.){2,}[a-z]{2,3}|(?:[\w-]+\.)+"
        r"(?:com|org|net|io|dev|internal|local|[a-z]{2}(?=:\d)))\b(?::\d+)?|\blocalhost\b",
        "n": rf"(?<![\w#])[-+]?(?:[$€£¥₹]|{_CURRENCY} ?)?-?\d+(?:[.,]\d+)*(?:{_UNIT})?"
        r"(?![\w-]*\w)",
        "id": r"#?(?<!\w)(?=[\w-]*\d)\w+(?:[-.:]\w*\d\w*|-\w+|\.[a-z]\w*)*|\b[a-f]{8,}\b"
        r"|(?<!\S)[#@]\w[\w-]*|\b[a-z]{2,8}_(?=[a-z]*[A-Z])[A-Za-z]{8,}\b",
    }.items()
)
# None of them starts at a space, inside a word or, with few exceptions, at a plain word. To rule
# out those places first makes the search several times faster.
_TELLING = "http|status|error|failed|request|returned|responded|exit|localhost|[a-f]{8}"
_MAY_START = rf"(?! |(?<=\w)\w|(?!{_TELLING})[a-z]++ )"
_VARIABLE = re.compile(f"{_MAY_START}(?:{_VARIABLE_PARTS})")
_NAMED = re.compile(
    rf"\b((?:for|named?|called|[Uu]ser|[Cc]ustomer|[Pp]assenger|[Cc]ity|in|from|to) )"
    rf"{_NAME}(?:[ -]{_NAME})*"
    r"|\b((?i:reservation|booking|order|ticket|reference|sku|id|coupon|airport|symbol|ticker"
    r"|currency):? )[A-Z]{3,10}\b"
)
_ROUTE = re.compile(r"\b[A-Z]{3}( to | and | ?-> ?| ?→ ?)[A-Z]{3}\b")
# Where shells, interpreters and databases name a thing without quoting it.
_IDENTIFIER = r"[\w.$/@-]*\w"
_UNQUOTED = re.compile(
    rf"((?:^|: )){_IDENTIFIER}(?=: (?:No such file|command not found|Is a dir|Not a dir)"
    r"| is not (?:defined|a function|a constructor|iterable)\b)"
    rf"|(\b(?:[Nn]o such \w+(?: \w+)?|constraint failed|command not found): ){_IDENTIFIER}"
    rf"|(\b(?:named|with (?:key|name|id|ID|title)) )(?!not\b|is\b){_IDENTIFIER}"
)
_AROUND_UNQUOTED = (": ", " is not ", "named ", "with ")  # Each match has one of these.
_NOUNS_OF_CODE = ("table", "column", "function", "database", "index", "module", "branch", "format")
# Where a word of a query or a command is its echo, and no part of the message's own wording.
_ECHO = re.compile(
    rf"(?:(?<=: )|(?<=\()){_IDENTIFIER}(?=$|[:;,)(]|\. | - | at | is not )"
    rf"|(?<![\w.]){_IDENTIFIER}(?=:? \(?No such file| is not a valid )"
    rf"|(?:{'|'.join(f'(?<=(?i:{noun}) )' for noun in _NOUNS_OF_CODE)})"
    rf"(?!(?:named?|is|not|does|has|in|of|with|or|and|type|already|must)\b){_IDENTIFIER}"
    rf"|(?<![\w.])[A-Za-z]+(?:[_.]\w+)+"
)
_LIST = re.compile(rf"({PLACEHOLDER.pattern})(?:(?:, ?| |,? and |,? or ){PLACEHOLDER.pattern})+")
_AS_A_VALUE = r"(?=$|[.,:;)]| (?:not|does|is|was|has|already|must)\b)"
_WORD = re.compile(r"\w+|\*")
_SINGULAR = {"are": "is", "were": "was", "have": "has", "do": "does", "an": "a"}


def template(line: str, values: Iterable[str] = (), code_words: Collection[str] = ()) -> str:
    """Replaces what varies between occurrences.

    The line may echo one of the `values` whole, or one of the `code_words` of a query or a command.
    """
    line = line[:_MAX_LINE_CHARACTERS]
    line = " ".join((line if line.isascii() else _UNSPACED.sub(" ", line)).split())
    if found := re.fullmatch(r"(['\"])((?:(?!\1).)+ (?:(?!\1).)+)\1", line):
        line = found[2]
    elif re.match(r"\[[A-Za-z]+ [a-z]+ ", line) and line.endswith("]"):
        line = line[1:-1]

    def echo(found: re.Match[str]) -> str:
        is_echo = all(word in code_words for word in re.findall(r"\w+", found[0].lower()))
        return "<value>" if is_echo else found[0]

    line = _VARIABLE.sub(_placeholder, _without_values(_SHELL.sub("sh: ", line), values))
    if any(map(line.__contains__, _AROUND_UNQUOTED)):
        line = _UNQUOTED.sub(_value_after_group, line)
    line = _ECHO.sub(echo, line) if code_words else line
    if not line[1:].islower():
        line = _ROUTE.sub(r"<value>\1<value>", _NAMED.sub(_value_after_group, line))
    line = _LIST.sub(r"\1", line).rstrip(" .:")
    if len(line) <= MAX_TEMPLATE_CHARACTERS:
        return line
    return line[:MAX_TEMPLATE_CHARACTERS].rsplit(" ", 1)[0] + "…"


def signature(text: str) -> str:
    """What two templates of one cause share, whatever their case, plurals and placeholders."""
    words: list[str] = []
    for word in _WORD.findall(PLACEHOLDER.sub(" * ", text.casefold())):
        singular = _SINGULAR.get(word, word)
        if word != "*" or words[-1:] != ["*"]:
            words.append(singular.removesuffix("s") if len(singular) > 3 else singular)
    return " ".join(words[:_SIGNATURE_WORDS])


def _without_values(line: str, values: Iterable[str]) -> str:
    lowered = line.lower()
    echoed = {each for each in values if len(each) >= 2 and each.lower() in lowered}
    for value in sorted(echoed, key=lambda each: (-len(each), each)):
        if value.lower() == lowered or _VARIABLE.fullmatch(value):
            continue
        # A plain word may be in the message by chance, so it has to stand where values do.
        is_plain = value.isalpha() and value.islower()
        exact = re.escape(value) + (_AS_A_VALUE if is_plain else r"(?![\w/-])")
        after_colon = rf"(?<=: )(?i:{re.escape(value)})(?![\w/ -])"
        in_capitals = rf"|{re.escape(value.upper())}\b" if len(value) > 3 else ""
        line = re.sub(rf"(?<![\w/.<-])(?:{exact}|{after_colon}{in_capitals})", "<value>", line)
    return line


def _placeholder(found: re.Match[str]) -> str:
    return found[0] if found.lastgroup == "keep" else f"<{found.lastgroup}>"


def _value_after_group(found: re.Match[str]) -> str:
    return f"{found[found.lastindex or 0]}<value>"
