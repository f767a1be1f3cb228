"""Erasure: finding the runs of a user or conversation, and deleting them everywhere.

A request only lists what it found. The process that owns the monitors removes that, and then
keeps watch for an hour: a worker or a judge may have held one, and a late span may still come.
"""

import json
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import orjson
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from goldspan_collector.privacy.extent import Leads, extent_of
from goldspan_collector.store import Store, erasure, queue, records, run_locations
from goldspan_collector.store.client import Row, in_chunks
from goldspan_collector.store.erasure import Entry, Extent
from goldspan_collector.store.rows import label
from goldspan_traces import Run, run_ids
from goldspan_traces.assembly.dimensions import read_context
from goldspan_traces.assembly.split import parents_of
from goldspan_traces.assembly.tree import Node
from goldspan_traces.dialects.registry import read_span
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.redaction.redactor import Redactor

logger = logging.getLogger(__name__)

_LATE_SECONDS = 120  # How far back each look for late spans goes, until the last.
_TRACES_AT_ONCE = 50

_Ids = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1000)], ...], Field(max_length=1000)
]


class Subjects(BaseModel):
    """An erasure request: whole traces, single runs, and the runs of conversations and users."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    traces: _Ids = ()
    runs: _Ids = ()
    conversations: _Ids = ()
    users: _Ids = ()
    service: str | None = None  # For ids of conversations and users that only it gives out.

    @field_validator("traces", "runs")
    @classmethod
    def _are_ids(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(run_ids.is_run_id, ids)):
            raise ValueError(run_ids.FORM)
        return tuple(each.lower() for each in ids)

    @model_validator(mode="after")
    def _name_someone(self) -> Self:
        if not (self.traces or self.runs or self.conversations or self.users):
            raise ValueError("name at least one trace, run, conversation or user")
        return self


@dataclass(frozen=True)
class Found:
    extents: list[Extent]
    runs: Counter[str]  # Those that are stored, by service.

    @property
    def trace_ids(self) -> set[str]:
        return {each.trace_id for each in self.extents}


def find(store: Store, redactor: Redactor, subjects: Subjects) -> Found:
    def in_service(rows: list[Row]) -> list[Row]:
        return [row for row in rows if subjects.service in (None, row["service"])]

    users, sessions = (
        {spelling for each in ids for spelling in redactor.spellings(each)}
        for ids in (subjects.users, subjects.conversations)
    )
    stored_users, stored_sessions = ({label(i) or "" for i in ids} for ids in (users, sessions))
    rows = in_service(
        erasure.runs_with(store, "user_id", stored_users)
        + erasure.runs_with(store, "session_id", stored_sessions)
        + [
            row
            for row in _search(store, users | sessions)
            if row["user_id"] in stored_users or row["session_id"] in stored_sessions
        ]
    )
    rows += _unnamed_turns(store, rows, stored_users)
    # A run's id that is given as a trace's means that run, and never its neighbours.
    single = [*subjects.runs, *filter(run_ids.root_id_of, subjects.traces)]
    rows += [
        {"trace_id": each.trace_id, "run_id": each.run_id}
        for each in run_locations.resolve(store, single).values()
    ]
    rows += [
        {"trace_id": run_ids.trace_id_of(key), "record_id": run_ids.root_id_of(key)}
        for key in single
        if run_ids.root_id_of(key) and erasure.stored(store, [run_ids.trace_id_of(key)])
    ]

    def is_theirs(run: Run) -> bool:
        named = label(run.user_id) in stored_users or label(run.session_id) in stored_sessions
        return named and subjects.service in (None, label(run.service))

    whole = erasure.stored(store, subjects.traces)
    by_trace: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_trace[row["trace_id"]].append(row)
    leads = {
        key: Leads(
            run_ids={row["run_id"] for row in held if "run_id" in row},
            record_ids={row["record_id"] for row in held if "record_id" in row},
            is_theirs=is_theirs,
        )
        for key, held in by_trace.items()
        if key not in whole
    }
    known = run_locations.of_traces(store, whole)
    extents = [Extent(trace_id=key, run_ids=[each.run_id for each in known[key]]) for key in whole]
    return _counted(store, [*extents, *_extents(store, leads)])


def _counted(store: Store, extents: list[Extent]) -> Found:
    ids = {key for each in extents for key in each.run_ids}
    runs = {row["run_id"]: row for row in erasure.runs_with(store, "run_id", ids)}
    deleted = run_locations.of_traces(store, {row["trace_id"] for row in runs.values()})
    for location in (each for held in deleted.values() for each in held if each.deleted):
        runs.pop(location.run_id, None)
    return Found(extents, Counter(row["service"] or "" for row in runs.values()))


def request(store: Store, found: Found) -> None:
    erasure.add(store, found.extents, time.time_ns())
    logger.info("Traces to erase: %d", len(found.trace_ids))


def process_requests(store: Store, watch_seconds: float) -> None:
    """Moves each entry through as many stages of erasure as are possible now."""
    entries = erasure.listed(store)
    if not entries:
        return
    if late := _late_spans(store, entries, watch_seconds):
        erasure.add(store, late, time.time_ns())
        entries = erasure.listed(store)
    again = erasure.written_again(store)
    if back := [each for each in entries if each.stage != "rows" and each.trace_id in again]:
        entries = erasure.move(store, back, "rows")
    if waiting := [each for each in entries if each.stage == "rows"]:
        erasure.remove(store)
        _assemble_the_rest(store, waiting)
        entries = erasure.move(store, waiting, "files")
    removed = [each for each in entries if each.stage == "files"]
    if removed and not erasure.old_files_remain(store, max(each.since for each in removed)):
        erasure.move(store, removed, "watching")
        logger.info("Traces erased: %d", len(removed))
    watched = [e for e in entries if e.stage == "watching" and e.age_seconds >= watch_seconds]
    # One more look at every table, for the work of a process that died before its receipt.
    if watched and not erasure.remove(store):
        erasure.forget(store, watched)


def _extents(store: Store, leads: Mapping[str, Leads]) -> Iterator[Extent]:
    for chunk in in_chunks(erasure.minutes_of(store, leads).items(), _TRACES_AT_ONCE):
        stored = records.read(store, dict(chunk))
        locations = run_locations.of_traces(store, stored)
        for key, held in stored.items():
            yield extent_of(key, held, locations.get(key, ()), leads[key])


def _late_spans(store: Store, entries: Sequence[Entry], watch_seconds: float) -> list[Extent]:
    """What has arrived for erased runs since, in traces whose other runs stay."""
    in_part: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if not entry.is_whole:
            in_part[entry.trace_id].append(entry)
    leads = {}
    for key, location in records.locations(store, in_part).items():
        held = in_part[key]
        asked_ns = min(each.part for each in held)
        since = asked_ns / 1e9 - 60
        if all(each.age_seconds < watch_seconds for each in held):
            since = max(since, time.time() - _LATE_SECONDS)
        if not (minutes := [minute for minute in location.minutes if minute >= since]):
            continue
        trace = read_trace(filter(lambda r: r.payload, records.read(store, {key: minutes})[key]))
        erased = {record_id for each in held for record_id in each.record_ids}
        awaited = {span_id for each in held for span_id in each.awaited_ids}
        late = {
            i for i, parent in parents_of(trace).items() if parent in awaited and parent in erased
        }
        late |= {s.span_id for s in trace.spans if s.span_id in awaited and "kind" in read_span(s)}
        if late := late - erased:
            leads[key] = Leads(record_ids=late)
    return list(_extents(store, leads))


def _assemble_the_rest(store: Store, entries: Sequence[Entry]) -> None:
    """Where version 0.1 made one run of several users' turns, the others become runs again."""
    keys = {e.trace_id for e in entries if not e.is_whole and e.trace_id in e.run_ids}
    for location in records.locations(store, keys).values():
        plain = replace(location, upgraded_ns=None, has_branches=False)
        records.write_locations(store, [replace(plain, written=location.written + 1)])
        queue.read_again(store, location.trace_id, max(location.minutes, default=0))


