"""Finds the value under a credential's name, in the syntaxes in which people write one.

Those are environment files, YAML, TOML, JSON that is broken or cut, headers, URLs, connection
strings, flags, XML, source code, printed objects and plain sentences.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from goldspan_traces.redaction import named_cells
from goldspan_traces.redaction.credential_names import (
    LAST_WORDS,
    MIDDLE_WORDS,
    OWNER,
    SUFFIXES,
    NameKind,
    can_be_secret,
    holds_secrets,
    kind_of_name,
    looks_random,
    member_name,
)


class Secret(NamedTuple):
    start: int
    end: int
    label: str
    identity: str  # The same however the secret is spelt.


def _name_end(initial: str) -> str:
    """`re` skips a branch that starts with a plain class, but enters each one that ignores case."""
    last, middle = (
        "|".join(word[1:] for word in words if word[0] == initial)
        for words in (LAST_WORDS, MIDDLE_WORDS)
    )
    owned = f"|(?:{middle}){OWNER}" if middle else ""
    return rf"[{initial}{initial.upper()}](?i:(?:(?:{last})s?{SUFFIXES}{owned})(?![a-z0-9_]))"


_NAME_END = re.compile("|".join(map(_name_end, sorted({word[0] for word in LAST_WORDS}))))
_NAME = re.compile(
    r"(?:\b(?:api|access|secret|private|license|auth|session|refresh|security|social security|cvv"
    r"|social|seed|recovery|backup|mot de|my(?= social)) )?(?:(?<=\\[nrt])|(?<![\w.\\-]))[\w.-]+\Z",
    re.IGNORECASE,
)
_QUOTE = r"""\\{0,7}["'`]"""
_COLOUR = r"\x1b\[[\d;]{0,12}m"
_SEPARATOR = re.compile(
    rf"""(?P<pair>(?:{_QUOTE})?,?(?:\s|\\n){{0,40}}+(?:{_QUOTE})?value(?:{_QUOTE})?[ ]?[:=][ ]?
        | "[ ]\{{\s{{1,20}}default[ ]++=[ ])
    | (?P<tag>(?:[ ][\w:]{{1,20}}=\\?"[^"]{{0,200}}"){{0,3}}>(?:<!\[CDATA\[)?)
    | (?P<sibling></(?:key|name|td)>\s{{0,40}}+<(?:string|value|td)>)
    | (?P<encoded>%3D|%22%3A(?:%20|\+)?%22|&quot;:[ ]?&quot;|\\u003d)
    | (?P<form>"\r\n\r\n)
    | (?P<call>\((?={_QUOTE}))
    | (?:{_QUOTE}|\*\*?|%5D|{_COLOUR}|</[a-z]{{1,6}}>|\.{{3,40}}+)?(?:\[\d*+)?\]?[ \t\xa0]{{0,60}}+
      (?:(?P<equals>(?:(?::[ ]?[\w.|\[\] ]{{2,30}}|(?<=[ ])string)[ ]=[ ]|[:?+]=|=>|[=\uff1d](?!=)))
        | (?P<colon>[:\uff1a](?!:|//)))
      (?:(?:\*\*|</[a-z]{{1,6}}>)(?=[ ]))?(?:[ \t\xa0]|\\t|{_COLOUR}){{0,60}}+
    | (?P<verb>(?:[ ]for[ ][\w.@-]{{1,40}}|[ ]\([\w .@-]{{1,30}}\))?[ ](?:is|was)(?:[ ]now)?:?[ ]
        | (?:[ ]for[ ][\w.@-]{{1,40}}|[ ]\([\w .@-]{{1,30}}\)):[ ]
        | [ ](?:-|->|→)[ ] | [ ](?:<-|\|\||\?\?|===?)[ ](?={_QUOTE}) | 是
        | [ ]{{1,40}}+\|[ ] | \t | [ ]\((?=\d+\)))
    | (?P<listed>{_QUOTE},[ ]?)
    | (?P<space>[ ]?\\\n[ ]{{0,40}}+|[ ]{{1,40}}+\#?)""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENING = re.compile(
    r"""(?:\w{1,20}\((?:default=)?|\[|\{[\\"']+(?:value|old|new|current)[\\"']+: ?|\r?\n[ ]++)?"""
    r"""[bru@]?(\\{0,7})(["'`])(?:\1\2\1\2)?"""
)
_LINE_START = re.compile(r"""(?:\A|\n|\\n|":[ ]?")(?:[ \t>#*-]|export[ ])*\Z""")
_LINE = re.compile(r"""(?:[^\r\n\\]|\\(?![nr"])){0,8192}+""")
_BLOCK = re.compile(r"[|>][+-]?\r?\n([ ]++)(?P<text>[^\n]++(?:\n\1[^\n]++){0,200}+)")
_NEXT_LINE = re.compile(r"""\r?\n[ ]++(?:- )?(?P<text>[^\s:#"']++)(?=\r?\n|\Z)""")
_COLLECTION = re.compile(r"[\[{][^\]}]{0,4096}+")
_MEMBER = re.compile(
    r"""["']([^\s"'\\]++)\\*+["'](?!:)"""
    r"""|(?<=[ :=]\[|, )(?![A-Z]+_[a-p]{10}\Z)([^\s"'\\,\[]++)(?=,|\Z)"""  # As in YAML.
)
_UNQUOTED = r"""(?:[^{}\\]|\\(?![nrt"']))"""
_SHELL_WORD = re.compile(_UNQUOTED.format(r"""\s"'`""") + "{1,4096}+")
_FIELD = re.compile(_UNQUOTED.format(r"""\r\n;"'""") + "{1,512}+")
_PARAMETER = re.compile(_UNQUOTED.format(r"""\s&#"'`<>""") + "{1,4096}+")
_WORD = re.compile(
    r"""(?:[^\s"'`<,;&\\\x1b\u3001\u3002\uff0c]|\\(?![nrt"'])|[,;&](?![\s"'\\]|\w+[=:]|$)){1,4096}+"""
)
_ELEMENT = re.compile(r"[^<\n]{1,4096}?(?=</|\]\]>)")
_ENDS_BY_SYNTAX = {"form": _LINE, "tag": _ELEMENT, "sibling": _ELEMENT}
_BRACED = re.compile(r"\{([^{}\n]{1,256})\}(?=;)")  # As ODBC quotes a value.
_LAST_ON_ITS_LINE = re.compile(r"(?: ++\|)? *+(?:\r?\n(?![ |+]*+[:=-]{3})|\Z|\\n)")
_BEFORE_A_SETTING = re.compile(
    r"(?:ENV|setx|setenv|login \S+|\bconfig(?:ure)?(?: set)?|\bset -\w+|#define)\s+\Z"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[](?:[\w.]*[)\],]*)$|[\[{(]|!\w+$"
    r"|(?:self|this|os|env|process|settings|config|args|var|request|req|data|user)\.[A-Za-z_.]+$"
)
_SCHEME = re.compile(
    r"(?:basic|bearer|token|bot|apikey|api-key|key|ssws|digest|negotiate|ntlm|oauth|aws4\S+) +",
    re.IGNORECASE,
)
_COOKIE = re.compile(r"""(?:^|;[ ]?)([\w.%-]+)=("?)([^\s;"']*)\2""")
_COOKIE_ATTRIBUTES = ("path", "domain", "expires", "max-age", "samesite", "priority")
_SENTENCE = re.compile(
    r"(?:a|an|the|at|is|it|must|should|can|cannot|not|please|use|enter|click|go|see|your|this|we"
    r"|you|if|to|too|same|minimum|reset|\d\d?) ",
    re.IGNORECASE,
)
_SETTER = re.compile(r"(?:\b(?:set|with)\w+|\.(?:password|api_?[kK]ey|client_?[sS]ecret))\Z")
_TUPLE_START = re.compile(r"""\(b?\\*["']#?\Z""")
_FIELD_NAME = re.compile(r"(?i)[a-z_]*(name|user|mail|pass|key|token|secret|role|login|id)[a-z_]*")
_LABELS = {NameKind.CARD_CODE: "CARD", NameKind.SSN: "SSN"}
_NUMBERS = (NameKind.CARD_CODE, NameKind.SSN, NameKind.PIN)


def in_text(text: str) -> Iterator[Secret]:
    """The secrets in order. No two overlap."""
    cells = (*named_cells.in_tables(text), *named_cells.in_records(text))
    return _apart([*_candidates(text), *_in_cells(cells)])


def _in_cells(cells: Iterable[named_cells.Cell]) -> Iterator[Secret]:
    for name, start, value in cells:
        if kind := kind_of_name(name):
            yield from _within(kind, name, value, start)


def _apart(secrets: Iterable[Secret]) -> Iterator[Secret]:
    done = 0
    for secret in sorted(secrets, key=lambda secret: (secret.start, -secret.end)):
        if secret.start >= done:
            done = secret.end
            yield secret


def _candidates(text: str) -> Iterator[Secret]:
    position = searched = 0
    while word := _NAME_END.search(text, position):
        position = word.end()
        if not (separator := _SEPARATOR.match(text, position)):
            continue
        name = _NAME.search(text, max(word.start() - 48, 0), position)
        if name and (kind := kind_of_name(name[0])):
            is_new = position >= searched and holds_secrets(name[0])
            if is_new and (collection := _COLLECTION.match(text, separator.end())):
                searched = collection.end()
                yield from _members(name[0], collection)
            for secret in _after(name, kind, separator):
                position = secret.end
                yield secret


def in_value(name: str, value: str) -> Iterator[Secret]:
    """The secrets in an attribute or a JSON member, whose extent is known."""
    if kind := kind_of_name(name[-64:]):
        yield from _within(kind, name, value, 0)


def _within(kind: NameKind, name: str, value: str, at: int) -> Iterator[Secret]:
    if kind is NameKind.COOKIE and "=" in value:
        for cookie in _COOKIE.finditer(value):
            is_attribute = cookie[1].lower() in _COOKIE_ATTRIBUTES
            level = NameKind.PASSWORD if "sess" in cookie[1].lower() else NameKind.TOKEN
            if not is_attribute and can_be_secret(level, cookie[1], cookie[3]):
                yield Secret(at + cookie.start(3), at + cookie.end(3), "KEY", cookie[3])
        return
    if kind is NameKind.COOKIE:  # It may be one to eat.
        kind = NameKind.KEY
    if scheme := _SCHEME.match(value):
        value, at = value[scheme.end() :], at + scheme.end()
        kind = NameKind.PASSWORD if kind is NameKind.AUTHORIZATION else kind
    if can_be_secret(kind, name, value):
        identity = re.sub(r"\D", "", value) if kind in _NUMBERS else value
        yield Secret(at, at + len(value), _LABELS.get(kind, "KEY"), identity)


def _after(name: re.Match[str], kind: NameKind, separator: re.Match[str]) -> Iterator[Secret]:
    text, how = name.string, separator.lastgroup
    before = text[max(name.start() - 40, 0) : name.start()]
    if how == "tag" and not re.search(r"<(\w+:)?\Z", before):
        return
    if how == "call" and not _SETTER.search(before[-1:] + name[0]):
        return
    if how == "form" and not before.endswith('name="'):
        return
    if quoted := _quoted(text, separator.end()):
        start, value = quoted
    elif how == "listed":
        return
    elif separator[0] == "=" and (braced := _BRACED.match(text, separator.end())):
        start, value = braced.start(1), braced[1]
    elif block := _BLOCK.match(text, separator.end()) or _NEXT_LINE.match(text, separator.end()):
        start, value = block.start("text"), block["text"]
    else:
        start, value = separator.end(), _unquoted(name[0], kind, before, separator)
    is_certain = how not in ("verb", "space", "listed")
    is_alone = how in ("verb", "space") and _is_row(kind, before, separator, value)
    if is_certain or is_alone or _is_assigned(name[0], kind, before, how, value, bool(quoted)):
        yield from _within(kind, name[0], value, start)


def _is_row(kind: NameKind, before: str, separator: re.Match[str], value: str) -> bool:
    """Whether a name and a value are the two cells of a line, or follow "is:"."""
    if kind is not NameKind.PASSWORD or _FIELD_NAME.fullmatch(value):
        return False
    is_tabular = re.search(r"\||\t|  ", separator[0]) and re.search(r"(?:\A|\n)\|? *\Z", before)
    is_last = _LAST_ON_ITS_LINE.match(separator.string, separator.end() + len(value))
    return bool(is_last and (is_tabular or separator[0] == " is: "))


def _is_assigned(
    name: str, kind: NameKind, before: str, how: str | None, value: str, quoted: bool
) -> bool:
    """Whether a value that follows a name with no `=` or `:` between them belongs to it."""
    if name.startswith("-") and not value.startswith("-"):
        return True
    if (
        how == "space"
        and _BEFORE_A_SETTING.search(before)
        and (not name.isalpha() or "login" in before or name.isupper())
    ):
        return True
    if kind in _NUMBERS:
        return how != "listed"
    if how == "listed" and _TUPLE_START.search(before) and not _FIELD_NAME.fullmatch(value):
        return kind is not NameKind.TOKEN or looks_random(value)
    if how == "verb" and kind is NameKind.PASSWORD:
        return quoted or _is_no_word(value)
    if how == "space" and kind is NameKind.PASSWORD and _is_like_a_password(value):
        return True
    is_sql = quoted and name.lower() == "password" and re.fullmatch(r"\w\S{3,}", value)
    if how == "space" and (is_sql or name == "requirepass"):
        return True
    return kind is not NameKind.KEY and looks_random(value) and len(value) >= 20


def _members(name: str, collection: re.Match[str]) -> Iterator[Secret]:
    """The values in a printed map or list that look like secrets, whatever their names are."""
    for member in _MEMBER.finditer(collection.string, *collection.span()):
        yield from _in_cells([named_cells.cell_of(member_name(name), member)])


def _is_no_word(value: str) -> bool:
    return len(value) >= 6 and bool(
        re.search(r"[A-Za-z]\d|\d[A-Za-z]{3}|[@$#%^*_!]\w|^\d+$", value)
    )


def _is_like_a_password(value: str) -> bool:
    """Stricter than `_is_no_word`: nothing but a space says that it belongs to the name."""
    has_all = all(re.search(kind, value) for kind in (r"[a-z]{2}", r"[A-Za-z]\d", r"\d\D|[A-Z]"))
    return len(value) >= 8 and has_all and not re.search(r"[_/().=-]", value)


def _quoted(text: str, at: int) -> tuple[int, str] | None:
    """The start and the text of a string. In JSON within JSON, its quotes have backslashes."""
    if not (opening := _OPENING.match(text, at)):
        return None
    if opening[0].endswith(("('", '("')) and not opening[0].startswith(("Secret", "Some")):
        return opening.end(), ""  # A call, such as getenv("PASSWORD").
    slashes, quote = opening.groups()
    backslash, quote = re.escape(2 * (slashes + "\\")), re.escape(slashes + quote)
    closing = re.compile(rf"(?<!\\)(?:{backslash})*?({quote}|\n|\Z)")
    end = closing.search(text, opening.end(), opening.end() + 8192)
    return opening.end(), text[opening.end() : end.start(1) if end else opening.end()]


def _unquoted(name: str, kind: NameKind, before: str, separator: re.Match[str]) -> str:
    """A value without quotes, whose end depends on the syntax around it."""
    text, at, how = separator.string, separator.end(), separator.lastgroup

    def take(pattern: re.Pattern[str]) -> str:
        return found[0] if (found := pattern.match(text, at)) else ""

    if kind in _NUMBERS:
        return take(re.compile(r"\d{3}[ -]\d\d[ -]\d{4}\b|\d+\b(?![.,-]\d)"))
    if kind in (NameKind.COOKIE, NameKind.AUTHORIZATION) and how in ("colon", "equals"):
        return _header_value(kind, take(_LINE))
    if how in _ENDS_BY_SYNTAX:
        return take(_ENDS_BY_SYNTAX[how])
    if how == "encoded":
        return re.split(r"%2[26]|\\u0026", take(_PARAMETER))[0]
    if separator[0] == "=":
        if before.endswith(("?", "&", "&amp;")):
            return take(_PARAMETER)
        if re.search(r"=[^;=]*; ?\Z|\A[^;=]*;\Z", before) and "=" not in take(_FIELD).rstrip("="):
            return take(_FIELD).rstrip()  # A connection string.
        if name.isupper() and not before.endswith(("(", ", ")):
            return take(_SHELL_WORD).rstrip(",;")
    word = _without_punctuation(take(_WORD))
    if _CODE.match(word) or (
        how == "equals" and word.lower() == name.lower() and word != "password"
    ):
        return ""
    if how == "colon" and kind is NameKind.PASSWORD:
        is_yaml = ":" in separator[0] and bool(_LINE_START.search(before))
        return _after_colon(name, word, take(_LINE), is_yaml)
    return word


def _header_value(kind: NameKind, line: str) -> str:
    if kind is NameKind.COOKIE:
        return line
    scheme = found[0] if (found := _SCHEME.match(line)) else ""
    if "=" in line[len(scheme) :].partition(" ")[0].rstrip("=\"'") and scheme:
        return line.rstrip("'")  # Digest and AWS have several parameters.
    word = _WORD.match(line, len(scheme))
    return scheme + _without_punctuation(word[0]) if word else ""


def _after_colon(name: str, word: str, line: str, starts_line: bool) -> str:
    """A colon also stands in sentences, as in "To reset your password: open the settings"."""
    line = line.partition(" #")[0].rstrip()
    is_identifier = not re.fullmatch(r"[A-Za-z][a-z]*|.* .*", name)
    if _SENTENCE.match(line) or not re.search("[!-~]", word):
        return ""
    if starts_line and (is_identifier or name.islower()) and not re.search(r"[,:{}]\s|,$", line):
        return line  # YAML, where a value may have spaces.
    is_last = not re.match(r" +[^\W\d]+\b(?![:=])", line[len(word) :])
    is_word = re.fullmatch(r"[^\W\d_][a-z'-]*|\W+|\d\d?", word)
    return word if is_identifier or is_last or not is_word else ""


def _without_punctuation(word: str) -> str:
    """Without the full stop or the brackets that close what the value stands in."""
    word = word.rstrip(".")
    for _ in range(8):
        opening = {")": "(", "]": "[", "}": "{"}.get(word[-1:])
        if opening and word.count(opening) < word.count(word[-1]):
            word = word[:-1]
    return word
