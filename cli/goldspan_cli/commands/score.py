"""`goldspan score`: traces or rows through any scorers, with no server."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from goldspan_cli.terminal.console import counted, one_line
from goldspan_cli.terminal.options import AsJson, ConfigFile
from goldspan_traces import InputError, Run

if TYPE_CHECKING:
    from goldspan_scorers import Case, Score
    from goldspan_scorers.config import ScoringConfig
    from goldspan_scorers.offline.batch import Tally
    from goldspan_scorers.scorer import Scorer

app = typer.Typer()


@app.command()
def score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Traces, or rows of id, input, context, output.")
    ],
    names: Annotated[
        list[str],
        typer.Option(
            "--scorer",
            metavar="NAME",
            help="Built in, configured, or module:function. May be repeated.",
        ),
    ],
    min_pass_rate: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            metavar="SHARE",
            help="Exit 1 if a scorer passes less than this, scores nothing, or has an error.",
        ),
    ] = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Score the runs in a file."""
    from goldspan_cli.offline.process import own_stdout
    from goldspan_cli.offline.scoring import chosen_scorers, scores_of
    from goldspan_files.config import load_config
    from goldspan_scorers.config import ScoringConfig
    from goldspan_scorers.offline.batch import tally

    config = load_config(config_file, ScoringConfig)
    with own_stdout() as out:
        scorers = chosen_scorers(config, names)
        ids, runs, cases = zip(*_read(file, scorers, config), strict=True)
        by_scorer: dict[str, list[Score]] = {scorer.name: [] for scorer in scorers}
        scores = scores_of(scorers, runs, cases, config, progress=not out.isatty())
        for index, result in enumerate(scores):
            line = (_json_line if as_json else _text_line)(ids[index // len(scorers)], result)
            print(line, file=out, flush=True)
            by_scorer[result.name].append(result)
        tallies = {name: tally(results) for name, results in by_scorer.items()}
        for name, counts in tallies.items():
            print(_summary(name, counts), file=sys.stderr if as_json else out)
    if min_pass_rate is not None:
        failed = [name for name, counts in tallies.items() if not _holds(counts, min_pass_rate)]
        if failed:
            print(f"The gate failed for {', '.join(failed)}.", file=sys.stderr)
            raise typer.Exit(1)


def _read(
    file: Path, scorers: list["Scorer"], config: "ScoringConfig"
) -> list[tuple[str, Run, "Case | None"]]:
    from goldspan_cli.offline.scoring import rows_for
    from goldspan_traces.assembly.copies import distinct_runs
    from goldspan_traces.otlp.files import is_trace_file, read_traces
    from goldspan_traces.prices import Prices

    if not is_trace_file(file):
        return [(row.id, row.run, row.case) for row in rows_for(scorers, file, labels=False)]
    prices = Prices(config.prices)
    traces = read_traces(file)
    runs = distinct_runs(traces, prices, config.dimensions)
    if not runs:
        raise InputError(f"{file}: None of its {len(traces)} traces is a run of an agent or model.")
    if others := len(traces) - len({run.trace_id for run in runs}):
        left_out = f"{counted(others, 'trace')} with no agent or model call of its own"
        print(f"Left out {left_out}.", file=sys.stderr)
    return [(run.id, run, None) for run in runs]


def _json_line(id_: str, result: "Score") -> str:
    fields = asdict(result)
    return json.dumps({"id": id_, "scorer": fields.pop("name"), **fields})


def _text_line(id_: str, result: "Score") -> str:
    verdict: str = result.status
    if result.value is not None:
        verdict = f"{'pass' if result.passed else 'FAIL'} {result.value:.2f}"
    return f"{one_line(id_)}  {result.name}  {verdict:<9}  {one_line(result.reason)}"


def _summary(name: str, counts: "Tally") -> str:
    from goldspan_cli.offline.scoring import beside_the_rate
    from goldspan_stats.intervals import wilson

    if not counts.scored:
        return f"{name}: nothing was scored{beside_the_rate(counts)}"
    low, high = wilson(counts.passed, counts.scored)
    return (
        f"{name}: {counts.passed} of {counts.scored} passed (95% interval {low:.0%} to {high:.0%}),"
        f" mean {counts.mean:.2f}{beside_the_rate(counts)}"
    )


def _holds(counts: "Tally", least: float) -> bool:
    return counts.scored > 0 and not counts.errors and counts.passed / counts.scored >= least
