"""Repairs a protobuf request, so that one bad string or span does not lose the whole batch."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

MAX_DEPTH = 90  # Of messages within a span. The parser stops at 100 within a request.
TOO_DEEP = "[nested too deeply]"

_ITEMS = ("Span", "LogRecord")
_FIXED_SIZES = {1: 8, 5: 4}
_DELIMITED = 2
_MAX_FIELDS = 2_000_000  # This walk is slow: a request that needs more of it is refused.


class ProtobufRepair:
    """Replaces invalid UTF-8, cuts values nested too deeply, and drops items that are corrupt."""

    def __init__(self, request: type[Message]) -> None:
        self.dropped = 0
        self._request = request
        self._fields_left = _MAX_FIELDS

    def parse(self, body: bytes) -> Any:
        return self._request.FromString(self._repair(memoryview(body), self._request.DESCRIPTOR, 0))

    def _repair(self, data: memoryview, descriptor: Any, depth: int) -> bytes:
        if depth > MAX_DEPTH + 2 and descriptor.name == "AnyValue":
            return _delimited(1, TOO_DEEP.encode())
        parts: list[bytes | memoryview] = []
        for number, whole, content in self._fields(data):
            field = descriptor.fields_by_number.get(number)
            if field is None or content is None or field.type == FieldDescriptor.TYPE_BYTES:
                parts.append(whole)
            elif field.message_type is None:
                parts.append(_delimited(number, str(content, "utf-8", "replace").encode()))
            elif field.message_type.name in _ITEMS:
                parts.append(self._item(content, field.message_type, depth + 1))
            else:
                parts.append(
                    _delimited(number, self._repair(content, field.message_type, depth + 1))
                )
        return b"".join(parts)

    def _item(self, data: memoryview, descriptor: Any, depth: int) -> bytes:
        try:
            return self._checked(bytes(data))
        except DecodeError:
            pass
        try:
            return self._checked(self._repair(data, descriptor, depth))
        except DecodeError:
            self.dropped += 1
            return b""

    def _checked(self, item: bytes) -> bytes:
        # Traces and logs number their envelopes alike. The item is tried at its true depth.
        field = _delimited(2, item)
        self._request.FromString(_delimited(1, _delimited(2, field)))
        return field

    def _fields(self, data: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
        """Each field's number, its bytes, and its content if it is length-delimited."""
        end = 0
        while end < len(data):
            self._fields_left -= 1
            if self._fields_left < 0:
                raise DecodeError("the request is too damaged to repair")
            start, content = end, None
            tag, end = _varint(data, end)
            if tag & 7 == _DELIMITED:
                size, end = _varint(data, end)
                content, end = data[end : end + size], end + size
            elif tag & 7 == 0:
                end = _varint(data, end)[1]
            else:
                end += _FIXED_SIZES.get(tag & 7, len(data))
            if end > len(data) or tag < 8:
                raise DecodeError("corrupt or cut short")
            yield tag >> 3, data[start:end], content


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError("corrupt or cut short")


def _delimited(number: int, content: bytes) -> bytes:
    head = bytearray()
    for value in (number << 3 | _DELIMITED, len(content)):
        while value >= 0x80:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head) + content
