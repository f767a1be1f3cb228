"""Reading the one TOML file. Each package declares the tables that it uses as `Section`s."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from goldspan_traces import InputError

# One file serves every command, so a command passes over the tables that are another's.
TABLES = (
    *("prices", "judge", "scorers", "cases", "intent"),
    *("eval", "gate", "target", "replay"),
    *("runs", "sampling", "monitors", "alerts", "redaction"),
)


class Section(BaseModel):
    """A table of the configuration. A key that it does not know is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") == "forbid":
            for key in table.keys() - cls.model_fields.keys():
                raise ValueError(unknown("key", key, list(cls.model_fields)))
        return table


_Section = TypeVar("_Section", bound=Section)


def unknown(what: str, name: str, known: list[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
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
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    for name in tables.keys() - TABLES:
        raise InputError(f"{path}: {unknown('table', name, list(TABLES))}")
    try:
        return model.model_validate({k: v for k, v in tables.items() if k in model.model_fields})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error


def explain(error: ValidationError) -> str:
    """The first fault that pydantic found, in one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    where = ".".join(map(str, fault["loc"]))
    return f"{where}: {message}" if where else message


def _decode(data: bytes) -> str:
    # Windows editors and PowerShell write byte-order marks.
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
