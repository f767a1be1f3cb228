"""Writes the collector's rows of runs as CSV, Parquet or a table for the terminal."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any

import orjson

from goldspan_cli.terminal.console import plain
from goldspan_files.rows.tables import FORMULA

_Row = dict[str, Any]
_COUNTS = """llm_calls tool_calls tool_errors input_tokens cache_read_tokens cache_write_tokens
    output_tokens unpriced_calls"""
# Parquet's types. A column is typed even where all its values are missing.
_TYPES = {
    **dict.fromkeys(_COUNTS.split(), "int64"),
    **dict.fromkeys(("latency_ms", "cost_usd", "upstream_rate", "value", "probability"), "double"),
    **dict.fromkeys(("error", "cancelled", "truncated", "passed"), "bool"),
}
_ALWAYS_SHOWN = ("tokens in", "tokens out", "cost")
_ROW_GROUP = 5000


def write_csv(lines: Iterable[bytes], output: IO[bytes]) -> None:
    text = io.TextIOWrapper(output, encoding="utf-8", newline="")
    with _spooled(lines) as (columns, rows):
        writer = csv.DictWriter(text, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    text.detach()


def write_parquet(lines: Iterable[bytes], output: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def type_of(column: str) -> Any:
        if column == "time":
            return pa.timestamp("ms", "UTC")
        field = column.rpartition(".")[2] if column.startswith("scores.") else column
        return pa.type_for_alias(_TYPES.get(field, "string"))

    with _spooled(lines) as (columns, rows):
        schema = pa.schema([(column, type_of(column)) for column in columns])
        timed = (row | {"time": datetime.fromisoformat(row["time"])} for row in rows)
        with ParquetWriter(output, schema, compression="zstd") as writer:
            while batch := list(islice(timed, _ROW_GROUP)):
                writer.write_table(pa.Table.from_pylist(batch, schema))


def table(runs: Sequence[_Row]) -> Iterator[str]:
    """Lines that are never wrapped, so that an id can be copied and a line can be searched."""
    rows = [_shown(run) for run in runs]
    widths = {
        title: max(len(title), *(len(row[title]) for row in rows))
        for title in rows[0]
        if title in _ALWAYS_SHOWN or any(row[title] for row in rows)
    }
    for row in ({title: title for title in widths}, *rows):
        yield "  ".join(
            (row[title] or "-").ljust(width) for title, width in widths.items()
        ).rstrip()


def _shown(run: _Row) -> dict[str, str]:
    def number(name: str, form: str) -> str:
        return "" if run[name] is None else form.format(run[name])

    verdicts = {name: each["passed"] for name, each in run["scores"].items()}
    failed = [name for name, passed in verdicts.items() if passed is False]
    passes = sum(passed is True for passed in verdicts.values())
    cells = {
        "time (UTC)": run["time"][:19].replace("T", " "),
        "run": run["id"],
        "service": run["service"],
        "version": run["version"],
        "status": "error" if run["error"] else "cancelled" if run["cancelled"] else "ok",
        "latency": number("latency_ms", "{:,.0f} ms"),
        "tokens in": number("input_tokens", "{:,}"),
        "tokens out": number("output_tokens", "{:,}"),
        "cost": number("cost_usd", "${:.4f}")
        + "+" * bool(run["cost_usd"] and run["unpriced_calls"]),
        "scores passed": f"{passes} of {passes + len(failed)}" if passes or failed else "",
        "failed": ", ".join(failed),
        "dimensions": " ".join(f"{key}={value}" for key, value in run["dimensions"].items())[:100],
    }
    return {title: plain(text or "") for title, text in cells.items()}


@contextmanager
def _spooled(lines: Iterable[bytes]) -> Iterator[tuple[list[str], Iterator[_Row]]]:
    """The columns are known only after the last row, so the rows wait on disk."""
    own: dict[str, None] = {}
    added: set[str] = set()
    with TemporaryFile() as spool:
        for line in lines:
            run = orjson.loads(line)
            nested = {f"dimensions.{key}": value for key, value in run.pop("dimensions").items()}
            for name, score in run.pop("scores").items():
                nested |= {f"scores.{name}.{field}": value for field, value in score.items()}
            own |= dict.fromkeys(run)
            added |= {k for k, v in nested.items() if v is not None or not k.endswith(".label")}
            spool.write(orjson.dumps(run | nested) + b"\n")
        spool.seek(0)
        yield [*own, *sorted(added)], map(orjson.loads, spool)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
