"""OTLP's attributes as plain Python values."""

import base64
import math
import re
from collections.abc import Iterable
from typing import Any

import orjson
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from goldspan_traces.values import MAX_DEPTH

_SHORT = 64  # A shorter item takes less memory than finding its twin would.
_PARSED_CHARACTERS = 2**15
# The attributes that may hold a whole history, and whose readers parse them anyway.
_HISTORY = re.compile(
    r"(?:messages|(?:gen_)?ai\.prompt|llm_request|(?:in|out)put\.value|span(?:In|Out)puts"
    r"|(?:entity|observation)\.(?:in|out)put)\Z"
)


class AttributeReader:
    def pairs(self, pairs: Iterable[KeyValue]) -> dict[str, Any]:
        return {pair.key: pair.value.string_value or self.value(pair.value) for pair in pairs}

    def value(self, value: AnyValue) -> Any:
        """A value that JSON can hold: bytes become base64, NaN and infinities None."""
        match value.WhichOneof("value"):
            case None:
                return None
            case "double_value":
                return value.double_value if math.isfinite(value.double_value) else None
            case "array_value":
                return [self._item(item) for item in value.array_value.values]
            case "kvlist_value":
                return self.pairs(value.kvlist_value.values)
            case "bytes_value":
                return base64.b64encode(value.bytes_value).decode()
            case name:
                return getattr(value, name)

    def _item(self, value: AnyValue) -> Any:
        return self.value(value)


class SharingAttributeReader(AttributeReader):
    """For a large trace, whose model calls each repeat a history: equal messages are one object.

    A long history in JSON comes parsed, like a structured attribute. Nobody may change it.
    """

    def __init__(self) -> None:
        self.size = 0  # The characters of the strings, each counted once.
        self._strings: dict[str, str] = {}
        self._items: dict[tuple[int, int], Any] = {}  # By the salted hash and length of its bytes.
        self._last_lists: dict[str, tuple[str, list[Any]]] = {}  # By key, without the last bracket.

    def pairs(self, pairs: Iterable[KeyValue]) -> dict[str, Any]:
        return {self._string(pair.key): self._attribute(pair) for pair in pairs}

    def _attribute(self, pair: KeyValue) -> Any:
        text = pair.value.string_value
        if len(text) >= _PARSED_CHARACTERS and text[0] in "[{" and _HISTORY.search(pair.key):
            try:
                return self._history(pair.key, text)
            except (ValueError, TypeError, RecursionError):
                pass  # It is cut short, nested too deeply, or no JSON.
        return self._string(text) if text else self.value(pair.value)

    def _history(self, key: str, text: str) -> Any:
        """Of a list that continues the last one, only the new items are parsed."""
        start, items = self._last_lists.get(key, ("", []))
        if items and text.startswith(",", len(start)) and text.startswith(start):
            added = self._json(orjson.loads("[0" + text[len(start) :]))[1:]
            value = items + added
        else:
            value = self._json(orjson.loads(text))
        if text[-1] == "]":
            self._last_lists[key] = text[:-1], value
        return value

    def _item(self, value: AnyValue) -> Any:
        data = value.SerializeToString()
        if len(data) < _SHORT:
            return self.value(value)
        if (key := (hash(data), len(data))) not in self._items:
            text = value.string_value
            self._items[key] = self._string(text) if text else self.value(value)
        return self._items[key]

    def _json(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            return self._string(value)
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        if isinstance(value, dict):
            return {key: self._json(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [self._json_item(each, depth + 1) for each in value]
        return value

    def _json_item(self, item: Any, depth: int) -> Any:
        if not isinstance(item, dict):
            return self._json(item, depth)
        data = orjson.dumps(item)
        if (key := (hash(data), len(data))) not in self._items:
            self._items[key] = self._json(item, depth)
        return self._items[key]

    def _string(self, text: str) -> str:
        if text not in self._strings:
            self._strings[text] = text
            self.size += len(text)
        return self._strings[text]
