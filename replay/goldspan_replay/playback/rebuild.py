"""Recorded JSON as the objects that it was. Types come from the running code's annotations,
never from importing what a recording names."""

import dataclasses
import datetime
import inspect
import sys
import typing
from collections import abc, deque
from contextlib import suppress
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, TypeAdapter
from typing_extensions import is_typeddict

from goldspan.settings import MAX_CHARACTERS
from goldspan.values import Export, Snapshot
from goldspan_replay.playback.recording import json_in

_PLAIN = (Any, object, str, int, bool, type(None))
_COLLECTIONS: dict[type, type] = {
    **{kind: kind for kind in (tuple, set, frozenset, deque)},
    abc.Set: set,
    abc.MutableSet: set,
}


def hints_of(owner: Any) -> dict[str, Any]:
    """The annotations that can be resolved: one under TYPE_CHECKING must not cost the others."""
    owner = inspect.unwrap(getattr(owner, "func", owner))
    if not (inspect.isroutine(owner) or inspect.isclass(owner)):
        owner = inspect.unwrap(type(owner).__call__)
    hints: dict[str, Any] = {}
    for holder in reversed(owner.__mro__) if inspect.isclass(owner) else [owner]:
        module = getattr(sys.modules.get(holder.__module__), "__dict__", {})
        names = getattr(holder, "__globals__", module)
        own = {holder.__name__: holder} if inspect.isclass(holder) else {}
        for name, hint in _annotations(holder).items():
            with suppress(Exception):
                alone = SimpleNamespace(__annotations__={name: hint})
                hints |= typing.get_type_hints(alone, names, own)
    return hints


def _annotations(holder: Any) -> dict[str, Any]:
    try:
        return inspect.get_annotations(holder)
    except NameError:  # Python 3.14 evaluates them here.
        return {}


def item_hint(hint: Any) -> Any:
    """Of the items of `Iterator[Item]` and its kin."""
    return next(iter(get_args(_bare(hint))), Any)


def rebuild(hint: Any, data: Any) -> Any:
    """The data as the hint's type, or as it is where it does not fit.

    Nothing is validated: the value was, once, and a redacted one would no longer pass.
    """
    hint = _bare(hint)
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return rebuild(max(parts, key=lambda part: _fit(part, data)), data)
    if kind is Literal:
        return next((each for each in parts if getattr(each, "value", each) == data), data)
    if data is None or kind in _PLAIN or not isinstance(kind, type):
        return data
    if issubclass(kind, RootModel):
        return kind.model_construct(rebuild(kind.model_fields["root"].annotation, data))
    if isinstance(data, dict):
        return _from_object(kind, parts, data)
    if isinstance(data, list):
        return _from_array(kind, parts, data)
    return _scalar(kind, data)


def _scalar(kind: type, data: Any) -> Any:
    with suppress(Exception):
        if issubclass(kind, datetime.date | datetime.time):
            return kind.fromisoformat(data)
        if kind is not float or isinstance(data, str):  # A whole number stays one.
            return TypeAdapter(kind).validate_python(data)  # Enums, decimals, paths, bytes.
    return data


def _bare(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return _bare(get_args(hint)[0])
    if type(hint).__name__ in ("NewType", "TypeAliasType"):
        return _bare(getattr(hint, "__supertype__", None) or hint.__value__)
    return hint


def _fields(kind: type) -> dict[str, Any] | None:
    """A record type's hints, under the names that the SDK records."""
    if issubclass(kind, BaseModel):
        return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif is_typeddict(kind):
        names = list(kind.__annotations__)
    else:
        names = [field.name for field in getattr(kind, "__attrs_attrs__", ())]
        names = names or list(getattr(kind, "_fields", ()))
        if not names:
            return None
    hints = hints_of(kind)
    return {name: hints.get(name, Any) for name in names}


def _fit(hint: Any, data: Any) -> float:
    """How well a member of a union suits the data."""
    hint = _bare(hint)
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return 2 if any(getattr(each, "value", each) == data for each in parts) else -1
    if not isinstance(kind, type):
        return 0
    if isinstance(data, dict) and (fields := _fields(kind)) is not None:
        tags = [_fit(fields[k], data[k]) for k in data if get_origin(fields.get(k)) is Literal]
        overlap = len(fields.keys() & data.keys()) / max(len(fields.keys() | data.keys()), 1)
        return -1 if -1 in tags else 3 * overlap + len(tags)
    if isinstance(data, list) and parts and data and issubclass(kind, abc.Iterable):
        return 1 + _fit(parts[0], data[0]) / 10
    if kind is type(data):
        return 2
    return float(type(rebuild(hint, data)) is not type(data))


def _from_object(kind: type, parts: tuple[Any, ...], data: dict[str, Any]) -> Any:
    if kind.__module__.startswith(("anthropic.", "openai.")) and issubclass(kind, BaseModel):
        return kind.model_construct(**data)  # Theirs builds the nested types too.
    if kind is SimpleNamespace:
        return SimpleNamespace(**data)
    fields = _fields(kind)
    if fields is None:
        keys, items = (*parts, Any, Any)[:2] if issubclass(kind, abc.Mapping) else (Any, Any)
        return {_key(keys, key): rebuild(items, item) for key, item in data.items()}
    given = dict(zip(getattr(kind, "__parameters__", ()), parts, strict=False))
    values = {key: rebuild(_filled(fields.get(key), given), item) for key, item in data.items()}
    if is_typeddict(kind) or (fields and fields.keys().isdisjoint(data)):
        return values
    if issubclass(kind, BaseModel):
        return kind.model_construct(**values)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [values.get(name) for name in fields])
    return _instance(kind, values)


def _filled(hint: Any, given: dict[Any, Any]) -> Any:
    """The hint with a generic class's arguments in place of its type variables."""
    if isinstance(hint, TypeVar):
        return given.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if given and get_origin(hint) else ()
    return hint[tuple(given.get(each, Any) for each in variables)] if variables else hint


def _instance(kind: type, values: dict[str, Any]) -> Any:
    try:  # For the defaults of new fields, and whatever `__post_init__` derives.
        taken = inspect.signature(kind).parameters
        made = kind(**{key: value for key, value in values.items() if key in taken})
    except Exception:
        made = object.__new__(kind)
    set_fields(made, values)
    return made


def set_fields(target: Any, values: dict[str, Any]) -> None:
    for key, value in values.items():
        if not key.startswith("__"):
            with suppress(AttributeError, TypeError):
                object.__setattr__(target, key, value)


def _key(hint: Any, key: str) -> Any:
    """JSON's keys are text, whatever they were."""
    if hint in (Any, str):
        return key
    for spelling in (key, json_in(key)):
        value = rebuild(hint, spelling)
        if type(value) is (get_origin(hint) or hint):
            return value
    return key


def _from_array(kind: type, parts: tuple[Any, ...], data: list[Any]) -> Any:
    if kind.__name__ == "ndarray":
        return sys.modules["numpy"].array(data)
    fixed = kind is tuple and len(parts) == len(data) and ... not in parts
    hints = parts if fixed else [parts[0] if parts else Any] * len(data)
    items = list(map(rebuild, hints, data))
    try:
        return _COLLECTIONS.get(kind, list)(items)
    except TypeError:  # Items that cannot be hashed until they have their own types.
        return items


def as_data(value: Any) -> Any:
    """A value as the SDK would record it."""
    return Export().of(Snapshot(MAX_CHARACTERS).of(value))
