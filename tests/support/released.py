"""Stores as version 0.1 left them, from the data folder that it wrote for tests/released."""

import re
import shutil
import tarfile
import tempfile
import time
from pathlib import Path

from goldspan_collector.store.schema.run_tables import LABELS, RUNS, SCORES
from goldspan_collector.store.schema.trace_tables import RECEIPTS, RECORDS, TRACES
from goldspan_collector.store.table import Table
from goldspan_traces.otlp.record import Record
from support.collector import SYNC

_ARCHIVE = Path(__file__).parents[1] / "released" / "0.1" / "data.tar.xz"
_TABLE = re.compile(
    r"\n\(\n(?P<columns>.*)\n\)\nENGINE = \w+(?:\((?P<version>\w+)\))?\n"
    r"PARTITION BY (?P<partition_by>[^\n]+)\nORDER BY \(?(?P<order_by>[\w, ]+)",
    re.DOTALL,
)


def unpack_released(folder, *, with_rows=True):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(_ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(scratch)
        shutil.move(Path(scratch) / "goldspan-data", folder)
    for definition in () if with_rows else folder.glob("clickhouse/store/*/*/*.sql"):
        uuid = re.match(r"ATTACH TABLE _ UUID '([\w-]+)'", definition.read_text())
        if uuid and definition.stem != "schema_versions":
            for part in folder.glob(f"clickhouse/store/*/{uuid[1]}/*/count.txt"):
                shutil.rmtree(part.parent)


def create_released_tables(store):
    """Puts the released tables, empty, in place of all that the store has."""
    layout = store.layout
    names = "SELECT name FROM system.tables WHERE database = currentDatabase()"
    for (name,) in store.tuples(names):
        store.execute(f"DROP TABLE {name} {SYNC}")
    with tarfile.open(_ARCHIVE) as archive:
        for member in (each for each in archive if each.name.endswith(".sql")):
            if found := _TABLE.search(archive.extractfile(member).read().decode()):
                table = Table(name=Path(member.name).stem, **found.groupdict())
                for statement in table.create(layout):
                    store.execute(statement)
    store.execute(
        f"""INSERT INTO schema_versions (version, cluster, shards)
        VALUES (1, '{layout.cluster or ""}', {layout.shards})"""
    )
    store._types.clear()


def write_as_released(store, records, *, output):
    """One trace: as a scored and labelled run with that output or, with None, still queued."""
    now, trace_id = time.time_ns(), records[0].trace_id
    minute = now // 10**9 // 60 * 60
    store.insert(RECORDS, [Record._asdict(each) | {"minute": minute} for each in records])
    if output is None:
        store.insert(RECEIPTS, [{"trace_id": trace_id, "minute": minute, "size": 1}])
    else:
        key = {"time": records[0].time_ns, "trace_id": trace_id, "written": now}
        row = key | {"arrived": now, "origin": "production", "upstream_rate": 1.0}
        store.insert(TRACES, [key | {"arrived": now, "minutes": [minute]}])
        store.insert(RUNS, [row | {"output": output}])
        store.insert(SCORES, [row | {"name": "old", "passed": True, "probability": 1.0}])
        store.insert(LABELS, [key | {"name": "old", "passed": True}])
    store._types.clear()  # They are about to change.