def _unnamed_turns(store: Store, rows: list[Row], users: set[str]) -> list[Row]:
    """The rest of the users' conversations, unless someone else takes part in them."""
    own = {(r["service"], r["session_id"]) for r in rows if r["user_id"] in users}
    sessions = {session for _, session in own if session}
    turns: dict[tuple[str | None, str | None], list[Row]] = defaultdict(list)
    for row in [*erasure.runs_with(store, "session_id", sessions), *_search(store, sessions)]:
        turns[row["service"], row["session_id"]].append(row)
    return [
        row
        for key, conversation in turns.items()
        if key in own and key[1] and {row["user_id"] for row in conversation} <= {None, *users}
        for row in conversation
    ]


def _search(store: Store, ids: set[str]) -> Iterator[Row]:
    """What each span or log that holds one of the ids belongs to, be its trace a run or not."""
    if ids:
        needles = {needle for each in ids for needle in _encoded(each)}
        for record in erasure.records_holding(store, needles):
            yield from _owners(record)


def _encoded(text: str) -> Iterator[bytes]:
    """As an attribute's whole value (text, JSON or an integer), or an id in a JSON object."""
    for as_json in {json.dumps(text), json.dumps(text, ensure_ascii=False), text}:
        yield f'd": {as_json}'.encode()
    yield AnyValue(string_value=text).SerializeToString()
    yield AnyValue(string_value=orjson.dumps(text).decode()).SerializeToString()
    if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63:
        yield AnyValue(int_value=int(text)).SerializeToString()


def _owners(record: Record) -> Iterator[Row]:
    is_log = record.signal.endswith("log")
    trace = read_trace([record._replace(signal="log" if is_log else "span")])
    if is_log:  # Its resource has the same layout as a span's, and is read as one.
        (carrier,) = read_trace([record._replace(signal="span", scope=b"", payload=b"")]).spans
        spans = [replace(carrier, attributes=event.attributes) for event in trace.logs]
    else:
        spans = list(trace.spans)
    for span in spans:
        node = Node(span, {}, None, False)
        context = read_context([node], node)
        names = {name: label(context[name]) for name in ("service", "session_id", "user_id")}
        yield names | {"trace_id": record.trace_id, "record_id": record.id.hex()}
