"""Replaces secrets by placeholders. One secret always gets the same one, so texts still agree."""

import hmac
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import orjson
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from pydantic import BaseModel, ConfigDict, Field, field_validator

from goldspan_traces.otlp.codec import LAYOUTS, kind_of
from goldspan_traces.otlp.record import Record
from goldspan_traces.redaction import credentials, detectors, keys, named_cells
from goldspan_traces.redaction.credential_marks import FOREIGN_MARK, MARK
from goldspan_traces.redaction.credential_names import holds_secrets, kind_of_name, member_name
from goldspan_traces.redaction.credentials import Secret
from goldspan_traces.redaction.detectors import Detector
from goldspan_traces.redaction.prefilter import prefilter
from goldspan_traces.redaction.text_cache import TextCache
from goldspan_traces.values import loads

PLACEHOLDER = re.compile(r"(\[(?:KEY|CARD|SSN|EMAIL|PHONE|REDACTED)_[a-p]{10}\])")
_HEX_TO_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")  # Digits would be figures.
_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_JSON_TOKEN = re.compile(rf"({_STRING})(\s*+:)?|(-?\d[\d.eE+-]*+)|([\[{{])|[\]}}]")
_CUT_STRING = re.compile(r'"((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)("?)')
_JSON_START = re.compile(r'\s{0,39}[{\["]')
# In valid JSON this is never within a string, where a letter could not follow the quote.
_OBJECT_START = re.compile(r'\{"(?=[A-Za-z])')
_ESCAPED_ASCII = r"\\u00[2-7aA]|\\/"  # It may hide any mark.
_UNUSUAL_NAME = re.compile(r"[@A-Z]|\d\d\d")
# With "name" among the JSON keys, hiding these would leave no trace that could be read as a run.
_STRUCTURE = re.compile(
    r"\b(?:operation|service|environment|provider|agent|workflow|tool|function|evaluation|event)"
    r"\.name$"
)
_CACHED_CHARACTERS = 400
_MAX_LAYERS = 8  # Of JSON within JSON strings. What lies deeper is searched as plain text.

# As in {"password": {"old": "a", "new": "b"}}, and in DynamoDB's and OTLP's typed values.
_INHERIT_NAME = ("value", "old", "new", "current", "S", "stringValue")
# It has a search of its own in place of a pattern.
_BY_NAME = Detector("KEY", re.compile(""), lambda match: None, f"{FOREIGN_MARK}|{MARK}")


class _Bracket(NamedTuple):
    """An object or a list that is open."""

    key: str  # The key before it.
    hidden: bool  # It is under a named key.
    outer: "_Bracket | None"


class _JsonContext(NamedTuple):
    """What the text before a place in a JSON document means for the values after it."""

    layer: int
    key: str = ""
    named: bool = False  # The place directly follows a named key.
    bracket: _Bracket | None = None


