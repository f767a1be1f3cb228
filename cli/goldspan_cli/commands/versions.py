"""`goldspan versions`: an agent's versions as a running collector has seen them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from goldspan_cli.terminal.console import plain
from goldspan_cli.terminal.options import (
    LOCAL_COLLECTOR,
    AsJson,
    CollectorUrl,
    Service,
    Since,
    Until,
)

app = typer.Typer(name="versions", help="List and compare an agent's versions in production.")

Environment = Annotated[str | None, typer.Option(help="Only this environment.")]


@app.command("list")
def list_versions(
    service: Service = None,
    environment: Environment = None,
    since: Since = None,
    until: Until = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    as_json: AsJson = False,
) -> None:
    """List the versions that have production runs, newest first."""
    from goldspan_cli.collector_client import call

    params = {"service": service, "environment": environment, "since": since, "until": until}
    rows = call(collector, "GET", "/api/versions", params=params).json()
    if as_json:
        print(json.dumps(rows))
    elif rows:
        columns = ["service", "version", "runs", "first", "last"]
        _print(columns, [[str(row[column] or "") for column in columns] for row in rows])
    else:
        print("No production run with a version (service.version) matches.")


@app.command()
def compare(
    before: Annotated[str | None, typer.Argument(help="Default: the one before AFTER.")] = None,
    after: Annotated[str | None, typer.Argument(help="Default: the newest.")] = None,
    service: Service = None,
    environment: Environment = None,
    intent: Annotated[str | None, typer.Option(help="Only this intent.")] = None,
    since: Since = None,
    until: Until = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    as_json: AsJson = False,
) -> None:
    """Show two versions side by side, with a 95% interval on each difference."""
    from goldspan_cli.collector_client import call

    params = {"service": service, "environment": environment, "since": since, "until": until}
    params |= {"before": before, "after": after, "intent": intent}
    result = call(collector, "GET", "/api/versions/compare", params=params).json()
    if as_json:
        print(json.dumps(result))
        return
    old, new = result["before"], result["after"]
    rows = [["runs", f"{old['runs']:,}", f"{new['runs']:,}", "", ""]]
    rows += [_row(f"{name} fails", each, share=True) for name, each in result["rates"].items()]
    rows += [
        _row(name, each, share=name.endswith("_rate")) for name, each in result["metrics"].items()
    ]
    heads = [new["service"] or "", old["version"], new["version"], "difference (95%)", "change"]
    _print(heads, rows)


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
    Console().print(table)
