"""Backing up a data folder with ClickHouse's own BACKUP and RESTORE, and copying between stores."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

from goldspan_collector.store import live_backup
from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.connect import (
    DATABASE,
    FORMAT_MARK,
    open_folder,
    start_engine,
)
from goldspan_collector.store.embedded import FAILED_WRITES
from goldspan_collector.store.schema.process_tables import HEARTBEATS
from goldspan_collector.store.schema.tables import TABLES
from goldspan_collector.store.table import Table
from goldspan_traces import InputError

_START_OVER = "drop the target's database, or delete its folder, and copy again"


def check_folder(folder: Path) -> None:
    """Opening a mistyped folder would create it."""
    if not (folder / FORMAT_MARK).is_file():
        raise InputError(f"{folder} is not a data folder of goldspan.")


def back_up(folder: Path, backup: Path) -> None:
    """Nothing is migrated, so that the backup is of the version that wrote the folder."""
    check_folder(folder)
    if backup.suffix in (".zip", ".zipx"):
        raise InputError("The embedded store cannot write a zip file. Name a folder or a .tar.gz.")
    with _filling(backup):
        if live_backup.is_served(folder):
            live_backup.ask(folder, backup)
            return
        with _engine(folder, backup) as (engine, file):
            engine.execute(f"BACKUP DATABASE {DATABASE} TO {file}")


def restore(backup: Path, folder: Path) -> None:
    if not (backup.is_file() or (backup / ".backup").is_file()):  # An archive, or a folder.
        raise InputError(f"{backup} is not a backup, since it has no file named .backup.")
    with _filling(folder), _engine(folder, backup) as (engine, file):
        try:
            engine.execute(f"RESTORE DATABASE {DATABASE} FROM {file}")
        except StoreError as error:
            if "BACKUP_NOT_FOUND" in str(error):
                raise StoreError("give what `goldspan store backup` wrote") from error
            raise
        open_folder(folder).close()


def copy(source: Store, target: Store) -> Iterator[tuple[str, int]]:
    """Copies into an empty store. Yields each table's name and row count once it is checked."""
    wanted = [table for table in TABLES if table != HEARTBEATS]
    if used := [table.name for table in wanted if _count(target, table)]:
        raise InputError(
            f"The target is not empty (see its table {used[0]}), and two stores cannot be merged. "
            "Give a database or folder that no collector has used."
        )
    for table in wanted:
        try:
            _copy(table, source, target)
            held, copied = _count(source, table), _count(target, table)
        except StoreError as error:
            raise InputError(f"Could not copy {table.name}: {error}; {_START_OVER}") from error
        if held != copied:
            raise InputError(
                f"{table.name} has {held} rows, and its copy {copied}. "
                f"Stop every collector of both stores, {_START_OVER}"
            )
        yield table.name, copied


def _copy(table: Table, source: Store, target: Store) -> None:
    """A partition at a time, so that no statement holds a whole table."""
    for (partition,) in source.tuples(f"SELECT DISTINCT _partition_id FROM {table.name}"):
        sql = f"SELECT * FROM {_current_rows(table)} WHERE _partition_id = '{partition}'"
        target.insert_native(table.name, source.read_native(sql))


def _count(store: Store, table: Table) -> int:
    return int(store.tuples(f"SELECT count() FROM {_current_rows(table)}")[0][0])


def _current_rows(table: Table) -> str:
    return f"{table.name} FINAL" if table.version else table.name


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """A new folder is made whole or not at all."""
    if folder.exists():
        raise InputError(f"{folder} exists already. Give a new name.")
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        folder.unlink(missing_ok=True)
        raise


@contextmanager
def _engine(folder: Path, backup: Path) -> Iterator[tuple[Store, str]]:
    """The engine with leave to use the backup's folder, and that folder in SQL."""
    path = str(backup.resolve())
    allowed = f"<allowed_path>{escape(str(backup.resolve().parent))}</allowed_path>"
    quoted = path.replace("\\", "\\\\").replace("'", "\\'")
    with TemporaryDirectory() as scratch:
        config = Path(scratch) / "config.xml"
        config.write_text(f"<clickhouse><backups>{allowed}</backups></clickhouse>", "utf-8")
        with closing(start_engine(folder, config)) as engine:
            try:
                failed = engine.tuples(FAILED_WRITES)
                yield engine, f"File('{quoted}')"
                if engine.tuples(FAILED_WRITES) != failed:
                    raise StoreError("a write failed; is the disk full?")
            except StoreError as error:
                raise InputError(f"{backup} cannot be used as a backup: {error}") from error
