"""`goldspan graph`: an agent's workflow, as its traces show it."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal.options import AsJson
from goldspan_traces import InputError
from goldspan_traces.otlp.record import Record

app = typer.Typer()


@app.command()
def graph(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Traces, or the output of eval --json.")
    ],
    as_json: AsJson = False,
) -> None:
    """Print the agent's workflow as a Mermaid flowchart, with counts on the edges."""
    from goldspan_replay.results.workflow import to_mermaid

    edges = Counter(_edges(files))
    if not edges:
        raise InputError(
            f"There is no traced run of an agent or model in {', '.join(map(str, files))}."
        )
    if as_json:
        print(
            json.dumps({"edges": [{"from": a, "to": b, "count": n} for (a, b), n in edges.items()]})
        )
    else:
        print(to_mermaid(edges))


def _edges(files: list[Path]) -> Iterator[tuple[str, str]]:
    from goldspan_replay.results.evaluation import read_results
    from goldspan_replay.results.workflow import edges_of
    from goldspan_traces.assembly.copies import distinct_runs
    from goldspan_traces.otlp.files import is_trace_file, read_records
    from goldspan_traces.otlp.span import read_trace
    from goldspan_traces.prices import Prices

    traces: dict[str, list[Record]] = {}  # One trace may be spread over several files.
    for file in files:
        if is_trace_file(file):
            for record in read_records(file):
                traces.setdefault(record.trace_id, []).append(record)
        else:
            runs = (run for result in read_results(file) for run in result.attempts)
            yield from (edge for run in runs for edge in run.edges)
    for run in distinct_runs(map(read_trace, traces.values()), Prices()):
        yield from edges_of(run)
