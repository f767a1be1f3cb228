"""Traces in files, gzipped or not: OTLP as JSON or protobuf, and Jaeger's and Tempo's JSON."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from goldspan_traces.errors import InputError
from goldspan_traces.otlp.codec import (
    LAYOUTS,
    DecodedRequest,
    WrongSignalError,
    decode,
    decode_document,
)
from goldspan_traces.otlp.exports import EXPORT_START, as_otlp, exporter_of
from goldspan_traces.otlp.json_encoding import parse
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import Trace, read_trace
from goldspan_traces.text_files import decode_utf8, json_values, open_unzipped

MAX_BYTES = 1 << 29  # Of one line, or of a file that is a single document, once unpacked.

_HEAD = 4096
_OTLP_START = re.compile(r'\s*(\[\s*)?\{\s*"resource_?(spans|logs|metrics)"', re.IGNORECASE)
# A request opens with its first resource, whose first field is the resource itself or a scope.
_PROTOBUF_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def is_trace_file(path: Path) -> bool:
    """Whether the file starts as traces do. InputError if it cannot be read."""
    with open_unzipped(path) as stream:
        head = stream.read(_HEAD)
    start = head.decode("utf-8-sig", "replace")
    return _is_protobuf(head) or bool(_OTLP_START.match(start) or EXPORT_START.match(start))


def read_records(path: Path) -> Iterator[Record]:
    """The spans and log records of a file. Anything that cannot be read is an InputError."""
    with open_unzipped(path) as stream:
        head = stream.read(_HEAD)
        stream.seek(0)
        batches = (_protobuf_batches if _is_protobuf(head) else _json_batches)(stream, path)
        for where, batch in batches:
            if batch.rejected:
                raise InputError(f"{where}: {batch.message}")
            yield from batch.records


def read_traces(path: Path) -> list[Trace]:
    """The traces of a file, in the order of their first records."""
    return [read_trace(records) for records in by_trace(read_records(path)).values()]


def by_trace(records: Iterable[Record]) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for record in records:
        grouped.setdefault(record.trace_id, []).append(record)
    return grouped


def _is_framed(head: bytes) -> bool:
    """The OpenTelemetry Collector's file exporter puts a 4-byte length before each request."""
    return len(head) > 4 and head[0] < 8 and head[4] in b"\n{("


def _is_protobuf(head: bytes) -> bool:
    return _is_framed(head) or bool(_PROTOBUF_START.match(head) and _CONTROL.search(head))


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _bounded(data: Any) -> Any:
    if len(data) > MAX_BYTES:
        raise InputError(f"a request of over {MAX_BYTES >> 20} MiB; write one request a line")
    return data


def _protobuf_batches(stream: IO[bytes], path: Path) -> Iterator[tuple[str, DecodedRequest]]:
    with _at(str(path)):
        pending = stream.read(5)
        framed = _is_framed(pending)
        stream.seek(0)
        bodies = _frames(stream) if framed else [_bounded(stream.read(MAX_BYTES + 1))]
        for body in bodies:
            if body.startswith(b"(\xb5/\xfd"):
                raise InputError("compressed with zstd; export it without compression")
            batches = _batches(_parse(body)) if body.startswith(b"{") else [_decode_binary(body)]
            for batch in batches:
                yield str(path), batch


def _frames(stream: IO[bytes]) -> Iterator[bytes]:
    while prefix := stream.read(4):
        size = int.from_bytes(prefix)
        body = stream.read(min(size, MAX_BYTES))
        if len(prefix) < 4 or len(body) < size:
            raise InputError("the last request is cut short")
        yield body


def _decode_binary(body: bytes) -> DecodedRequest:
    """Nothing in protobuf says whether it holds spans or logs, but logs make no valid spans."""
    try:
        return decode(body, kind="traces", json=False)
    except WrongSignalError:
        return decode(body, kind="logs", json=False)


def _json_batches(stream: IO[bytes], path: Path) -> Iterator[tuple[str, DecodedRequest]]:
    for where, document in _json_documents(stream, path):
        with _at(where):
            for batch in _batches(document):
                yield where, batch


def _json_documents(stream: IO[bytes], path: Path) -> Iterator[tuple[str, Any]]:
    """One document a line. If the first line is none, the file is read whole as indented JSON."""
    is_first = True
    for number, line in enumerate(iter(lambda: stream.readline(MAX_BYTES + 1), b""), start=1):
        with _at(where := f"{path}:{number}"):
            _bounded(line)
        if not (text := decode_utf8(line, path, number)).strip():
            continue
        try:
            with _at(where):
                document = _parse(text)
        except InputError:
            if not is_first:
                raise
            with _at(where):
                rest = _bounded(line + stream.read(MAX_BYTES))
            for start, document in json_values(decode_utf8(rest, path, number), path, number):
                yield f"{path}:{start}", document
            return
        is_first = False
        yield where, document


def _parse(source: str | bytes) -> Any:
    try:
        return parse(source)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from error


def _batches(document: Any) -> Iterator[DecodedRequest]:
    for given in document if isinstance(document, list) else [document]:
        request = as_otlp(given) if exporter_of(given) else given
        keys = request.keys() if isinstance(request, dict) else None
        kinds = [
            kind
            for kind, layout in LAYOUTS.items()
            if keys and keys & {layout.fields[0], layout.json_fields[0]}
        ]
        if keys is None or (keys and not kinds and "resourceMetrics" not in keys):
            raise InputError("not OTLP: expected an object with resourceSpans or resourceLogs")
        for kind in kinds:
            yield decode_document(request, kind)
