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
DATA_FOLDER = Path("goldspan-data")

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
