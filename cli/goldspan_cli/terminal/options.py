"""Options that several commands take, so that each is named one way."""

from pathlib import Path
from typing import Annotated, Any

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
DATA_FOLDER = Path("goldspan-data")

_TIME = "2026-03-18T09:00Z, or an age such as 6h."
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help=f"From {_TIME}")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help=f"Up to {_TIME}")]
Service = Annotated[str | None, typer.Option("--service", help="Only this service's runs.")]
Version = Annotated[str | None, typer.Option("--version", help="Only this version's runs.")]
Environment = Annotated[
    str | None, typer.Option("--environment", help="Only this environment's runs.")
]
Model = Annotated[str | None, typer.Option("--model", help="Only runs that called this model.")]
Intent = Annotated[str | None, typer.Option("--intent", help="Only runs with this intent.")]
User = Annotated[str | None, typer.Option("--user", help="Only this user's runs.")]
Slices = Annotated[
    list[str] | None,
    typer.Option(
        "--slice", metavar="DIMENSION=VALUE", help="Only such runs: tenant=acme. May be repeated."
    ),
]
_FILTERS = (
    "since",
    "until",
    "service",
    "environment",
    "version",
    "model",
    "intent",
    "user",
    "slice",
)


def filters_of(context: typer.Context) -> dict[str, Any]:
    """The period and the filters that the command was given, as the collector's API takes them."""
    return {name: context.params[name] for name in _FILTERS if context.params.get(name)}


# Of the commands that run an agent.
CaseFile = Annotated[
    Path, typer.Argument(metavar="CASES", help="Cases in JSON, JSON Lines, CSV or YAML.")
]
BenchmarkName = Annotated[
    str | None,
    typer.Option("--benchmark", metavar="NAME", help="Read CASES as hotpotqa or module:Class."),
]
Scorers = Annotated[
    list[str] | None,
    typer.Option("--scorer", metavar="NAME", help="One more scorer. May be repeated."),
]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="Only the cases of this split.")]
Sample = Annotated[int | None, typer.Option(metavar="K", help="Only K cases, drawn by --seed.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="For --sample. Default: 0.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Cases at a time. Default: 1.")]
Repeats = Annotated[int | None, typer.Option(metavar="K", help="Run each case K times.")]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="For each call of the agent. Default: 60.")
]
MaxCost = Annotated[
    float | None, typer.Option(metavar="USD", help="Start no case once this much is spent.")
]
SideEffects = Annotated[
    bool, typer.Option("--allow-side-effects", help="Let tools with side effects run.")
]
Live = Annotated[
    list[str] | None,
    typer.Option(
        "--live", metavar="NAME", help="Really call this recorded tool, or with `llm` the models."
    ),
]
Tools = Annotated[
    list[str] | None,
    typer.Option(
        "--tool", metavar="MODULE:FUNCTION", help="Answer this plain function from the recording."
    ),
]
Retrievers = Annotated[
    list[str] | None,
    typer.Option("--retriever", metavar="MODULE:FUNCTION", help="The same, for a retriever."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Keep the results of the same, interrupted command.")
]
HtmlFile = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write the HTML report.")
]
JunitFile = Annotated[
    Path | None, typer.Option("--junit", metavar="FILE.xml", help="Write JUnit XML.")
]
MarkdownFile = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE.md", help="Write a summary in Markdown.")
]
