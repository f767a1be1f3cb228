"""`goldspan compare`: several agents on the same cases."""

import re
from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.paths import check_outputs

app = typer.Typer()

_NAMED = re.compile(r"(?:([^=:/]+)=)?(.*)", re.DOTALL)


@app.command()
def compare(
    context: typer.Context,
    cases: options.CaseFile,
    agents: Annotated[
        list[str],
        typer.Option(
            "--agent",
            metavar="[NAME=]AGENT",
            help="module:function, or a URL. Give two or more; the first is the reference.",
        ),
    ],
    scorers: options.Scorers = None,
    benchmark: options.BenchmarkName = None,
    split: options.Split = None,
    sample: options.Sample = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    repeats: options.Repeats = None,
    timeout: options.Timeout = None,
    max_cost: options.MaxCost = None,
    allow_side_effects: options.SideEffects = False,
    live: options.Live = None,
    tools: options.Tools = None,
    retrievers: options.Retrievers = None,
    resume: options.Resume = False,
    html: options.HtmlFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    config_file: options.ConfigFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Run several agents on the same cases, and show them side by side."""
    from goldspan_cli.offline.evaluating import configured, evaluate_each, load_suite
    from goldspan_cli.offline.process import agent_process
    from goldspan_cli.terminal.outputs import publish
    from goldspan_replay import Comparison

    check_outputs(html, junit, markdown, inputs=[cases, config_file])
    config = configured(config_file, context)
    with agent_process() as out:
        suite = load_suite(cases, benchmark, config)
        targets = suite.targets((m[1], m[2]) for m in map(_NAMED.fullmatch, agents) if m)
        comparison = Comparison(tuple(evaluate_each(suite, targets, resume=resume)))
        publish(comparison, out, as_json=as_json, html=html, junit=junit, markdown=markdown)
        raise typer.Exit(0 if comparison.ok else 1)
