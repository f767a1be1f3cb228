"""`goldspan calibrate`: any scorer against labelled rows."""

import json
import random
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from goldspan_cli.terminal.console import one_line
from goldspan_cli.terminal.options import AsJson, ConfigFile
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_scorers.offline.calibrate import CalibrationReport

app = typer.Typer()

_FIGURES = {
    "auroc": "AUROC",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "sensitivity": "failures caught",
    "specificity": "good rows passed",
}


@app.command()
def calibrate(
    file: Annotated[
        Path,
        typer.Argument(metavar="ROWS", help="Rows with a column hallucinated, passed or label."),
    ],
    name: Annotated[
        str,
        typer.Option("--scorer", metavar="NAME", help="Built in, configured, or module:function."),
    ],
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="K", help="Score only K rows: a random few, the same each time."
        ),
    ] = None,
    worst: Annotated[int, typer.Option(min=0, metavar="N", help="Disagreements to show.")] = 10,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well a scorer agrees with labels."""
    from goldspan_cli.offline.process import own_stdout
    from goldspan_cli.offline.scoring import beside_the_rate, chosen_scorers, rows_for, scores_of
    from goldspan_files.config import load_config
    from goldspan_scorers.config import ScoringConfig
    from goldspan_scorers.offline.batch import tally
    from goldspan_scorers.offline.calibrate import agreement

    config = load_config(config_file, ScoringConfig)
    with own_stdout() as out:
        (scorer,) = chosen_scorers(config, [name])
        everything = rows_for([scorer], file, labels=True)
        rows = [row for row in everything if row.passed is not None]
        unlabelled = len(everything) - len(rows)
        if not rows:
            found = ", ".join(map(repr, everything[0].values))
            raise InputError(
                f"{file}: There is no 'hallucinated', 'passed' or 'label'; found {found}."
            )
        if scorer.unavailable:
            raise InputError(f"The scorer {name} cannot run: {scorer.unavailable}.")
        if sample and sample < len(rows):
            rows = random.Random(0).sample(rows, sample)
        runs, cases = [row.run for row in rows], [row.case for row in rows]
        scores = list(scores_of([scorer], runs, cases, config, progress=True))
        counts, result = tally(scores), agreement(rows, scores)
        result = replace(result, disagreements=result.disagreements[:worst])
        if as_json:
            head = {"scorer": name, "version": scorer.version, "rows": len(rows)}
            left_out = {
                "unlabelled": unlabelled,
                "skipped": counts.skipped,
                "errors": counts.errors,
            }
            totals = {"scored": counts.scored, **left_out, "cost_usd": counts.cost_usd}
            print(json.dumps(head | totals | asdict(result)), file=out)
        else:
            head_line = f"{name} {scorer.version}: {counts.scored} of {len(rows)} rows scored"
            head_line += f"; {unlabelled} more have no label" if unlabelled else ""
            print(head_line + beside_the_rate(counts), *_lines(result), sep="\n", file=out)
    if first := next((score for score in scores if score.status == "error"), None):
        print(f"The first error: {one_line(first.reason)}", file=sys.stderr)
    if 2 * counts.scored < len(rows):
        print(
            f"Only {counts.scored} of {len(rows)} rows could be scored, so the figures above do "
            "not describe this scorer on these rows.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def _lines(result: "CalibrationReport") -> Iterator[str]:
    for key, title in _FIGURES.items():
        value, interval = getattr(result, key), result.intervals.get(key)
        figure = "needs scored rows of both labels" if value is None else f"{value:.3f}"
        spread = f"  (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
        yield f"  {title:<18} {figure}{spread}"
    yield "  " + ", ".join(f"{n} {cell.replace('_', ' ')}" for cell, n in result.confusion.items())
    if result.best_threshold is not None:
        yield f"  On these rows the best threshold is {result.best_threshold:.3g}."
    if result.auroc is not None and result.auroc < 0.5:
        yield "  Worse than chance. Are the labels reversed? In 'label', 1 and true mean a pass."
    if result.disagreements:
        yield "Worst disagreements:"
    for each in result.disagreements:
        label = "pass" if each.label else "fail"
        yield f"  {one_line(each.id)}: labelled {label}, scored {each.value:.2f}"
        yield f"    answer: {one_line(each.output or '')}"
        yield f"    reason: {one_line(each.reason)}"
