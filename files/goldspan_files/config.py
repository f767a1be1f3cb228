"""Reading the one TOML file. Each package declares the tables that it uses as `Section`s."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from goldspan_traces import InputError
from goldspan_traces.text_files import decode_utf8

# One file serves every command, so a command passes over the tables that are another's.
TABLES = (
    *("prices", "judge", "scorers", "cases", "intent"),
    *("eval", "gate", "target", "replay"),
    *("runs", "sampling", "monitors", "alerts", "redaction", "retention"),
    *("feedback", "metrics", "export", "dimensions"),
)


class Section(BaseModel):
    """A table of the configuration. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") == "forbid":
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, list(cls.model_fields)))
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
        text = decode_utf8(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        tables = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: This is not valid TOML: {error}.") from error
    except RecursionError:
        raise InputError(f"{path}: The values are nested too deeply.") from None
    for name, value in tables.items():
        if name in TABLES or name in model.model_fields:
            continue
        if isinstance(value, dict):
            raise InputError(f"{path}: {unknown('table', name, list(TABLES))}")
        raise InputError(
            f"{path}: The key {name!r} is under no table. Put it under one of "
            f"{', '.join(f'[{table}]' for table in sorted(TABLES))}."
        )
    try:
        return model.model_validate({k: v for k, v in tables.items() if k in model.model_fields})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error


def explain(error: ValidationError) -> str:
    """The first problem that pydantic found, in one line."""
    # An unknown key comes first, since a misspelt key is also a missing one.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        location, message = location[:-1], f"unknown key {location[-1]!r}"
    where = ".".join(map(str, location))
    return f"{where}: {message}" if where else message
