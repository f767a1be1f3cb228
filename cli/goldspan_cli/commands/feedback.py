"""`goldspan feedback`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from goldspan_cli.terminal.console import counted, say
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, CollectorUrl
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_files.rows.row import Row

app = typer.Typer()

_RUN = ("run_id", "trace_id", "id")
_VALUE = ("value", "score", "rating", "stars", "thumbs", "label", "category")
_COMMENT = ("comment", "explanation", "reason")
_BATCH, _SHOWN = 1000, 10


@app.command()
def feedback(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Rows of run_id or response_id, value and comment."),
    ],
    name: Annotated[
        str | None, typer.Option("--name", help="The score's name, for rows that have none.")
    ] = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
) -> None:
    """Load feedback or another tool's scores into a collector, from a CSV, JSON or Excel file."""
    from goldspan_cli.collector_client import call
    from goldspan_files.rows.read import read_rows

    rows = read_rows(file, required=["|".join((*_RUN, "response_id")), "|".join(_VALUE)])
    values = _values(rows)
    answered = [row for row in rows if id(row) in values]
    items = [_item(row, name, *values[id(row)]) for row in answered]  # Before any is sent.
    refused = []
    for at in range(0, len(items), _BATCH):
        reply = call(collector, "POST", "/api/feedback", json=items[at : at + _BATCH]).json()
        refused += [f"{answered[at + e['index']].where}: {e['detail']}" for e in reply["refused"]]
    print(f"Stored the feedback of {counted(len(items) - len(refused), 'row')}.")
    if blank := len(rows) - len(answered):
        print(f"Left out {counted(blank, 'row')} with no value.")
    for line in refused[:_SHOWN]:
        say(line)
    if refused:
        raise InputError(f"{counted(len(refused), 'row')} could not be matched to a run.")


def _values(rows: list["Row"]) -> dict[int, tuple[str, Any]]:
    """For the id of each row that has a value, its column and the value."""
    from goldspan_files.rows.numbers import number_column

    found: dict[int, tuple[str, Any]] = {}
    for key in reversed(_VALUE):  # So that the first column with a value decides.
        texts = [(row, (row.text(key) or "").strip()) for row in rows]
        for row, text in texts:
            if text.lower() not in ("", "nan", "n/a", "#n/a", "null", "-"):
                found[id(row)] = key, {"true": True, "false": False}.get(text.lower(), text)
        numeric = [row for row, text in texts if re.fullmatch(r"[+-]?[.,]?\d[\d.,]* ?%?", text)]
        for row, number in zip(numeric, number_column(numeric, key), strict=True):
            found[id(row)] = key, number
    return found


def _item(row: "Row", name: str | None, column: str, value: Any) -> dict[str, Any]:
    run_id, response_id = _first(row, _RUN), _first(row, ("response_id",))
    if not (run_id or response_id):
        raise InputError(f"{row.where}: The row has neither a run id nor a response id.")
    default = column if column in ("rating", "stars", "thumbs", "category") else "user_feedback"
    return {
        "run_id": run_id,
        "response_id": response_id,
        "name": _first(row, ("name",)) or name or default,
        "value": value,
        "comment": _first(row, _COMMENT),
    }


def _first(row: "Row", keys: tuple[str, ...]) -> str | None:
    return next((text.strip() for key in keys if (text := row.text(key))), None)
