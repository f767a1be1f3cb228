"""Searching an embedded store's files, without asking ClickHouse what it holds."""

import os
import struct
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from support.collector import eventually, folder

_CODECS = {0x82: "lz4_raw", 0x90: "zstd"}  # The others are for numbers, or compress nothing.
_CHECKSUM, _HEADER = 16, struct.Struct("<BII")


def _blocks(data):
    at = 0
    while at + _CHECKSUM + _HEADER.size <= len(data):
        method, size, plain_size = _HEADER.unpack_from(data, at + _CHECKSUM)
        start, at = at + _CHECKSUM + _HEADER.size, at + _CHECKSUM + size
        if method in _CODECS and at <= len(data):
            yield pa.decompress(data[start:at], plain_size, _CODECS[method], asbytes=True)


def tables_on_disk_with(store, *texts):
    """The tables in whose files any of the texts is: masked, replaced, detached or in a mutation.

    A file outside all tables is given by its path.
    A server shows no files, so there its rows are searched, the masked ones too.
    """
    if store.layout.kind != "embedded":
        sql = """SELECT 1 FROM {} WHERE multiSearchAny(toString(tuple(*)), {{texts:Array(String)}})
            LIMIT 1 SETTINGS apply_deleted_mask = 0"""
        return {name for name in tables_of(store) if store.tuples(sql.format(name), texts=[*texts])}
    root = folder() / "clickhouse"
    owners = {
        link.resolve(): link.name for link in (root / "data" / store.layout.database).iterdir()
    }
    others = {link.resolve() for link in root.glob("data/*/*")} - owners.keys()
    found, seen = set(), set()
    for directory, below, names in os.walk(root.resolve()):
        below[:] = [name for name in below if Path(directory, name) not in others]
        for path in (Path(directory, name) for name in names):
            with suppress(FileNotFoundError):  # A merge has just replaced it.
                data = path.read_bytes()
                if data in seen:
                    continue
                packed = path.suffix in (".bin", ".cidx")
                content = b"".join([data, *(_blocks(data) if packed else ())])
                if any(text.encode() in content for text in texts):
                    found.add(next((owners[p] for p in path.parents if p in owners), str(path)))
                else:
                    seen.add(data)
    return found


def wait_until_gone(store, *texts):
    """The engine deletes replaced files within minutes by itself, and sooner when it is asked.

    It passes over a request that comes within a second of the last, or while a part is in use.
    """
    replaced = """SELECT DISTINCT table FROM system.parts
        WHERE database = currentDatabase() AND _state IN ('Outdated', 'Deleting')"""
    left = set()

    def gone():
        nonlocal left
        for table, *_ in store.tuples(replaced):
            store.execute(f"SYSTEM START CLEANUP {table}")
        left = tables_on_disk_with(store, *texts)
        return not left

    try:
        eventually(gone, first_pause=0.3)
    except AssertionError:
        raise AssertionError(f"The text is still in the files of {sorted(left)}.") from None


def tables_of(store):
    sql = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    return {name for (name,) in store.tuples(sql)}
