"""Searching an embedded store's files, without asking ClickHouse what it holds."""

import os
import struct
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from support.collector import folder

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
    found, seen = set(), set()
    for directory, _, names in os.walk(root.resolve()):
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


def tables_of(store):
    sql = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    return {name for (name,) in store.tuples(sql)}
