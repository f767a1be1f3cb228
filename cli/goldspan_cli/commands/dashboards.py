"""`goldspan dashboards`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal.options import LOCAL_COLLECTOR

app = typer.Typer(name="dashboards", help="Give Grafana the dashboards and alert rules.")

_COMPOSE_DSN = "clickhouse://grafana@clickhouse:9000/goldspan"
_BUDGET = 5.0

_ClickHouse = Annotated[
    str,
    typer.Option(
        "--clickhouse", metavar="DSN", help="As Grafana reaches it: a read-only user, no password."
    ),
]
_PageUrl = Annotated[
    str, typer.Option("--page-url", metavar="URL", help="The collector, as a browser reaches it.")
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
    page_url: _PageUrl = LOCAL_COLLECTOR,
    budget: _Budget = _BUDGET,
) -> None:
    """Write the dashboards, their data source and the alert rules as provisioning files."""
    from goldspan_dashboards.grafana.export import export
    from goldspan_dashboards.grafana.setup import Setup

    setup = Setup(clickhouse=clickhouse, page_url=page_url, daily_budget_usd=budget)
    for path in export(folder, setup):
        print(path)


@app.command()
def push(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Grafana. GRAFANA_TOKEN is sent to it.")
    ],
    clickhouse: _ClickHouse = _COMPOSE_DSN,
    page_url: _PageUrl = LOCAL_COLLECTOR,
    budget: _Budget = _BUDGET,
) -> None:
    """Upload those to a running Grafana. GOLDSPAN_READER_PASSWORD is the database user's."""
    from goldspan_dashboards.grafana.push import TOKEN_VARIABLE, push
    from goldspan_dashboards.grafana.setup import PASSWORD_VARIABLE, Setup

    setup = Setup(clickhouse=clickhouse, page_url=page_url, daily_budget_usd=budget)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    for line in push(url, setup, token=token, password=os.environ.get(PASSWORD_VARIABLE)):
        print(line)
