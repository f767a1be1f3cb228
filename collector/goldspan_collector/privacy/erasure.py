"""Erasure: finding the traces of a user or conversation, and deleting them everywhere.

A request only lists its traces in the store. The process that owns the monitors removes them, and
keeps watch for an hour: a worker or a judge may have held one, and a late span may still come.
"""

import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

import orjson
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from goldspan_collector.store import Store, erasure
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import label
from goldspan_traces.assembly.dimensions import read_context
from goldspan_traces.assembly.tree import Node
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.redaction.redactor import Redactor

logger = logging.getLogger(__name__)

WATCH_SECONDS = 3600

_Ids = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1000)], ...], Field(max_length=1000)
]


class Subjects(BaseModel):
    """An erasure request. It covers the listed traces and those of each conversation and user."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    traces: _Ids = ()
    conversations: _Ids = ()
    users: _Ids = ()
    service: str | None = None  # For ids of conversations and users that only it gives out.

    @field_validator("traces")
    @classmethod
    def _are_trace_ids(cls, traces: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[0-9a-fA-F]{32}", each) for each in traces):
            raise ValueError("a trace id is 32 hexadecimal digits")
        return tuple(each.lower() for each in traces)

    @model_validator(mode="after")
    def _name_someone(self) -> Self:
        if not (self.traces or self.conversations or self.users):
            raise ValueError("name at least one trace, conversation or user")
        return self


@dataclass(frozen=True)
class Found:
    trace_ids: set[str]
    runs: Counter[str]  # By service. The other traces wait in the queue, or are no runs.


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
    trace_ids = {row["trace_id"] for row in rows} | erasure.stored(store, subjects.traces)
    runs = {row["trace_id"]: row for row in erasure.runs_with(store, "trace_id", trace_ids)}
    return Found(trace_ids, Counter(row["service"] or "" for row in runs.values()))


def request(store: Store, found: Found) -> None:
    erasure.add(store, found.trace_ids, time.time_ns())
    logger.info("Traces to erase: %d", len(found.trace_ids))


def process_requests(store: Store) -> None:
    """Moves each listed trace through as many stages of erasure as are possible now."""
    entries = erasure.listed(store)
    if not entries:
        return
    again = erasure.written_again(store)
    if back := [each for each in entries if each.stage != "rows" and each.trace_id in again]:
        entries = erasure.move(store, back, "rows")
    if waiting := [each for each in entries if each.stage == "rows"]:
        erasure.remove(store)
        entries = erasure.move(store, waiting, "files")
    removed = [each for each in entries if each.stage == "files"]
    if removed and not erasure.old_files_remain(store, max(each.since for each in removed)):
        erasure.move(store, removed, "watching")
        logger.info("Traces erased: %d", len(removed))
    watched = [e for e in entries if e.stage == "watching" and e.age_seconds >= WATCH_SECONDS]
    # One more look at every table, for the work of a process that died before its receipt.
    if watched and not erasure.remove(store):
        erasure.forget(store, watched)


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
    """As an attribute's whole value: as text, as JSON and as an integer."""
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
        yield names | {"trace_id": record.trace_id}
