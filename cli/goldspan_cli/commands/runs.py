"""`goldspan runs`"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Annotated, Literal

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import counted, say
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_cli.terminal.paths import check_outputs, whole_output
from goldspan_traces import InputError

app = typer.Typer()

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_TABLE_RUNS = 50


@app.command()
@with_filters
def runs(
    filters: Filters,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Only these runs.")
    ] = None,
    alert: Annotated[str | None, typer.Option(metavar="ID", help="This alert's examples.")] = None,
    feedback: Annotated[
        str | None, typer.Option(metavar="NAME=VALUE", help="Runs with this category or rating.")
    ] = None,
    failed: Annotated[
        str | None, typer.Option(metavar="SCORER", help="Runs that failed this scorer.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"Only this many, the latest. A table shows {_TABLE_RUNS}."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write them all to a .jsonl, .csv or .parquet file."),
    ] = None,
    form: Annotated[
        Literal["table", "jsonl", "csv"], typer.Option("--format", help="For standard output.")
    ] = "table",
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
) -> None:
    """List a collector's runs with their tokens, cost, dimensions and scores."""
    from goldspan_cli.collector_client import stream

    check_outputs(out)
    kind = _kind_of(out) if out else form
    shown = limit or (_TABLE_RUNS if kind == "table" else None)
    params: dict[str, object] = {
        "run_id": ids or None,
        "alert": alert,
        "feedback": feedback,
        "failed": failed,
    }
    params |= {"limit": shown, **filters}
    with stream(collector, "GET", "/api/results", params=params) as response:
        lines = _Lines(response.iter_bytes())
        if not (first := next(iter(lines), None)):
            hint = f"; is {failed!r} a scorer's name, as on a run's page?" if failed else "."
            raise InputError(f"No run matches{hint}.")
        with whole_output(out) as output:
            _write(kind, chain([first], lines), output)
    if out:
        say(f"Wrote {counted(lines.count, 'run')} to {out}.")
    elif lines.count == shown and not limit:
        say(f"These are the latest {shown} runs. --limit shows more, and --out writes them all.")


class _Lines:
    """Splits at line feeds only: text may hold other line separators, which JSON leaves as is."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.count = 0
        self._lines = self._split(chunks)

    def __iter__(self) -> Iterator[bytes]:
        return self._lines

    def _split(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for chunk in chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            self.count += len(whole)
            yield from whole


def _kind_of(out: Path) -> str:
    suffix = Path(out.name.removesuffix(".gz")).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"--out takes a name that ends in .jsonl, .csv or .parquet, not {out}.")
    return _SUFFIXES[suffix]


def _write(kind: str, lines: Iterable[bytes], output: IO[bytes]) -> None:
    import orjson

    from goldspan_cli import run_tables

    if kind == "jsonl":
        output.writelines(line + b"\n" for line in lines)
    elif kind == "csv":
        run_tables.write_csv(lines, output)
    elif kind == "parquet":
        run_tables.write_parquet(lines, output)
    else:
        table = run_tables.table(list(map(orjson.loads, lines)))
        output.writelines(f"{line}\n".encode() for line in table)
    output.flush()
