"""Options that several commands take, so that each is named one way."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The TOML configuration file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON to standard output.")]
CollectorUrl = Annotated[
    str,
    typer.Option(
        "--collector",
        metavar="URL",
        envvar="GOLDSPAN_URL",
        help="A running collector. GOLDSPAN_API_KEY is sent if it is set.",
    ),
]
LOCAL_COLLECTOR = "http://127.0.0.1:4318"

_TIME = "2026-03-18T09:00Z, or an age such as 6h."
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help=f"From {_TIME}")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help=f"Up to {_TIME}")]
Service = Annotated[str | None, typer.Option("--service", help="Only this service's runs.")]
Version = Annotated[str | None, typer.Option("--version", help="Only this version's runs.")]
