"""`goldspan eval`: an agent on golden cases, with a gate."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import say
from goldspan_cli.terminal.paths import check_outputs
from goldspan_traces import InputError

app = typer.Typer()

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@app.command("eval")
def evaluate(
    context: typer.Context,
    cases: options.CaseFile,
    agent: Annotated[
        str, typer.Option("--agent", metavar="AGENT", help="module:function, or a URL.")
    ],
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="EARLIER.json", help="Fail on a regression from this --json output."),
    ] = None,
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
    preflight: Annotated[
        bool, typer.Option("--preflight", help="First check an endpoint's health and refusals.")
    ] = False,
    warm: Annotated[
        bool, typer.Option("--warm", help="Measure cache hits in a second pass.")
    ] = False,
    collector: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Store the results in this collector. GOLDSPAN_URL is not read."
        ),
    ] = None,
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="The service that the results are of.")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The version that the results are of.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Repeat until stopped: 90s, 15m, 1h, 1d.")
    ] = None,
    html: options.HtmlFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    config_file: options.ConfigFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Run an agent on golden cases. Exits 1 if the gate fails."""
    from goldspan_cli.offline.evaluating import configured, evaluate_each, load_suite
    from goldspan_cli.offline.process import agent_process
    from goldspan_cli.terminal.outputs import publish

    period = None if every is None else _seconds(every)
    if period and resume:
        raise InputError("--resume and --every cannot be used together.")
    check_outputs(html, junit, markdown, inputs=[cases, baseline, config_file])
    config = configured(config_file, context)
    with agent_process() as out:
        suite = load_suite(cases, benchmark, config)
        target, earlier = suite.target(agent), suite.baseline(baseline)

        def once() -> bool:
            [found] = evaluate_each(suite, [target], resume=resume, baseline=earlier)
            found = replace(
                found, service=service or found.service, version=version or found.version
            )
            publish(found, out, as_json=as_json, html=html, junit=junit, markdown=markdown)
            if collector:
                from goldspan_cli.collector_client import call

                canary = {"canary": period is not None}
                call(collector, "POST", "/api/evaluations", params=canary, json=found.to_json())
            return found.ok

        if period is None:
            raise typer.Exit(0 if once() else 1)
        _repeat(once, period)


def _seconds(period: str) -> float:
    try:
        seconds = float(period[:-1]) * _SECONDS[period[-1]]
    except (ValueError, LookupError):
        seconds = 0
    if not 0 < seconds <= 366 * _SECONDS["d"]:
        raise InputError(f"--every takes a period such as 90s, 15m, 1h or 1d, not {period}.")
    return seconds


def _repeat(once: Callable[[], bool], period: float) -> None:
    """Repeats a scheduled evaluation, also after a failed gate or an unreachable collector."""
    while True:
        due = time.monotonic() + period
        try:
            once()
        except InputError as error:
            say(str(error))
        time.sleep(max(0.0, due - time.monotonic()))
