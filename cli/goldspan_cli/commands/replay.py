"""`goldspan replay`: an agent on recorded traces, whose tools and models answer as they did."""

import os
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import progress_bar, say
from goldspan_cli.terminal.paths import check_outputs

app = typer.Typer()


@app.command()
def replay(
    context: typer.Context,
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
    live: options.Live = None,
    tools: options.Tools = None,
    retrievers: options.Retrievers = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="[TOOL.]ARGUMENT", help="Match calls whatever this argument is."),
    ] = None,
    expect_fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="SCORER", help="Fail unless this score failed and now passes."),
    ] = None,
    scorers: options.Scorers = None,
    timeout: options.Timeout = None,
    max_cost: options.MaxCost = None,
    allow_side_effects: options.SideEffects = False,
    html: options.HtmlFile = None,
    junit: options.JunitFile = None,
    markdown: options.MarkdownFile = None,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
    config_file: options.ConfigFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Run an agent again on recorded traces. Exits 1 if one diverges, fails or scores worse."""
    from goldspan_cli.offline.evaluating import configured
    from goldspan_cli.offline.process import agent_process, for_good
    from goldspan_cli.offline.sources import read_sources
    from goldspan_cli.terminal.outputs import publish
    from goldspan_replay.playback.player import calls_blocked
    from goldspan_replay.playback.recording import traces_of
    from goldspan_replay.playback.replayer import Replayer
    from goldspan_scorers.registry import judge_notice

    check_outputs(html, junit, markdown, inputs=[*map(Path, sources), config_file])
    config = configured(config_file, context)
    traces = traces_of(read_sources(sources, collector))
    # Whatever tracing the agent's module sets up sends nothing.
    os.environ["OTEL_SDK_DISABLED"] = "true"
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    with agent_process() as out:
        replayer = Replayer(config, expect_fixed=expect_fixed or ())
        if any(scorer.paid for scorer in replayer.scorers):
            say(judge_notice(replayer.scorers))
        replayer.load(agent)
        for_good.enter_context(calls_blocked())  # The agent's threads may outlive the replay.
        with progress_bar(agent) as progress:
            report = replayer.replay(traces, agent, progress)
        publish(report, out, as_json=as_json, html=html, junit=junit, markdown=markdown)
        raise typer.Exit(0 if report.ok else 1)
