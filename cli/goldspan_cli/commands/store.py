"""`goldspan store`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal.options import DATA_FOLDER
from goldspan_traces import InputError

app = typer.Typer(name="store", help="Back up, restore or move the collector's data.")

_Backup = Annotated[
    Path, typer.Argument(metavar="BACKUP", help="The backup: a folder, or a .tar.gz file.")
]
_Data = Annotated[Path, typer.Option(metavar="DIR", help="The embedded store's folder.")]
_STORE = "A data folder, or a DSN such as http://user:password@host:8123/goldspan"


@app.command()
def backup(folder: _Backup, data: _Data = DATA_FOLDER) -> None:
    """Write a ClickHouse backup of a data folder, whether or not its collector is running."""
    from goldspan_collector.store.backup import back_up

    back_up(data, folder)
    print(f"Backed up {data} to {folder}")


@app.command()
def restore(folder: _Backup, data: _Data = DATA_FOLDER) -> None:
    """Make a new data folder from a backup."""
    from goldspan_collector.store.backup import restore

    restore(folder, data)
    print(f"Restored {folder} to {data}")


@app.command()
def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help=_STORE)],
    target: Annotated[
        str,
        typer.Argument(
            metavar="TO",
            envvar="GOLDSPAN_CLICKHOUSE",
            help="Another such place, which is still empty.",
        ),
    ],
) -> None:
    """Copy all data to a server or a cluster, or back to a folder. Stop the collector first."""
    from goldspan_collector.store import StoreError, backup
    from goldspan_collector.store.connect import open_folder, open_server

    # A DSN that lacks its scheme must not become a folder, with the password in its name.
    from_server, to_server = ("://" in each or "@" in each for each in (source, target))
    if not (from_server or to_server):
        raise InputError(
            "FROM or TO must be a DSN. To copy between folders, use backup and restore."
        )
    if not from_server:
        backup.check_folder(Path(source))
    with (
        closing(
            open_server(source, create=False) if from_server else open_folder(Path(source))
        ) as old,
        closing(open_server(target) if to_server else open_folder(Path(target))) as new,
    ):
        try:
            for name, rows in backup.copy(old, new):
                print(f"{name}: {rows:,} rows", flush=True)
        except StoreError as error:
            raise InputError(f"The target cannot be read: {error}") from error
    print("Every table was copied, and has as many rows as before.")
