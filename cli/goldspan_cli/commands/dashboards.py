"""`goldspan dashboards`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from goldspan_cli.terminal.console import say
from goldspan_cli.terminal.options import LOCAL_COLLECTOR
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_dashboards.grafana.setup import Setup

app = typer.Typer(name="dashboards", help="Give Grafana the dashboards and alert rules.")

_COMPOSE_DSN = "clickhouse://grafana@clickhouse:9000/goldspan"
_BUDGET = 5.0

_ClickHouse = Annotated[
    str,
    typer.Option(
        "--clickhouse", metavar="DSN", help="As Grafana reaches it: a read-only user, no password."
    ),
]
_Collector = Annotated[
    str | None,
    typer.Option(
        "--collector",
        metavar="URL",
        help="Read this collector, as Grafana reaches it, in place of a ClickHouse server.",
    ),
]
_NoKey = Annotated[bool, typer.Option("--no-key", help="That collector needs no key.")]
_PageUrl = Annotated[
    str | None,
    typer.Option("--page-url", metavar="URL", help="The collector, as a browser reaches it."),
]
_Budget = Annotated[
    float,
    typer.Option(
        "--budget", metavar="USD", min=0, help="The collector's sampling.daily_budget_usd."
    ),
]


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Grafana's provisioning folder.")],
    clickhouse: _ClickHouse = _COMPOSE_DSN,
    collector: _Collector = None,
    no_key: _NoKey = False,
    page_url: _PageUrl = None,
    budget: _Budget = _BUDGET,
) -> None:
    """Write the dashboards, their data source and the alert rules as provisioning files."""
    from goldspan_dashboards.grafana.export import export

    setup = _setup(clickhouse, collector, page_url, budget, no_key=no_key)
    for path in export(folder, setup):
        print(path)
    if collector and setup.secret:
        say(f"Set {setup.secret[1]} for Grafana, or pass --no-key if the collector has no key.")


@app.command()
def push(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Grafana. GRAFANA_TOKEN is sent to it.")
    ],
    clickhouse: _ClickHouse = _COMPOSE_DSN,
    collector: _Collector = None,
    no_key: _NoKey = False,
    page_url: _PageUrl = None,
    budget: _Budget = _BUDGET,
) -> None:
    """Upload those to a running Grafana, with GOLDSPAN_READER_PASSWORD or GOLDSPAN_FIGURES_KEY."""
    from goldspan_dashboards.grafana.push import TOKEN_VARIABLE, push

    setup = _setup(clickhouse, collector, page_url, budget, no_key=no_key)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    secret = os.environ.get(setup.secret[1]) if setup.secret else None
    for line in push(url, setup, token=token, password=secret):
        print(line)


def _setup(
    clickhouse: str, collector: str | None, page_url: str | None, budget: float, *, no_key: bool
) -> "Setup":
    from goldspan_dashboards.grafana.setup import Setup

    if collector is not None and clickhouse != _COMPOSE_DSN:
        raise InputError("Give --collector or --clickhouse, not both.")
    return Setup(
        clickhouse=clickhouse,
        collector=collector,
        with_key=not no_key,
        page_url=page_url or collector or LOCAL_COLLECTOR,
        daily_budget_usd=budget,
    )
