"""`goldspan compare`: several agents on the same cases."""

import re
from typing import Annotated

import typer

from goldspan_cli import running
from goldspan_cli.options import AsJson, ConfigFile

app = typer.Typer()

_NAMED = re.compile(r"(?:([^=:/]+)=)?(.*)", re.DOTALL)


@app.command()
def compare(
    context: typer.Context,
    cases: running.CaseFile,
    agents: Annotated[
        list[str],
        typer.Option(
            "--agent",
            metavar="[NAME=]AGENT",
            help="module:function, or a URL. Give two or more; the first is the reference.",
        ),
    ],
    scorers: running.Scorers = None,
    benchmark: running.BenchmarkName = None,
    split: running.Split = None,
    sample: running.Sample = None,
    seed: running.Seed = None,
    workers: running.Workers = None,
    repeats: running.Repeats = None,
    timeout: running.Timeout = None,
    max_cost: running.MaxCost = None,
    allow_side_effects: running.SideEffects = False,
    resume: running.Resume = False,
    html: running.HtmlFile = None,
    junit: running.JunitFile = None,
    markdown: running.MarkdownFile = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run several agents on the same cases, and show them side by side."""
    from goldspan_replay import Comparison

    outputs = running.Outputs(as_json, html, junit, markdown)
    config = running.configured(config_file, context)
    with running.agent_process() as out:
        suite = running.load_suite(cases, benchmark, config)
        targets = suite.targets((m[1], m[2]) for m in map(_NAMED.fullmatch, agents) if m)
        comparison = Comparison(tuple(running.evaluate_each(suite, targets, resume=resume)))
        outputs.publish(comparison, out)
        raise typer.Exit(0 if comparison.ok else 1)
