"""`goldspan grounding`: refit the local classifier to a user's own labels."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from goldspan_cli.terminal.console import say
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, AsJson, CollectorUrl
from goldspan_cli.terminal.paths import check_outputs
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_scorers.grounding.training import Refit
    from goldspan_scorers.offline.labelled import Labelled

app = typer.Typer(name="grounding", help="Refit the local grounding classifier.")

Rows = Annotated[
    Path | None,
    typer.Argument(
        metavar="[ROWS]",
        help="Rows of input, context, output and hallucinated; else the collector's verdicts.",
    ),
]


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    rows: Rows = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    limit: Annotated[
        int, typer.Option(min=1, max=20_000, help="How many of the latest verdicts to read.")
    ] = 5000,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model to beat; by default the shipped one."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Refit the classifier. If it does not win on held-out rows, write nothing and exit 1."""
    from goldspan_scorers.grounding.model import SHIPPED, Model
    from goldspan_scorers.grounding.training import refit
    from goldspan_scorers.offline.labelled import read_labelled

    check_outputs(out, inputs=[rows])
    base = Model.load(model or SHIPPED)
    labelled = read_labelled(rows, warn=say) if rows else _stored_verdicts(collector, limit)
    found = refit(base, labelled)
    if found.wins:
        found.model.save(out)
    if as_json:
        counts = {"kept": found.wins, "rows": found.rows, "skipped": found.skipped}
        print(json.dumps({**counts, "before": asdict(found.before), "after": asdict(found.after)}))
    else:
        _report(found, out)
    if not found.wins:
        raise typer.Exit(1)


def _stored_verdicts(url: str, limit: int) -> "list[Labelled]":
    from goldspan_cli.collector_client import call
    from goldspan_scorers.offline.labelled import read_labelled

    reply = call(url, "GET", "/api/verdicts", params={"scorer": "hallucination", "limit": limit})
    if not reply.content.strip():
        raise InputError(f"The collector at {url} has no hallucination verdicts yet.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "verdicts.jsonl")
        path.write_bytes(reply.content)
        return read_labelled(path)


def _report(found: "Refit", out: Path) -> None:
    print(f"{found.rows} rows; {found.skipped} more had no label or nothing to judge.")
    print("held out   AUROC  balanced accuracy  log loss")
    for name, each in (("current", found.before), ("refitted", found.after)):
        print(f"{name:9}{each.auroc:7.3f}{each.balanced_accuracy:19.3f}{each.log_loss:10.3f}")
    if found.wins:
        print(f"Wrote {out}. To use it, name it as `model` under [scorers.grounding].")
    else:
        print("The refitted model is not clearly better, so nothing was written.")
