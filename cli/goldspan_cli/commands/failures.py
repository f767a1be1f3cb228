"""`goldspan failures`: the ways in which an agent fails, from a collector or a trace file."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import counted, plain, say
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_traces import InputError

app = typer.Typer()

Mode = dict[str, Any]
_SHOWN = 20


@app.command()
@with_filters
def failures(
    filters: Filters,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="A file or folder of traces, in a collector's place."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: 20, or all with --json.")
    ] = None,
    show: Annotated[str | None, typer.Option(metavar="ID", help="Describe one mode.")] = None,
    resolve: Annotated[
        str | None, typer.Option(metavar="ID", help="It is fixed. Alert if it comes back.")
    ] = None,
    ignore: Annotated[str | None, typer.Option(metavar="ID", help="It is expected.")] = None,
    reopen: Annotated[str | None, typer.Option(metavar="ID", help="Undo either.")] = None,
    rename: Annotated[
        tuple[str, str] | None, typer.Option(metavar="ID TITLE", help="Give a mode a title.")
    ] = None,
    merge: Annotated[
        tuple[str, str] | None, typer.Option(metavar="ID INTO", help="Make two modes one.")
    ] = None,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
    config_file: options.ConfigFile = None,
    as_json: options.AsJson = False,
) -> None:
    """List the agent's failure modes, the most frequent first, or change one."""
    from goldspan_cli.collector_client import call

    states = {"resolved": resolve, "ignored": ignore, "open": reopen}
    changes = [(mode_id, {"state": state}) for state, mode_id in states.items() if mode_id]
    changes += [(rename[0], {"title": rename[1]})] if rename else []
    changes += [(merge[0], {"merge_into": merge[1]})] if merge else []
    found: Any
    if file:
        if changes:
            raise InputError("Only a collector keeps a mode's state and title. Leave out FILE.")
        found = _of_file(file, config_file, filters, show)
    elif changes:
        for mode_id, change in changes:
            found = call(collector, "POST", _path(mode_id), json=change).json()
    else:
        reply = call(collector, "GET", _path(show), params=filters)
        found = reply.json()
        if notice := reply.headers.get("Goldspan-Notice"):
            say(notice)
    if as_json:
        print(json.dumps(found[:limit] if isinstance(found, list) else found, indent=2))
    elif isinstance(found, list):
        print("\n".join(map(plain, _table(found, limit or _SHOWN))))
    else:
        print("\n".join(map(plain, _description(found))))


def _path(mode_id: str | None) -> str:
    return f"/api/failures/{quote(mode_id, safe='')}" if mode_id else "/api/failures"


def _of_file(
    file: Path, config_file: Path | None, chosen: dict[str, Any], show: str | None
) -> list[Mode] | Mode:
    from goldspan_cli.offline.failures import (
        FailuresConfig,
        chosen_runs,
        mode_in,
        modes_in,
        runs_in,
    )
    from goldspan_cli.offline.process import own_stdout
    from goldspan_files.config import load_config

    config = load_config(config_file, FailuresConfig)
    with own_stdout():
        modes = modes_in(chosen_runs(runs_in([file], config), chosen), config, examples=5)
    return mode_in(modes, show) if show else modes


def _percent(share: dict[str, float]) -> str:
    digits = 1 if share["estimate"] >= 0.002 else 3
    low, high = (f"{100 * share[key]:.{digits}f}" for key in ("low", "high"))
    return f"{share['estimate']:.{digits}%} ({low} to {high})"


def _table(modes: list[Mode], limit: int) -> list[str]:
    if not modes:
        return ["No failure was seen in these runs."]
    listed = [mode for mode in modes if mode["state"] != "ignored"][:limit]
    lines = [f"{'id':<12}  {'share (95% interval)':<22} {'runs':>7}  {'first seen':<16}  title"]
    for mode in listed:
        runs = f"{mode['runs']:,}{'*' if mode['sampled'] else ' '}"
        state = "" if mode["state"] == "open" else f"[{mode['state']}] "
        lines.append(
            f"{mode['id']}  {_percent(mode['share']):<22} {runs:>8} "
            f"{mode['first_seen'][:16].replace('T', ' ')}  {state}{mode['title']}"
        )
    if any(mode["sampled"] for mode in listed):
        lines.append("* Seen in a sample. The share is corrected for the chance of the draw.")
    if others := len(modes) - len(listed):
        lines.append(f"Not shown: {counted(others, 'rarer or ignored mode')}. --json lists all.")
    return lines


def _description(mode: Mode) -> list[str]:
    def seen(end: str) -> str:
        version = mode[f"{end}_version"]
        return str(mode[f"{end}_seen"]) + (f" in version {version}" if version else "")

    counts = [counted(mode[f"{noun}s"], noun) for noun in ("run", "conversation", "user")]
    recovered = {"runs": mode["recovered"], "conversations": mode.get("recovered_in_conversation")}
    facts = {
        "share": mode["share"] and _percent(mode["share"]),
        "seen in": ", ".join(counts if mode["users"] else counts[:2]),
        "first seen": seen("first"),
        "last seen": seen("last"),
        "mostly in": ", ".join(
            f"{each['dimension']} {each['value']} ({each['share']['estimate']:.1%}, against "
            f"{each['share_elsewhere']:.1%} elsewhere)"
            for each in mode.get("concentrated_in", ())
        ),
        "recovered": ", ".join(
            f"in {v:.0%} of its {k}" for k, v in recovered.items() if v is not None
        ),
        "examples": " ".join(mode["examples"]),
    }
    lines = [f"{mode['id']}  {mode['state']}  {mode['title']}"]
    return lines + [f"  {name:<10}  {text}" for name, text in facts.items() if text]
