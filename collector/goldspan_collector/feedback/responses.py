"""Evaluation events that name their run only by a model's response id.

Each is moved into the trace that has that response. Until there is one, it waits in a table.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from goldspan_collector.store import Store, feedback, records
from goldspan_traces.otlp.record import Record
from goldspan_traces.run_ids import root_id_of, trace_id_of

logger = logging.getLogger(__name__)

_WAIT_NS = 3600 * 10**9
_IDLE_SECONDS, _BUSY_SECONDS = 60, 5


def place(store: Store, received: list[Record]) -> tuple[list[Record], bool]:
    """Returns the records to store now, and whether any other has been left to wait."""
    named = {at: key for at, record in enumerate(received) if (key := _response_id(record))}
    if not named:
        return received, False
    runs = feedback.runs_of_responses(store, named.values())
    placed = [_moved(record, runs.get(named.get(at, ""))) for at, record in enumerate(received)]
    waiting = [record for record in placed if not record.trace_id]
    feedback.hold(store, waiting)
    return [record for record in placed if record.trace_id], bool(waiting)


def place_waiting(store: Store, after_write: Callable[[], None]) -> float:
    """Returns the seconds until it should be called again."""
    held = feedback.held(store)
    if not held:
        return _IDLE_SECONDS
    keys = {record.id: _response_id(record) or "" for record, _ in held}
    since_ns = min(arrived_ns for _, arrived_ns in held) - _WAIT_NS
    runs = feedback.runs_of_responses(store, keys.values(), since_ns)
    found = [record for record, _ in held if keys[record.id] in runs]
    if found:
        records.write(store, [_moved(record, runs[keys[record.id]]) for record in found])
        after_write()
    feedback.release(store, found + _overdue(held, keys, runs))
    return _BUSY_SECONDS


def _overdue(
    held: Sequence[tuple[Record, int]], keys: Mapping[bytes, str], runs: Mapping[str, str]
) -> list[Record]:
    before_ns = time.time_ns() - _WAIT_NS
    overdue = [each for each, at_ns in held if at_ns < before_ns and keys[each.id] not in runs]
    if overdue:
        logger.warning("Dropped %d evaluation events whose response id no run has.", len(overdue))
    return overdue


def _response_id(record: Record) -> str | None:
    if record.trace_id:  # The span that an event names comes first.
        return None
    pairs = LogRecord.FromString(bytes(record.payload)).attributes
    return next((p.value.string_value for p in pairs if p.key == "gen_ai.response.id"), None)


def _moved(record: Record, run_id: str | None) -> Record:
    if run_id is None:
        return record
    log = LogRecord.FromString(bytes(record.payload))
    log.trace_id, log.span_id = (
        bytes.fromhex(trace_id_of(run_id)),
        bytes.fromhex(root_id_of(run_id)),
    )
    payload = log.SerializeToString()
    digest = blake2b(payload, digest_size=8).digest()
    return record._replace(trace_id=trace_id_of(run_id), id=digest, payload=payload)
