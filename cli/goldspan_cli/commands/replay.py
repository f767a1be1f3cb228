"""`goldspan replay`: an agent on recorded traces, whose tools and models answer as they did."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import progress_bar, say
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_cli.terminal.margin import Margin, parse_margin
from goldspan_cli.terminal.paths import check_outputs
from goldspan_traces import InputError
from goldspan_traces.run_ids import trace_id_of

if TYPE_CHECKING:
    from goldspan_replay.config import EvalConfig
    from goldspan_replay.playback.result import Replay
    from goldspan_scorers.scorer import Scorer
    from goldspan_traces import Run

app = typer.Typer()

_RUNS_OF_A_MODE = 50
_OF_BACKTESTS = ("base_url", "seed", "workers", "resume")


@app.command()
@with_filters
def replay(
    filters: Filters,
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TRACES]...", help="Trace files, folders of them, or run ids."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent", metavar="AGENT", help="module:function, or a factory of the agent."
        ),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Backtest on N conversations, drawn at random."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="[PROVIDER:]NAME", help="Backtest this model.")
    ] = None,
    system_prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Backtest this system prompt.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The model's server, with no --agent.")
    ] = None,
    margin: Margin = None,
    seed: options.Seed = None,
    failed: Annotated[
        str | None, typer.Option(metavar="SCORER", help="Only runs that failed this scorer.")
    ] = None,
    failure: Annotated[
        str | None, typer.Option(metavar="ID", help="The runs with this failure mode.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Conversations at a time. Default: 4.")
    ] = None,
    resume: options.Resume = False,
    yes: Annotated[bool, typer.Option("--yes", help="Spend money without asking.")] = False,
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
    """Run an agent again on recorded traces, or backtest a candidate on a sample of them.

    A replay exits 1 if a run diverges, fails or scores worse. A backtest asks the models for real,
    and exits 1 unless the candidate is better or no worse.
    """
    from goldspan_cli.offline import backtesting
    from goldspan_cli.offline.evaluating import configured
    from goldspan_cli.offline.process import agent_process, own_stdout
    from goldspan_cli.terminal.outputs import publish

    sources = sources or []
    check_outputs(html, junit, markdown, inputs=[*map(Path, sources), config_file, system_prompt])
    config = configured(config_file, context)
    is_backtest = any(each is not None for each in (sample, model, system_prompt, margin))
    narrowed = {"failed": failed, "failure": is_backtest and failure}
    filters |= {name: value for name, value in narrowed.items() if value}
    if filters and sources:
        raise InputError(
            f"--{next(iter(filters))} chooses runs in a collector, so it cannot go with TRACES."
        )
    if is_backtest:
        if expect_fixed:
            raise InputError("--expect-fixed is for a replay. A backtest compares failure rates.")
        candidate = backtesting.candidate_of(agent, model, base_url, system_prompt)
        allowed = parse_margin(margin)
        config = backtesting.with_defaults(
            config, config_file, sample=sample, workers=workers, draws=not sources
        )
    elif not ((sources or failure) and agent):
        raise InputError(
            "To replay, give TRACES and --agent, or --failure ID in the place of TRACES. To "
            "backtest, give --sample N and a candidate: --agent, --model or --system-prompt."
        )
    elif only := [name for name in _OF_BACKTESTS if context.params[name] not in (None, False)]:
        flag = f"--{only[0].replace('_', '-')}"
        raise InputError(f"{flag} is for a backtest. For one, add --sample, --model or --margin.")
    if agent:  # Whatever tracing the agent's module sets up sends nothing.
        os.environ["OTEL_SDK_DISABLED"] = "true"
        os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    with agent_process() if agent else own_stdout() as out:
        report: Replay
        if agent and failure and not is_backtest:
            from goldspan_cli.offline.failures import find_mode

            mode = find_mode(failure, [*map(Path, sources)], collector, config_file, 1, filters)
            report = _replay_mode(mode, sources, agent, config, expect_fixed or (), collector)
        elif agent and not is_backtest:
            report = _replay(sources, agent, config, expect_fixed or (), collector)
        else:
            report = backtesting.backtest(
                candidate,
                config,
                sources=sources,
                collector=collector,
                filters=filters,
                margin=allowed,
                resume=resume,
                yes=yes,
            )
        publish(report, out, as_json=as_json, html=html, junit=junit, markdown=markdown)
        raise typer.Exit(0 if report.ok else 1)


def _replay_mode(
    mode: dict[str, Any],
    sources: Sequence[str],
    agent: str,
    config: "EvalConfig",
    expect_fixed: Sequence[str],
    collector: str,
) -> "Replay":
    """Replays a failure mode's latest runs, and says what share of them is cured."""
    from goldspan_cli.offline.failures import matched_case
    from goldspan_replay.playback.cures import OWN_CHECK, own_check, usable_checks, with_cure_rate

    seen_by = mode["checks"]
    checks = usable_checks(mode["kind"], (n for names in seen_by.values() for n in names), config)
    by_case = checks == [OWN_CHECK]
    run_ids = [key for key, names in seen_by.items() if by_case or set(names) & set(checks)]
    run_ids = run_ids[:_RUNS_OF_A_MODE]
    say(f"Replaying {len(run_ids)} of the {mode['runs']} runs with: {mode['title']}")
    golden = {} if sources else {key: matched_case(key, seen_by[key], collector) for key in run_ids}

    def check_of(run: "Run") -> "Scorer":
        return own_check(run, seen_by.get(run.id, ()), golden.get(run.id), config)

    fixed, own = (expect_fixed, check_of) if by_case else ([*checks, *expect_fixed], None)
    report = _replay(sources or run_ids, agent, config, fixed, collector, run_ids, own)
    return with_cure_rate(report, mode["id"], run_ids, checks)


def _replay(
    sources: Sequence[str],
    agent: str,
    config: "EvalConfig",
    expect_fixed: Sequence[str],
    collector: str,
    only: Sequence[str] = (),
    own_check: "Callable[[Run], Scorer] | None" = None,
) -> "Replay":
    from goldspan_cli.offline.process import for_good
    from goldspan_cli.offline.sources import read_sources
    from goldspan_replay.playback.player import calls_blocked
    from goldspan_replay.playback.recording import traces_of
    from goldspan_replay.playback.replayer import Replayer
    from goldspan_scorers.registry import judge_notice

    traces = traces_of(read_sources(sources, collector))
    if wanted := set(map(trace_id_of, only)):
        traces = [trace for trace in traces if trace.trace_id in wanted]
    replayer = Replayer(config, expect_fixed=expect_fixed, own_check=own_check)
    if any(scorer.paid for scorer in replayer.scorers):
        say(judge_notice(replayer.scorers))
    replayer.load(agent)
    for_good.enter_context(calls_blocked())  # The agent's threads may outlive the replay.
    with progress_bar(agent) as progress:
        return replayer.replay(traces, agent, progress)
