"""`goldspan replay`: an agent on recorded traces, whose tools and models answer as they did."""

import os
from typing import Annotated

import typer

from goldspan_cli import running
from goldspan_cli.options import LOCAL_COLLECTOR, AsJson, CollectorUrl, ConfigFile

app = typer.Typer()


@app.command()
def replay(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="TRACES...", help="Trace files, folders of them, or trace ids."),
    ],
    agent: Annotated[
        str,
        typer.Option(
            "--agent", metavar="AGENT", help="module:function, or a factory of the agent."
        ),
    ],
    live: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Really call this tool, or with `llm` the models."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="[TOOL.]ARGUMENT", help="Match calls whatever this argument is."),
    ] = None,
    expect_fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="SCORER", help="Fail unless this score failed and now passes."),
    ] = None,
    scorers: running.Scorers = None,
    timeout: running.Timeout = None,
    max_cost: running.MaxCost = None,
    allow_side_effects: running.SideEffects = False,
    html: running.HtmlFile = None,
    junit: running.JunitFile = None,
    markdown: running.MarkdownFile = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent again on recorded traces. Exits 1 if one diverges, fails or scores worse."""
    from goldspan_cli.sources import read_sources
    from goldspan_replay.evaluator import configure
    from goldspan_replay.playback.player import sealed
    from goldspan_replay.playback.recording import traces_of
    from goldspan_replay.playback.replayer import Replayer
    from goldspan_scorers.registry import judge_notice

    outputs = running.Outputs(as_json, html, junit, markdown)
    settings = {
        "scorers": scorers,
        "timeout": timeout,
        "max_cost": max_cost,
        "allow_side_effects": allow_side_effects or None,
    }
    config = configure(config_file, settings)
    traces = traces_of(read_sources(sources, collector))
    os.environ["OTEL_SDK_DISABLED"] = "true"  # Whatever the agent's module sets up sends nothing.
    with running.agent_process() as out:
        replayer = Replayer(config, live or (), ignore or (), expect_fixed or ())
        if any(scorer.paid for scorer in replayer.scorers):
            running.say(judge_notice(config))
        replayer.load(agent)
        running.for_good.enter_context(sealed())  # The agent's threads may outlive the replay.
        with running.progress_bar(agent) as progress:
            report = replayer.replay(traces, agent, progress)
        outputs.publish(report, out)
        raise typer.Exit(0 if report.ok else 1)
