"""Backing up a data folder that a collector holds.

The command asks through a file in the folder, so it needs neither an address nor a key. Each file's
suffix says how far the backup is: `.asked`, `.running`, then `.done`, which holds any error.
"""

import logging
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.connect import BACKUPS, DATABASE, is_in_use
from goldspan_collector.store.embedded import FAILED_WRITES, EmbeddedStore
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

_ARCHIVE = re.compile(r"\.(tgz|tzst|tar(\.(gz|bz2|lzma|xz|zst))?)$")
_NAME = re.compile(r"[0-9a-f]{16}[.a-z2]*")
_ANSWER_SECONDS = 60
_POLL_SECONDS = 1
_UNCLAIMED_SECONDS = 3600  # A backup whose command was interrupted is deleted after this long.
_SERVED_BY = BACKUPS.with_suffix(".pid")


def is_served(folder: Path) -> bool:
    """Whether the process that holds the folder is a collector, and not another command."""
    try:
        holder = (folder / BACKUPS.parent / "status").read_text(encoding="utf-8").split()[:2]
        return is_in_use(folder) and holder == ["PID:", (folder / _SERVED_BY).read_text()]
    except OSError:
        return False


def ask(folder: Path, backup: Path) -> None:
    """Has the folder's collector write a backup, and moves it to its place."""
    archive = _ARCHIVE.search(backup.name)
    made = folder / BACKUPS / f"{secrets.token_hex(8)}{archive[0] if archive else ''}"
    asked, done = (made.with_name(f"{made.name}.{state}") for state in ("asked", "done"))
    try:
        asked.touch()
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not done.exists():
            if not is_in_use(folder) or (asked.exists() and time.monotonic() > deadline):
                raise InputError(f"The goldspan that holds {folder} made no backup. Try again.")
            time.sleep(0.1)
        if fault := done.read_text(encoding="utf-8"):
            raise InputError(f"The collector could not write the backup: {fault}.")
        backup.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(made, backup)
    except OSError as error:
        raise InputError(f"The backup failed: {error}") from error
    finally:
        for path in (asked, done, made):
            _remove(path)


class BackupService:
    """The collector's side."""

    def __init__(self, store: Store, folder: Path) -> None:
        assert isinstance(store, EmbeddedStore)
        self._store, self._folder = store, folder / BACKUPS
        self._snapshot = f"{store.layout.database}_snapshot"
        # What a crash left behind would keep erased and expired content.
        store.execute(f"DROP DATABASE IF EXISTS {self._snapshot} SYNC")
        self._folder.mkdir(exist_ok=True)
        for path in self._folder.iterdir():
            _remove(path)
        with suppress(OSError):  # A full disk must not stop the start.
            (folder / _SERVED_BY).write_text(str(os.getpid()))

    def step(self) -> float:
        for asked in self._folder.glob("*.asked"):
            if _NAME.fullmatch(name := asked.stem):
                running = asked.replace(asked.with_suffix(".running"))
                try:
                    self._write(name)
                except StoreError as error:
                    logger.warning("A backup failed: %s", error)
                    _remove(self._folder / name)
                    running.write_text(str(error), encoding="utf-8")
                finally:
                    running.touch()
                    running.replace(asked.with_suffix(".done"))
        for done in self._folder.glob("*.done"):
            with suppress(FileNotFoundError):
                if time.time() - done.stat().st_mtime > _UNCLAIMED_SECONDS:
                    _remove(done.with_suffix(""))
                    done.unlink()
        return _POLL_SECONDS

    def _write(self, name: str) -> None:
        """All tables are linked at one moment, or work might be marked done without its result."""
        store, snapshot = self._store, self._snapshot
        failed, tables = store.tuples(FAILED_WRITES), store.table_names()
        try:
            store.execute(f"CREATE DATABASE {snapshot}")
            for table in tables:
                store.execute(f"CREATE TABLE {snapshot}.{table} AS {table}")
                store.execute(f"SYSTEM STOP MERGES {snapshot}.{table}")
            with store.writes_paused():
                for table in tables:
                    store.execute(
                        f"ALTER TABLE {snapshot}.{table} ATTACH PARTITION ALL FROM {table}"
                    )
            store.execute(f"BACKUP DATABASE {snapshot} AS {DATABASE} TO File('{name}')")
        finally:
            store.execute(f"DROP DATABASE IF EXISTS {snapshot} SYNC")
        if store.tuples(FAILED_WRITES) != failed:
            raise StoreError("A write failed. Is the data folder's disk full?")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.is_file():
        path.unlink()
