"""Traces as the user names them: by file, by folder, or by their id in a collector."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldspan_cli.collector_client import call
from goldspan_replay.playback.recording import read_paths
from goldspan_traces.otlp.codec import decode
from goldspan_traces.otlp.record import Record


def is_trace_id(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{32}", name))


def read_sources(names: Sequence[str], collector: str) -> Iterator[Record]:
    for name in names:
        if is_trace_id(name) and not Path(name).exists():
            yield from fetch(name, collector)
        else:
            yield from read_paths([Path(name)])


def fetch(trace_id: str, collector: str) -> Iterator[Record]:
    exported = call(collector, "GET", "/api/export", params={"trace_id": trace_id})
    for line in exported.content.splitlines():
        is_logs = line.startswith(b'{"resourceLogs"')
        yield from decode(line, kind="logs" if is_logs else "traces", json=True).records
