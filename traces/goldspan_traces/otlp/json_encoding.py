"""OTLP's JSON encoding. Protobuf's own parser misreads its hex ids and refuses too much."""

import base64
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from goldspan_traces.otlp.repair import MAX_DEPTH, TOO_DEEP
from goldspan_traces.values import loads, text

_IDS = ("traceId", "spanId", "parentSpanId")
_Setter = Callable[[Any, Any, int], None]

# JSON parsers give up at about 1,000 levels. All that `fill` keeps lies within the first 150.
_MAX_BRACKET_DEPTH = 200
_MAX_BRACKETS = 1_000_000  # Pruning is slow: a request that needs more of it is refused.
_NEXT_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+"?)*+([\[\]{}]?)', re.DOTALL)


def parse(source: str | bytes) -> Any:
    """As `loads`, but one value that is nested without end does not cost the whole request."""
    try:
        return loads(source)
    except ValueError as error:
        if not isinstance(error.__cause__, RecursionError):
            raise
    return loads(
        _pruned(source if isinstance(source, str) else source.decode("utf-8-sig", "replace"))
    )


def _pruned(source: str) -> str:
    kept, start, depth = [], 0, 0
    for count, found in enumerate(_NEXT_BRACKET.finditer(source)):
        if found[1] in ("[", "{"):
            depth += 1
            if depth == _MAX_BRACKET_DEPTH:
                kept.append(source[start : found.start(1)])
        elif found[1]:
            if depth == _MAX_BRACKET_DEPTH:
                kept.append("null")
                start = found.end()
            depth -= 1
        if count > _MAX_BRACKETS or (depth and not found[1]):
            raise ValueError("nested too deeply")
    return "".join([*kept, source[start:]])


def fill(message: Message, source: Any, depth: int = 0) -> None:
    """Sets the fields that `source` names. Raises ValueError or TypeError if one does not fit."""
    if not isinstance(source, dict):
        raise TypeError(f"a {message.DESCRIPTOR.name} must be an object")
    setters = _setters(message.DESCRIPTOR)
    for key, value in source.items():
        if value is not None and key in setters:
            setters[key](message, value, depth + 1)


def to_json(message: Message) -> dict[str, Any]:
    result = MessageToDict(message, use_integers_for_enums=True)
    for holder in (result, *result.get("links", ())):
        for key in holder.keys() & _IDS:
            holder[key] = base64.b64decode(holder[key]).hex()
    return result


@cache
def _setters(descriptor: Any) -> dict[str, _Setter]:
    # Writers that go through protobuf's own printer may keep the snake_case names.
    return {
        name: _setter(field)
        for field in descriptor.fields
        for name in (field.json_name, field.name)
    }


def _setter(field: Any) -> _Setter:
    name = field.name
    repeated = isinstance(field.default_value, list)

    def set_messages(message: Any, items: Any, depth: int) -> None:
        add = getattr(message, name).add
        for item in items:
            fill(add(), item, depth)

    def set_pairs(message: Any, pairs: Any, depth: int) -> None:
        add = getattr(message, name).add
        for pair in pairs:
            try:  # Nearly all attributes are strings.
                key, value = pair["key"], pair["value"]["stringValue"]
            except (KeyError, TypeError):
                value = None
            if type(value) is str:
                add(key=key).value.string_value = value
            else:
                fill(add(), pair, depth)

    def set_message(message: Any, source: Any, depth: int) -> None:
        if depth > MAX_DEPTH and isinstance(message, AnyValue):
            message.string_value = TOO_DEEP
        else:
            getattr(message, name).SetInParent()
            fill(getattr(message, name), source, depth)

    if field.message_type is None:
        return _scalar_setter(field, repeated)
    if not repeated:
        return set_message
    return set_pairs if field.message_type.name == "KeyValue" else set_messages


def _scalar_setter(field: Any, repeated: bool) -> _Setter:
    name, convert = field.name, _converter(field)

    def set_scalar(message: Any, value: Any, depth: int) -> None:
        try:
            if repeated:
                getattr(message, name).extend(map(convert, value))
            else:
                setattr(message, name, convert(value))
        except (ValueError, TypeError, OverflowError) as error:
            if not isinstance(message, AnyValue):
                raise ValueError(f"{field.json_name} is not valid") from error
            message.string_value = text(value) or ""  # One odd attribute is no reason to refuse.

    return set_scalar


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.json_name in _IDS:
        return _id
    if field.enum_type is not None:
        numbers = {value.name: value.number for value in field.enum_type.values}
        return lambda value: numbers[value] if value in numbers else _integer(value)
    converters: dict[int, Callable[[Any], Any]] = {
        FieldDescriptor.TYPE_STRING: text,
        FieldDescriptor.TYPE_BYTES: _bytes,
        FieldDescriptor.TYPE_DOUBLE: float,
        FieldDescriptor.TYPE_BOOL: lambda value: value,
    }
    return converters.get(field.type, _integer)


def _id(value: str) -> bytes:
    return _bytes(value) if str.endswith(value, "=") else bytes.fromhex(value)


def _bytes(value: str) -> bytes:
    return base64.urlsafe_b64decode(value + "==")  # Takes both alphabets, padded or not.


def _integer(value: Any) -> int:
    if isinstance(value, str) and value.removeprefix("-").isdecimal():
        return int(value)
    if isinstance(value, int) or float(value).is_integer():
        return int(value if isinstance(value, int) else float(value))
    raise ValueError("not a whole number")
