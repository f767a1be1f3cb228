"""Reading the one TOML file. Each package declares the tables that it uses as `Section`s."""

import difflib
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from goldspan_traces import InputError

# One file serves every command, so a command passes over the tables that are another's.
TABLES = (
    *("prices", "judge", "scorers", "cases", "intent"),
    *("eval", "gate", "target", "replay"),
    *("runs", "sampling", "monitors", "alerts", "redaction", "retention"),
)
_ANY_NAME = "NAME"


class _UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(unknown("key", key, known))
        self.key = key


class Section(BaseModel):
    """A table of the configuration. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    raise _UnknownKeyError(key, list(cls.model_fields))
        return table


_Section = TypeVar("_Section", bound=Section)


def unknown(what: str, name: str, known: list[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    nearest = nearest or [each for each in known if name.lower() in each.split("_")]
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(sorted(known))}"
    return f"unknown {what} {name!r}; {hint}"


def load_config(path: Path | None, model: type[_Section]) -> _Section:
    """The tables of the file that `model` declares, or its defaults where there is no file."""
    if path is None:
        return model()
    try:
        tables = tomllib.loads(_decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    for name, value in tables.items():
        if name not in TABLES and name not in model.model_fields:
            raise InputError(f"{path}: {_outside_tables(model, name, value)}")
    try:
        return model.model_validate({k: v for k, v in tables.items() if k in model.model_fields})
    except ValidationError as error:
        raise InputError(f"{path}: {_wrong_key(model, error) or explain(error)}") from error


def explain(error: ValidationError) -> str:
    """The first fault that pydantic found, in one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    where = ".".join(map(str, fault["loc"]))
    return f"{where}: {message}" if where else message


def _outside_tables(model: type[BaseModel], name: str, value: object) -> str:
    what = "table" if isinstance(value, dict) else "key"
    if message := _misplaced(model, what, name, TABLES):
        return message
    if what == "key" and not difflib.get_close_matches(name.lower(), TABLES, cutoff=0.8):
        return f"the key {name!r} is under no table; the tables: {', '.join(sorted(TABLES))}"
    return unknown("table", name, list(TABLES))


def _wrong_key(model: type[BaseModel], error: ValidationError) -> str | None:
    """It goes before other faults, since a misspelt key is a missing one too."""
    for fault in error.errors():
        where, cause = fault["loc"], fault.get("ctx", {}).get("error")
        if isinstance(cause, _UnknownKeyError):
            key = cause.key
        elif fault["type"] == "extra_forbidden":
            where, key = where[:-1], str(where[-1])
        else:
            continue
        names = [name for name in where if isinstance(name, str)]
        for table, known in _tables(model):
            if len(table) == len(names) and all(
                part in (name, _ANY_NAME) for part, name in zip(table, names, strict=True)
            ):
                message = _misplaced(model, "key", key, known) or unknown("key", key, known)
                return f"{'.'.join(map(str, where))}: {message}"
    return None


def _misplaced(model: type[BaseModel], what: str, name: str, own: Sequence[str]) -> str | None:
    """Where a name belongs, unless it looks like a slip for one of its own table."""
    homes: dict[str, list[str]] = {}
    for table, keys in _tables(model):
        for key in keys:
            place = f"under [{'.'.join(table)}]" if table else "at the top"
            homes.setdefault(key, []).append(place)
    nearest = difflib.get_close_matches(name.lower(), list(homes), n=1, cutoff=0.8)
    if not nearest or difflib.get_close_matches(name.lower(), own, cutoff=0.8):
        return None
    places = " or ".join(homes[nearest[0]])
    if nearest[0] == name:
        return f"the {what} {name!r} is in the wrong place; it belongs {places}"
    return f"unknown {what} {name!r}; did you mean {nearest[0]!r}, {places}?"


def _tables(kind: Any, table: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each table that a type can hold, with its keys."""
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield table, list(kind.model_fields)
        for name, field in kind.model_fields.items():
            yield from _tables(field.annotation, (*table, name))
    for inner in get_args(kind):
        yield from _tables(inner, (*table, _ANY_NAME) if get_origin(kind) is dict else table)


def _decode(data: bytes) -> str:
    # Windows editors and PowerShell write byte-order marks.
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
