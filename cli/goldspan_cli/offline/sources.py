"""Traces as the user names them: by file, by folder, or by their id in a collector."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldspan_cli.collector_client import call
from goldspan_replay.playback.recording import read_paths
from goldspan_traces.otlp.codec import decode
from goldspan_traces.otlp.record import Record
from goldspan_traces.run_ids import is_run_id


def read_sources(names: Sequence[str], collector: str) -> Iterator[Record]:
    for name in names:
        if not Path(name).exists() and is_run_id(run_id := whole_id(name, collector)):
            yield from fetch(run_id, collector)
        else:
            yield from read_paths([Path(name)])


def whole_id(typed: str, collector: str) -> str:
    """The id of the run that a page shows by these eight characters. Other text stays as it is."""
    if not re.fullmatch("[0-9a-fA-F]{8}", typed):
        return typed
    return str(call(collector, "GET", f"/api/runs/{typed}").json()["id"])


def fetch(run_id: str | list[str], collector: str) -> Iterator[Record]:
    """The records of the run with each id or, if there is none, of the trace with it."""
    exported = call(collector, "GET", "/api/export", params={"run_id": run_id})
    for line in exported.content.splitlines():
        is_logs = line.startswith(b'{"resourceLogs"')
        yield from decode(line, kind="logs" if is_logs else "traces", json=True).records
