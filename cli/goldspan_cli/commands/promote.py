"""`goldspan promote`: a production run becomes a golden case."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from goldspan_cli.terminal.console import one_line
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, AsJson, CollectorUrl, ConfigFile
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_replay.playback.promotion import Promotion

app = typer.Typer()


@app.command()
def promote(
    trace_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Runs in the collector, or in --from."),
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: the configured case file, or golden.jsonl."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="TRACES", help="A file or folder. With no id, all of its runs."
        ),
    ] = None,
    failure: Annotated[
        str | None, typer.Option(metavar="ID", help="Varied examples of this failure mode.")
    ] = None,
    examples: Annotated[
        int, typer.Option(metavar="N", min=1, max=200, help="How many, with --failure.")
    ] = 5,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Add runs to a case file, with their recordings and expectations drafted for editing."""
    from goldspan_cli.offline.failures import find_mode, matched_case
    from goldspan_cli.offline.sources import fetch, whole_id
    from goldspan_files.config import load_config
    from goldspan_replay.playback import promotion
    from goldspan_replay.playback.joining import without_copies
    from goldspan_replay.playback.recording import read_paths
    from goldspan_traces.otlp.files import by_trace
    from goldspan_traces.run_ids import is_run_id, trace_id_of

    config = load_config(config_file, promotion.PromotionConfig)
    path = cases or config.cases.path or Path("golden.jsonl")
    wanted = [(each if source else whole_id(each, collector)).lower() for each in trace_ids or ()]
    for each in wanted:
        if not is_run_id(each):
            raise InputError(
                f"{each!r} is not a run or trace id. To read a file, give it with --from."
            )
    mode = None
    if failure:
        if wanted:
            raise InputError("Give either ids of runs or --failure, which chooses the runs.")
        mode = find_mode(failure, [source] if source else [], collector, config_file, examples)
        wanted = mode["examples"]
    if source:
        traces = by_trace(read_paths([source]))
    elif wanted:
        traces = by_trace(record for each in wanted for record in fetch(each, collector))
    else:
        raise InputError("Give a run or trace id, a file of traces with --from, or --failure ID.")
    for each in {trace_id_of(each) for each in wanted} - traces.keys():
        raise InputError(f"There is no trace {each} in {source or collector}.")
    found = (each for records in traces.values() for each in promotion.promotable(records))
    if not (run_ids := wanted or [each.run.id for each in without_copies(list(found))]):
        raise InputError(f"{source}: No trace holds a user's message, so no case can be made.")

    def failed_scorers(run_id: str) -> list[str]:
        if mode:
            return list(mode["checks"][run_id])
        return [] if source else _failed_scorers(run_id, collector)

    done = [
        promotion.promote(
            traces[trace_id_of(each)],
            path,
            run_id=each,
            config=config,
            failed_online=failed,
            golden=None if source else matched_case(each, failed, collector),
            failure_mode=mode["id"] if mode else None,
        )
        for each, failed in zip(run_ids, map(failed_scorers, run_ids), strict=True)
    ]
    if as_json:
        listed = [
            {
                "id": each.id,
                "added": bool(each.row),
                "case": each.row,
                "fails_recorded_run": each.fails_recorded_run,
                "notes": each.notes,
            }
            for each in done
        ]
        print(json.dumps({"file": str(path), "cases": listed}))
    else:
        _describe(done, path)


def _failed_scorers(run_id: str, collector: str) -> list[str]:
    from goldspan_cli.collector_client import call

    scores = call(collector, "GET", f"/api/runs/{run_id}").json()["scores"]
    return [score["name"] for score in scores if score["status"] == "ok" and not score["passed"]]


def _describe(done: "list[Promotion]", path: Path) -> None:
    for each in done:
        if each.row is None:
            print(f"{path} has this run already, as the case {one_line(each.id)}.")
            continue
        print(f"Added the case {each.id} to {path}.")
        for name, value in each.row.items():
            if name not in ("id", "metadata"):
                print(f"  {name}: {one_line(json.dumps(value, ensure_ascii=False))}")
        if each.fails_recorded_run:
            print("The recorded run fails this case, as it should.")
        for note in each.notes:
            print(one_line(note))
    if any(each.row for each in done):
        print(
            "The expectations are a draft, from what the run did. Edit them to what it should do."
        )
