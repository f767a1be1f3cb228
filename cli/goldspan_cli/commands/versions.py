"""`goldspan versions`: an agent's versions as a running collector has seen them."""

import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import plain
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_cli.terminal.margin import Margin, parse_margin

app = typer.Typer(name="versions", help="List and compare an agent's versions in production.")

By = Annotated[
    Literal["version", "model", "prompt_version"], typer.Option(help="What tells the runs apart.")
]


@app.command("list")
@with_filters
def list_versions(
    filters: Filters,
    by: By = "version",
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
    as_json: options.AsJson = False,
) -> None:
    """List the versions that have production runs, newest first."""
    from goldspan_cli.collector_client import call

    params = dict(filters)
    rows = call(collector, "GET", "/api/versions", params=params | {"by": by}).json()
    if as_json:
        print(json.dumps(rows))
    elif rows:
        columns = ["service", by, "runs", "first", "last"]
        _print(columns, [[str(row[column] or "") for column in columns] for row in rows])
    else:
        source = " (service.version)" if by == "version" else ""
        print(f"No production run with a {by.replace('_', ' ')}{source} matches.")


@app.command()
@with_filters
def compare(
    filters: Filters,
    before: Annotated[str | None, typer.Argument(help="Default: the one before AFTER.")] = None,
    after: Annotated[str | None, typer.Argument(help="Default: the newest.")] = None,
    by: By = "version",
    margin: Margin = None,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
    as_json: options.AsJson = False,
) -> None:
    """Show two versions, models or prompt versions side by side, with intervals and a verdict.

    With --margin, it exits 1 unless AFTER is better or no worse.
    """
    from goldspan_cli.collector_client import call

    params = dict(filters)
    params |= {"before": before, "after": after, "by": by}
    params["margin"] = None if margin is None else str(parse_margin(margin))
    result = call(collector, "GET", "/api/versions/compare", params=params).json()
    if as_json:
        print(json.dumps(result))
    else:
        _print_comparison(result)
    if margin is not None and result["verdict"] in ("worse", "unclear"):
        raise typer.Exit(1)


def _print_comparison(result: Mapping[str, Any]) -> None:
    old, new = result["before"], result["after"]
    rows = [["runs", f"{old['runs']:,}", f"{new['runs']:,}", "", "", ""]]
    rows += [_row(f"{name} fails", each, share=True) for name, each in result["rates"].items()]
    rows += [
        _row(name, each, share=name.endswith("_rate")) for name, each in result["metrics"].items()
    ]
    names = [new["service"] or "", old[result["by"]], new[result["by"]]]
    _print([*names, "difference (95%)", "verdict", "change"], rows)
    verdict = result["verdict"].replace("_", " ")
    line = f"Verdict: {verdict}, at a margin of {100 * result['margin']:g}%."
    if runs := result["runs_needed"]:
        line += f" About {runs:,} runs of each would settle it."
    elif result["verdict"] == "unclear":
        line += " An unclear figure lacks data on one side, has a new scorer or is at the margin."
    print(f"\n{line}")


def _row(name: str, figure: Mapping[str, Any], *, share: bool) -> list[str]:
    def show(value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        if share:
            return f"{value:{sign}.1%}"
        if abs(value) >= 100:
            return f"{value:{sign},.0f}"
        return f"{value:{sign}.2f}" if abs(value) >= 0.1 else f"{round(value, 6) or 0:{sign}.2g}"

    gap = figure["difference"]
    return [
        name,
        show(figure["before"]["estimate"]),
        show(figure["after"]["estimate"]),
        "{} ({} to {})".format(*(show(value, "+") for value in gap.values())) if gap else "-",
        figure.get("verdict", "").replace("_", " "),
        figure["change"].replace("_", " "),
    ]


def _print(heads: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for head in heads:
        table.add_column(Text(plain(head)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 120).print(table)
