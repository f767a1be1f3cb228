"""`goldspan breakdown`: the main figures for each value of a dimension."""

import json
from typing import Annotated, Any
from urllib.parse import quote

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import counted, one_line, say
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_text.quantities import dollars

app = typer.Typer()

_SHOWN = 20
_ALL = 100_000


@app.command()
@with_filters
def breakdown(
    filters: Filters,
    by: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIMENSION]", help="Such as user or tenant. Without it, list them."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: 20, or all with --json.")
    ] = None,
    panel: Annotated[
        str | None,
        typer.Option(metavar="ID", help="This dashboard panel's figures for each value, as JSON."),
    ] = None,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
    as_json: options.AsJson = False,
) -> None:
    """Show runs, errors, cost and failure rates for each value of a dimension, the worst first."""
    from goldspan_cli.collector_client import call

    params = dict(filters)
    if panel:
        params |= {"by": by, "limit": limit}
        reply = call(collector, "GET", f"/api/panels/{quote(panel, safe='')}", params=params)
        print(json.dumps(reply.json(), indent=2))
        if left_out := int(reply.headers.get("Goldspan-Groups-Left-Out", 0)):
            say(f"Left out {counted(left_out, 'value')} with fewer runs. --limit shows more.")
        if ignored := reply.headers.get("Goldspan-Ignored-Filters"):
            say(f"These filters do not apply to the panel: {ignored}.")
        return
    if by is None:
        names = call(collector, "GET", "/api/dimensions", params=params).json()
        print(json.dumps(names) if as_json else "\n".join(map(one_line, names)))
        return
    params |= {"by": by, "limit": limit or (_ALL if as_json else _SHOWN)}
    rows = call(collector, "GET", "/api/breakdown", params=params).json()
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        heads = [
            one_line(by),
            "runs",
            "errors",
            "cost",
            "went wrong (95%)",
            "worse than the rest in",
        ]
        table = [heads, *map(_cells, rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            print("  ".join(map(str.ljust, cells, widths)).rstrip())
        if len(rows) == _SHOWN and not limit:
            say(f"These are the first {_SHOWN} values. --limit shows more.")
    else:
        print("No production run matches.")


def _cells(row: dict[str, Any]) -> list[str]:
    def rate(found: dict[str, float]) -> str:
        return "{estimate:.1%} ({low:.1%} to {high:.1%})".format_map(found)

    cost = "-" if row["cost_usd"] is None else dollars(row["cost_usd"])
    worse = (
        f"{name} {rate(row['rates'][name])}" if name in row["rates"] else name
        for name in row["worse_in"]
    )
    return [
        one_line(row["value"], 60),
        f"{row['runs']:,}",
        f"{row['errors']:,}",
        cost + (f" and {row['unpriced_calls']:,} unpriced calls" if row["unpriced_calls"] else ""),
        rate(row["went_wrong"]),
        one_line(", ".join(worse)),
    ]