class Redaction(BaseModel):
    """What to take out of content before it is stored or judged."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    keys: bool = True
    cards: bool = True
    ssns: bool = True
    emails: bool = False
    phones: bool = False
    json_keys: tuple[Annotated[str, Field(min_length=1)], ...] = ()  # Attributes' names too.
    patterns: tuple[str, ...] = ()  # Regular expressions.

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                matches_nothing = re.fullmatch(pattern, "")
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
            if matches_nothing:
                raise ValueError(f"{pattern!r} matches the empty text")
        return patterns


class Redactor:
    """Redacts records and text. The salt stops anyone from reversing a placeholder by guessing."""

    def __init__(self, settings: Redaction, salt: bytes) -> None:
        self._salt = salt
        labels = {"KEY": settings.keys, "CARD": settings.cards, "SSN": settings.ssns}
        self._labels = {label for label, on in labels.items() if on}  # Of values found by name.
        self._names = frozenset(name.lower() for name in settings.json_keys)
        wanted = (
            (settings.keys, keys.DETECTORS),
            (settings.cards, (detectors.CARDS,)),
            (settings.ssns, (detectors.SSNS,)),
            (settings.emails, (detectors.EMAILS,)),
            (settings.phones, (detectors.PHONES,)),
            (True, map(detectors.custom_pattern, settings.patterns)),
            (bool(self._names), (detectors.named_values(self._names),)),
            (bool(self._labels), (_BY_NAME,)),
        )
        self._detectors = [detector for on, group in wanted if on for detector in group]
        # In one DFA, the marks would outgrow its cache and be ten times slower.
        marks = [each.mark for each in self._detectors if each not in (keys.KEYS, _BY_NAME)]
        marks += [MARK] if self._labels else []
        self._prefilters = [prefilter(*marks, _ESCAPED_ASCII)] if marks else []
        if settings.keys:
            self._prefilters.append(prefilter(keys.KEYS.mark, FOREIGN_MARK))
        self._last_headers = (b"", b"", b"", b"")  # Resource and scope, before and after.
        self._cached_json, self._cached_prose = TextCache(self._json_piece), TextCache(self._prose)

    def record(self, record: Record) -> Record:
        """Returns a redacted copy, or the same object if there is nothing to redact."""
        layout = LAYOUTS[kind_of(record)]
        payload = self._serialised(bytes(record.payload), layout.item)
        headers = self._last_headers
        if headers[:2] != (record.resource, record.scope):
            resource = self._serialised(record.resource, layout.resource)
            scope = self._serialised(record.scope, layout.scope)
            headers = self._last_headers = (record.resource, record.scope, resource, scope)
        if payload is record.payload and headers[:2] == headers[2:]:
            return record
        return record._replace(payload=payload, resource=headers[2], scope=headers[3])

    def text(self, text: str) -> str:
        """Returns the text with placeholders for its secrets. Valid JSON stays valid."""
        return self._text(text, "", 0)

    def spellings(self, value: str) -> set[str]:
        """What may be stored in place of an id, under these settings or under earlier ones."""
        strict = Redactor(Redaction(emails=True, phones=True), self._salt)
        return {value, self.text(value), strict.text(value), self._placeholder("REDACTED", value)}

    def _may_hold_secret(self, data: bytes) -> bool:
        text = data.decode("latin-1")
        for has_mark in self._prefilters:  # noqa: SIM110  (`any` takes as long as a short search)
            if has_mark(text):
                return True
        return False

    def _candidates(self, data: bytes) -> list[Detector]:
        text = data.decode("latin-1")
        if prefilter(_ESCAPED_ASCII)(text):
            return self._detectors
        return [detector for detector in self._detectors if prefilter(detector.mark)(text)]

    def _serialised(self, data: bytes, message_type: Any) -> bytes:
        if not self._may_hold_secret(data):
            return data
        message = message_type.FromString(data)
        return bytes(message.SerializeToString()) if self._message(message) else data

    def _message(self, message: Message) -> bool:
        """Redacts in place, and says whether anything changed."""
        changed = False
        for field, value in message.ListFields():
            if isinstance(value, str) and (clean := self.text(value)) != value:
                setattr(message, field.name, clean)
                changed = True
            elif isinstance(value, AnyValue):
                changed |= self._value(value, "", False)
            elif field.name == "attributes":
                changed |= self._pairs(value, False)
            elif field.message_type is not None:
                for child in [value] if isinstance(value, Message) else value:
                    changed |= self._message(child)
        return changed

    def _pairs(self, pairs: Iterable[KeyValue], hidden: bool) -> bool:
        changed = False
        for pair in pairs:
            changed |= self._value(pair.value, pair.key, hidden or self._is_named(pair.key))
            if _UNUSUAL_NAME.search(pair.key) and (clean := self._name(pair.key)) != pair.key:
                pair.key, changed = clean, True
        return changed

    def _name(self, key: str) -> str:
        """A map may be keyed by card or address. A user's pattern could spoil OTLP's own names."""
        if not self._may_hold_secret(key.encode()):
            return key
        candidates = self._candidates(key.encode())
        return self._plain(key, [each for each in candidates if each.label != "REDACTED"])

    def _is_named(self, key: str) -> bool:
        if not self._names:
            return False
        last = key.lower().rpartition(".")[2]
        return key.lower() in self._names or (last in self._names and not _STRUCTURE.search(key))

    def _value(self, value: AnyValue, key: str, hidden: bool) -> bool:
        kind = value.WhichOneof("value")
        if kind == "kvlist_value":
            is_suspect = hidden or self._may_hold_secret(value.SerializeToString())
            return is_suspect and self._pairs(value.kvlist_value.values, hidden)
        if kind == "array_value":
            items = value.array_value.values
            names = [key, *(_flag(item.string_value) or key for item in items)]
            pairs = zip(items, names, strict=False)
            return sum(self._value(item, name, hidden) for item, name in pairs) > 0
        is_named_number = kind == "int_value" and kind_of_name(key[-64:])
        if (
            kind == "string_value"
            or is_named_number
            or (hidden and kind not in (None, "bool_value"))
        ):
            text = str(getattr(value, kind or ""))
            if (clean := self._scalar(text, key, hidden, 0)) != text:
                value.string_value = clean
                return True
        elif kind == "bytes_value":
            text = value.bytes_value.decode("latin-1")  # Which keeps every other byte as it is.
            if (clean := self._plain(text, self._candidates(value.bytes_value))) != text:
                value.bytes_value = clean.encode("latin-1")
                return True
        return False

    def _scalar(self, text: str, key: str, hidden: bool, layer: int) -> str:
        clean = self._text(text, key, layer)
        if not text or PLACEHOLDER.fullmatch(clean):
            return clean
        if hidden:
            return self._placeholder("REDACTED", text)
        if kind_of_name(key[-64:]) and not (
            clean != text and clean[:1] in "{[" and _is_json(clean)
        ):
            return self._without(clean, credentials.in_value(key, clean))
        return clean

    def _without(self, text: str, secrets: Iterable[Secret]) -> str:
        pieces, done = list[str](), 0
        for secret in secrets:
            if secret.label in self._labels:
                pieces += (
                    text[done : secret.start],
                    self._placeholder(secret.label, secret.identity),
                )
                done = secret.end
        return "".join(pieces) + text[done:]

    def _text(self, text: str, key: str, layer: int) -> str:
        # Long prose is found in the cache sooner than it is searched.
        if len(text) < _CACHED_CHARACTERS or _JSON_START.match(text):
            if not self._may_hold_secret(text.encode(errors="replace")):
                return text
            if layer < _MAX_LAYERS and _is_json(text):
                return self._json(text, layer + 1)
            if layer < _MAX_LAYERS and _JSON_START.match(text):
                text = _CUT_STRING.sub(partial(self._string_of_cut_json, layer + 1), text)
        if detectors.is_reference(key) and detectors.is_bare_number(text):
            exempt = {"CARD", "PHONE", "SSN"}
        else:
            exempt = {"CARD"} if detectors.is_id(key, text) else set()
        return self._cached_prose(text, frozenset(exempt))[0]

    def _string_of_cut_json(self, layer: int, string: re.Match[str]) -> str:
        """Escapes may hide a secret from a search of the text as it is written."""
        if detectors.is_bare_number(string[1]):  # Only the key before it can tell what it is.
            return string[0]
        try:
            value = loads(f'"{string[1]}"'.encode(errors="replace"))
        except ValueError:
            return string[0]
        clean = self._text(value, "", layer)
        return string[0] if clean == value else _quoted(clean)[:-1] + string[2]

    def _prose(self, text: str, exempt: frozenset[str]) -> tuple[str, frozenset[str]]:
        candidates = self._candidates(text.encode(errors="replace"))
        return self._plain(text, [d for d in candidates if d.label not in exempt]), exempt

    def _json(self, text: str, layer: int) -> str:
        """Takes the text in pieces that each start with an object, such as a repeated message."""
        cuts = [0, *(found.start() for found in _OBJECT_START.finditer(text, 1)), len(text)]
        pieces, context = [], _JsonContext(layer)
        for start, end in pairwise(cuts):
            piece, context = self._cached_json(text[start:end], context)
            pieces.append(piece)
        return "".join(pieces)

    def _json_piece(self, text: str, context: _JsonContext) -> tuple[str, _JsonContext]:
        """Rewrites single values and leaves all else as it is written."""
        layer, key, named, bracket = context
        is_suspect = self._may_hold_secret(text.encode(errors="replace"))
        cells = named_cells.in_records(text) if is_suspect else ()
        names = {cell.start - 1: cell.name for cell in cells}  # By the place of the opening quote.
        pieces, done, previous = [], 0, ""
        for token in _JSON_TOKEN.finditer(text):
            string, colon, digits, opening = token.groups()
            outer_key, hidden, outer = bracket or ("", False, None)
            hidden = hidden or (named and not text[done : token.start()].strip())
            pieces.append(text[done : token.start()])
            done, named = token.end(), False
            if string or digits:
                value = loads(string.encode(errors="replace")) if string else digits
                name = "" if colon else names.get(token.start()) or _flag(previous) or key
                clean = self._scalar(value, name, hidden and not colon, layer)
                pieces.append(token[0] if clean == value else (_quoted(clean) + (colon or "")))
                if colon:
                    key, named = _name_of(value, previous, outer_key), self._is_named(value)
                previous = "" if colon else value
                continue
            previous = ""
            pieces.append(token[0])
            if opening:
                bracket = _Bracket(key, hidden, bracket)
            else:
                key, bracket = outer_key, outer
        rest = text[done:]
        return "".join(pieces) + rest, _JsonContext(layer, key, named and not rest.strip(), bracket)

    def _plain(self, text: str, candidates: Sequence[Detector]) -> str:
        for detector in candidates:
            if detector is _BY_NAME:
                text = self._without(text, credentials.in_text(text))
                continue
            # The odd pieces are placeholders, which no later pattern may eat into.
            pieces = PLACEHOLDER.split(text)
            pieces[::2] = ["".join(self._replaced(piece, detector)) for piece in pieces[::2]]
            text = "".join(pieces)
        return text

    def _replaced(self, text: str, detector: Detector) -> Iterator[str]:
        done = position = 0
        while position < len(text) and (match := detector.pattern.search(text, position)):
            if identity := detector.identify(match):
                start, end = detectors.secret_span(match)
                yield text[done:start] + self._placeholder(detector.label, identity)
                done, position = end, match.end()
            else:
                position = match.start() + 1  # A real one may start within the false positive.
        yield text[done:]

    def _placeholder(self, label: str, secret: str) -> str:
        digest = hmac.digest(self._salt, secret.encode(errors="replace"), "sha256").hex()
        return f"[{label}_{digest[:10].translate(_HEX_TO_LETTERS)}]"


def _flag(text: str) -> str:
    """In a list of arguments, a flag is the name of the item after it."""
    return text if text.startswith("--") and len(text) < 64 and "=" not in text else ""


def _name_of(key: str, previous: str, outer_key: str) -> str:
    """The name of a member's value, also in {"name": "DB_PASSWORD", "value": "a"}."""
    if key.lower() == "value" and " " not in previous and kind_of_name(previous[-64:]):
        return previous
    is_unnamed = key == "pass" or not (kind_of_name(key[-64:]) or key in _INHERIT_NAME)
    if is_unnamed and (holds_secrets(outer_key) or (outer_key, key) == ("auth", "pass")):
        return member_name(outer_key, key)
    return outer_key if key in _INHERIT_NAME and kind_of_name(outer_key[-64:]) else key


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        loads(text.encode(errors="replace"))
    except ValueError:
        return False
    return True


def _quoted(text: str) -> str:
    return orjson.dumps(text).decode()
