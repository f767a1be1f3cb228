"""Any Python value as bounded JSON, in two steps.

`Snapshot.of` runs in the caller's thread and only copies, so that later changes to the value do
not show. `Export.of` does the rest (redaction, marks, broken Unicode) when the span leaves.
"""

import dataclasses
import datetime
import enum
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, MappingView
from types import MappingProxyType, SimpleNamespace
from typing import Any

MARK = "…[truncated "
# Items of OpenAI's Responses API that stand in a history without a role.
BARE_CALLS = (
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
)
_MAX_DEPTH = 32
_NODE_COST = 16  # In characters, so that a million empty items reach the limit too.
_SHORT = 500  # A string this short is never cut.
_MARGIN = 256  # Kept past a cut until redaction, which must see a secret that straddles the cut.
_BINARY_HEAD = 64  # What is kept of an image or the like that is too large to keep whole.
_MAX_RECOPIES = 4  # Each one copies a list a second time, and lists can be nested.
_HISTORY_NAMES = ("history", "messages", "conversation", "turns", "transcript")
_BINARY_NAMES = ("data", "base64", "b64_json", "blob", "bytes", "image", "images", "audio")
_SEQUENCES = (list, tuple, deque, MappingView)
# By name, so that their modules need not be imported.
_PRINTABLE = {
    *("Decimal", "Fraction", "UUID", "PurePath", "_IPAddressBase"),
    *("SecretStr", "Url", "AnyUrl"),
}
# The words that give a list of messages its shape. Redaction leaves them alone.
_SHAPE = (
    r"user|assistant|system|developer|human|ai|tool(_use|_result|_call|_call_response)?"
    r"|(input_|output_)?text|message|thinking|reasoning|function(_call|_call_output)?"
)


class TruncatedText:
    """The start of a long string. (Not a dataclass: each one adds a millisecond to our import.)"""

    def __init__(self, head: str, keep: int, length: int) -> None:
        self.head, self.keep, self.length = head, keep, length


class Omitted:
    """Stands for what cannot be recorded. It holds no address, so it is the same in every run."""

    def __init__(self, label: str) -> None:
        self.label = label


