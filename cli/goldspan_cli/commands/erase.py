"""`goldspan erase`"""

import time
from typing import Annotated, Any

import typer

from goldspan_cli.terminal.console import confirm, counted
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, CollectorUrl
from goldspan_traces import InputError

app = typer.Typer()

_PATH = "/api/erasure"
_PATIENCE_SECONDS = 10


def _ids(name: str, what: str) -> Any:
    return typer.Option(name, metavar="ID", help=f"{what} May be given several times.")


@app.command()
def erase(
    traces: Annotated[list[str] | None, _ids("--trace", "One trace, with all its runs.")] = None,
    runs: Annotated[list[str] | None, _ids("--run", "One run, with those it called.")] = None,
    conversations: Annotated[list[str] | None, _ids("--conversation", "All its turns.")] = None,
    users: Annotated[list[str] | None, _ids("--user", "All their conversations.")] = None,
    service: Annotated[
        str | None, typer.Option(help="Only this service's conversations and users.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
    collector: CollectorUrl = LOCAL_COLLECTOR,
) -> None:
    """Erase runs from a collector permanently, from every table and from its disk."""
    from goldspan_cli.collector_client import call

    if not (traces or runs or conversations or users):
        raise InputError("Say what to erase, with --trace, --run, --conversation or --user.")
    body = {"traces": traces, "conversations": conversations, "users": users, "service": service}
    body = {key: value for key, value in (body | {"runs": runs}).items() if value is not None}

    def post(*, erasing: bool) -> Any:
        # The search reads all stored content, however long that takes.
        options = {"json": body, "params": {"confirm": erasing}, "timeout": None}
        return call(collector, "POST", _PATH, **options).json()

    found = post(erasing=yes)
    print(_described(found))
    if found["traces"] and not yes:
        confirm(
            "Erase them? This cannot be undone.",
            unasked="erasing cannot be undone",
        )
        found = post(erasing=True)

    # Even with nothing found: an earlier erasure may have been interrupted.
    notice_at = time.monotonic() + _PATIENCE_SECONDS
    while (left := call(collector, "GET", _PATH).json())["in_tables"] or left["in_old_files"]:
        if time.monotonic() > notice_at:
            notice_at = float("inf")
            print("Waiting for the collector, which goes on if you stop this.", flush=True)
        time.sleep(0.5)
    if found["traces"]:
        erased, traces_found = sum(found["runs"].values()), counted(found["traces"], "trace")
        in_part = f"{counted(erased, 'run')} in {traces_found}; any other runs there stay"
        print(f"Erased {in_part if found.get('traces_in_part') else traces_found}.")
    if left["detached_parts"]:
        print("ClickHouse has set these folders aside. They may hold a copy, and were not touched:")
        print("\n".join(f"  {path}" for path in left["detached_parts"]))
        print("Delete them, or attach them and erase again.")
        raise typer.Exit(1)


def _described(found: dict[str, Any]) -> str:
    if not found["traces"]:
        return "No stored trace matches."
    parts = [
        f"{counted(count, 'run')} of {service!r}"
        for service, count in sorted(found["runs"].items())
    ]
    if (others := found["traces"] - sum(found["runs"].values())) > 0:
        parts.append(f"{others:,} still in the queue or without a run")
    return f"Found {counted(found['traces'], 'trace')}: {', '.join(parts)}."