class Snapshot:
    """Copies values as plain data: a string up to `limit` characters, all of them four times that.

    Images and other base64 data have the same room again, apart from the text. A history that does
    not fit loses its oldest messages.

    It never iterates over an iterator and never calls an unknown object's `repr`.
    """

    __slots__ = (
        "_all",
        "_binary_room",
        "_cuts",
        "_limit",
        "_name",
        "_path",
        "_recopies",
        "_spare",
        "remaining",
    )

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._path: list[int] = []
        self._spare = limit if limit > _SHORT else _SHORT
        self._all = self._binary_room = self.remaining = 4 * self._spare
        self._name = ""  # The key of the value that is being copied.
        self._cuts = self._recopies = 0  # Strings cut for lack of room; lists copied again.

    @property
    def size(self) -> int:
        return self._all - self.remaining

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(value)
        self.remaining -= _NODE_COST
        if value is None or kind is bool or (kind is int and value.bit_length() < 1024):
            return value
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if id(value) in self._path or len(self._path) > _MAX_DEPTH:
            return Omitted("<circular>" if id(value) in self._path else "<too deep>")
        self._path.append(id(value))
        try:
            return self._pairs(value.items()) if kind is dict else self._compound(value)
        except Exception:  # A property that raises, or a dict that another thread is changing.
            return Omitted(f"<{kind.__name__}>")
        finally:
            self._path.pop()

    def _text(self, text: str) -> str | TruncatedText:
        length = len(text)
        self.remaining -= _NODE_COST
        if 16 * (self._all - self.remaining + length) < self._limit:  # Room is no question yet.
            self.remaining -= length
            return text
        if length > _SHORT and _is_binary(self._name, text):
            return self._binary(text)
        # Half of what remains at most, so that a huge value does not crowd out those after it.
        if length <= _SHORT or (length <= self._limit and 2 * length <= self.remaining):
            self.remaining -= length
            return text
        keep = max(min(self._limit, self.remaining // 2), _SHORT)
        self._cuts += keep < self._limit
        self.remaining -= keep
        return TruncatedText(text[: keep + _MARGIN], keep, length)

    def _binary(self, text: str) -> str | TruncatedText:
        """Whole, for replay, or next to nothing: a part of an image is of no use."""
        if len(text) > min(self._limit, self._binary_room):
            self.remaining -= _BINARY_HEAD
            return TruncatedText(text[: _BINARY_HEAD + _MARGIN], _BINARY_HEAD, len(text))
        self._binary_room -= len(text)
        self._all += len(text)
        return text

    def _pairs(self, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, value in pairs:
            if self.remaining < 0:
                copy["…"] = Omitted(f"{MARK}items]")
                break
            if type(key) is not str or len(key) > _SHORT:
                key = Export().of(self.of(key))
                key = key if isinstance(key, str) else dumps(key)
            if type(value) is str and len(value) <= _SHORT:  # The usual case, without two calls.
                self.remaining -= _NODE_COST + len(key) + len(value)
                copy[key] = value
            else:
                self.remaining -= len(key)
                self._name = key
                copy[key] = self.of(value)
                if self.remaining < 0 and len(self._path) == 1 and type(copy[key]) in (list, dict):
                    self._use_spare_room()
        return copy

    def _items(self, items: Any) -> list[Any]:
        name, cuts = self._name, self._cuts
        room = self._all, self._binary_room, self.remaining
        named_history = name.lower().endswith(_HISTORY_NAMES)
        if named_history:
            self._name = ""  # A pair of role and text inside it is no history.
        copy = self._first_items(items)
        short_of_room = self.remaining < 0 or self._cuts > cuts
        if (
            short_of_room
            and self._recopies < _MAX_RECOPIES
            and _is_conversation(copy, named_history)
        ):
            self._recopies += 1
            self._all, self._binary_room, self.remaining = room
            copy = self._newest_messages(list(items), instructed=_is_instruction(copy[0]))
            self._use_spare_room()
        return copy

    def _use_spare_room(self) -> None:
        """Once, for what follows a huge value, which is often the question itself."""
        self._all += self._spare
        self.remaining += self._spare
        self._spare = 0

    def _first_items(self, items: Any) -> list[Any]:
        copy: list[Any] = []
        for item in items:
            if self.remaining < 0:
                copy.append(Omitted(f"{MARK}{len(items) - len(copy)} items]"))
                break
            copy.append(self.of(item))
        return copy

    def _newest_messages(self, items: list[Any], instructed: bool) -> list[Any]:
        """The system message if there is one, a mark for what is left out, and the newest."""
        first = [self.of(items.pop(0))] if instructed else []
        newest: list[Any] = []
        while items:
            cuts, room = self._cuts, self.remaining
            message = self.of(items[-1])
            if newest and (self.remaining < 0 or self._cuts > cuts):
                self.remaining = room
                first.append(Omitted(f"{MARK}{len(items)} items]"))
                break
            newest.append(message)
            items.pop()
        return [*first, *reversed(newest)]

    def _compound(self, value: Any) -> Any:
        kind = type(value)  # Not isinstance, which wakes lazy proxies through `__class__`.
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return self._pairs(zip(value._fields, value, strict=True))
        if issubclass(kind, _SEQUENCES):
            return self._items(value)
        if issubclass(kind, dict | MappingProxyType):
            return self._pairs(value.items())
        if issubclass(kind, set | frozenset):
            return sorted(self._items(value), key=lambda item: dumps(Export().of(item)))
        if hasattr(kind, "__pydantic_root_model__") and kind.__pydantic_root_model__:
            return self.of(value.root)
        fields = _fields(value)
        return self.of(_scalar(value, self._limit)) if fields is None else self._pairs(fields)


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return "role" in item or item.get("type") in ("human", "ai", "system", *BARE_CALLS)


def _is_conversation(copy: list[Any], named_history: bool) -> bool:
    """Whether a list runs from old to new. Pairs and plain strings are known by their name."""
    if not copy or isinstance(copy[0], Omitted):
        return False
    has_parts = isinstance(copy[0], dict) and "parts" in copy[0]  # As pydantic-ai's messages do.
    return has_parts or is_message(copy[0]) or named_history


def _is_instruction(item: Any) -> bool:
    return is_message(item) and (item.get("role") or item.get("type")) in ("system", "developer")


def _is_binary(name: str, text: str) -> bool:
    """Whether a long string is a data URL or base64, judged by its start."""
    if " " in (start := text[:_SHORT]):
        return False
    if start.startswith("data:"):
        return bool(re.match(r"data:[^,]{0,100};base64,", start))
    mixed = start != start.lower() and start != start.upper() and not start.isalpha()
    likely = mixed or name.lower().endswith(_BINARY_NAMES)
    return likely and bool(re.fullmatch(r"[A-Za-z0-9+/_\r\n-]*", start))


def _fields(value: Any) -> Iterable[tuple[str, Any]] | None:
    """The fields of a record, under the names that its type accepts when it is rebuilt."""
    kind = type(value)
    if hasattr(kind, "__pydantic_fields_set__"):
        # Not model_dump: it is unbounded, and it consumes fields that are iterators.
        sparse = kind.__module__.startswith(("anthropic.", "openai."))
        declared = [
            (field.alias or name, value.__dict__[name])
            for name, field in kind.model_fields.items()
            if name in value.__dict__
            and not field.exclude
            and (not sparse or name in value.model_fields_set)
        ]
        return [*declared, *(value.model_extra or {}).items()]
    if dataclasses.is_dataclass(kind):
        return [(f.name, getattr(value, f.name)) for f in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [(field.name, getattr(value, field.name)) for field in kind.__attrs_attrs__]
    return vars(value).items() if kind is SimpleNamespace else None


def _scalar(value: Any, limit: int) -> Any:
    """A simpler value that means the same. Raises if there is none."""
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return value.value
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, int | float) and kind is not int:
        return float(value) if issubclass(kind, float) else int(value)
    if issubclass(kind, datetime.date | datetime.time):
        return value.isoformat()
    if issubclass(kind, datetime.timedelta):
        return value.total_seconds()
    if issubclass(kind, bytes | bytearray) and len(value) <= limit and b"\0" not in value:
        return value.decode()
    if kind.__module__ == "numpy" and value.size <= limit // _NODE_COST:
        return value.tolist()
    if any(base.__name__ in _PRINTABLE for base in kind.__mro__):
        return str(value)
    raise TypeError(kind.__name__)


class Export:
    """Turns snapshots into JSON data. `complete` stays true until one of them lacks something."""

    def __init__(self, redact: Callable[[str], str] | None = None) -> None:
        self._redact = redact
        self.complete = True

    def of(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self._key(key): self.of(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        if isinstance(value, Omitted):
            self.complete = False
            return value.label
        if isinstance(value, TruncatedText):
            if value.keep >= value.length:
                return self._text(value.head)
            self.complete = False
            text, margin = self._text(value.head), len(value.head) - value.keep
            return (
                f"{text[: max(len(text) - margin, 0)]}{MARK}{value.length - value.keep} characters]"
            )
        return value

    def _key(self, key: str) -> str:
        # A field's name is structure; a key such as an e-mail address is content.
        return key if key.isidentifier() else self._text(key)

    def _text(self, text: str) -> str:
        if self._redact and not re.fullmatch(_SHAPE, text):
            try:
                text = str.__str__(self._redact(text))
            except Exception:  # Better to lose the text than to let it out unredacted.
                self.complete = False
                return "<redaction failed>"
        return valid_unicode(text)


def valid_unicode(text: str) -> str:
    """The text without lone surrogates, one of which would cost the exporter its whole batch."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
