"""The work queue: a receipt for each trace of each write, moved on until it is done.

There is no time cursor, which a slow insert could commit behind. A receipt moves on only after
its work is stored, so the work of a process that dies is simply found again.
"""

import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any, Literal

from goldspan_collector.store.client import Row, Store, in_chunks
from goldspan_collector.store.schema.process_tables import SOON_SECONDS
from goldspan_collector.store.schema.trace_tables import RECEIPTS
from goldspan_traces.otlp.files import by_trace
from goldspan_traces.otlp.record import MAX_TIME_NS, Record
from goldspan_traces.run_ids import run_id_of

Stage = Literal["received", "incomplete", "judging", "monitoring", "done"]

RECORDS_IN_A_RECEIPT = 2000  # So that a trace of any length can be read a part at a time.
_ID_DIGITS = 16

_COLUMNS = """trace_id, id, toUnixTimestamp64Nano(arrived) AS arrived_ns,
    toUInt32(minute) AS minute_s, size, step, stage, service, environment, root_id"""
# Receipts are sorted by trace, so a backlog of any length can be grouped without holding it.
_IN_PIECES = """optimize_aggregation_in_order = 1, max_block_size = 8192,
    aggregation_in_order_max_block_bytes = 1000000"""


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @property
    def sql(self) -> str:
        """A condition on the column `trace_id`."""
        return f"cityHash64(trace_id) % {self.count:d} = {self.index:d}"


@dataclass(frozen=True, kw_only=True)
class Receipt:
    trace_id: str
    id: int
    arrived_ns: int
    minute_s: int  # Where the write's records are.
    size: int
    step: int
    stage: Stage
    service: str | None
    environment: str | None
    due_ns: int = 0
    root_id: str = ""  # With the trace id, the run that waits for the judge.
    record_ids: str = ""  # Those that the worker has yet to make part of a run, joined.

    @property
    def run_id(self) -> str:
        return run_id_of(self.trace_id, self.root_id)

    @property
    def ids(self) -> list[str]:
        joined = self.record_ids
        return [joined[at : at + _ID_DIGITS] for at in range(0, len(joined), _ID_DIGITS)]

    def at(self, stage: Stage, *, delay: float = 0) -> "Receipt":
        due_ns = time.time_ns() + int(delay * 1e9) if delay else 0
        return replace(self, stage=stage, step=self.step + 1, due_ns=due_ns)

    def further(self, stage: Stage, **fields: Any) -> "Receipt":
        """A receipt of its own for more work on the trace, so that no work holds up another."""
        fields = {"record_ids": "", **fields}
        return replace(self, id=secrets.randbits(64), stage=stage, step=0, **fields)


@dataclass(frozen=True)
class SettledTrace:
    trace_id: str
    receipts: list[Receipt]
    overdue: bool  # Its runs have waited long enough for their root spans.
    quiet_before_ns: int  # A run with a span that arrived after this has not gone quiet.

    def to_read(self) -> list[Receipt]:
        """The receipts of new records and, once they are overdue, of those that have waited."""
        return [each for each in self.receipts if self.overdue or each.stage == "received"]

    def is_fresh(self, receipt: Receipt) -> bool:
        return receipt.arrived_ns > self.quiet_before_ns

    def fresh_ids(self) -> set[str]:
        return {key for receipt in filter(self.is_fresh, self.receipts) for key in receipt.ids}


@dataclass(frozen=True)
class Backlog:
    pending: int
    deferred: int
    oldest_seconds: float | None


def new_receipts(minute_s: int, records: Sequence[Record]) -> dict[str, list[Any]]:
    """The columns of the receipts for one write. The server stamps id and arrival."""
    chunks = [
        c for held in by_trace(records).values() for c in in_chunks(held, RECORDS_IN_A_RECEIPT)
    ]
    return {
        "trace_id": [chunk[0].trace_id for chunk in chunks],
        "minute": [minute_s] * len(chunks),
        "size": [sum([record.size for record in chunk]) for chunk in chunks],
        "record_ids": [b"".join([record.id for record in chunk]).hex() for chunk in chunks],
    }


def read_again(store: Store, trace_id: str, minute_s: int) -> None:
    store.insert(RECEIPTS, [{"trace_id": trace_id, "minute": minute_s}])


def add_for_judge(store: Store, scores: Iterable[Row], *, delay: float) -> list[Receipt]:
    """Receipts for scores that wait, of runs that were stored earlier."""
    receipts = [
        Receipt(
            trace_id=row["trace_id"],
            root_id=row["root_id"],
            id=secrets.randbits(64),
            arrived_ns=time.time_ns(),
            minute_s=0,
            size=0,
            step=0,
            stage="judging",
            service=row["service"],
            environment=row["environment"],
        ).at("judging", delay=delay)
        for row in scores
    ]
    move(store, receipts)
    return receipts


def add_for_monitors(store: Store, key: str, service: str, environment: str) -> None:
    """Asks the monitors to check a service because of an event other than a trace."""
    row = {"trace_id": key, "service": service, "environment": environment, "stage": "monitoring"}
    store.insert(RECEIPTS, [row])


def move(store: Store, receipts: Iterable[Receipt]) -> None:
    names = {"arrived_ns": "arrived", "minute_s": "minute", "due_ns": "due"}
    columns = {names.get(field.name, field.name): field.name for field in fields(Receipt)}
    rows = [{column: getattr(each, name) for column, name in columns.items()} for each in receipts]
    store.insert(RECEIPTS, rows)


def holds(store: Store, *stages: Stage) -> bool:
    """Whether any receipt is at one of these stages. All loops share the one poll."""
    rows = store.poll([RECEIPTS], "SELECT DISTINCT stage FROM receipts FINAL")
    return any(row["stage"] in stages for row in rows)


def settled(
    store: Store,
    shard: Shard,
    *,
    settle_seconds: float,
    orphan_seconds: float,
    open_seconds: float,
    limit: int,
) -> list[SettledTrace]:
    """Traces that have gone quiet, in the order in which their records are stored.

    A busy trace is taken once a span has waited twice as long, as some of its runs may be quiet.
    """
    if not holds(store, "received", "incomplete"):
        return []
    rows = store.query(
        f"""
        SELECT trace_id,
            groupArray((id, toUnixTimestamp64Nano(arrived), toUInt32(minute), size, step,
                toString(stage), record_ids)) AS held,
            toUnixTimestamp64Nano(now64(9)) AS now_ns,
            toFloat64(now64(6)) - toFloat64(minIf(arrived, stage = 'received')) AS waited,
            toFloat64(now64(6)) - toFloat64(max(arrived)) AS quiet,
            quiet >= {{orphan:Float64}} OR min(arrived) < now() - {open_seconds:.0f} AS overdue
        FROM receipts FINAL
        WHERE stage IN ('received', 'incomplete') AND {shard.sql}
        GROUP BY trace_id
        HAVING overdue OR (countIf(stage = 'received') > 0
            AND (quiet >= {{settle:Float64}} OR waited >= 2 * {{settle:Float64}}))
        ORDER BY min(minute), trace_id
        LIMIT {{limit:UInt32}}
        SETTINGS {_IN_PIECES}
        """,
        settle=settle_seconds,
        orphan=max(orphan_seconds, settle_seconds),
        limit=limit,
    )
    return [
        SettledTrace(
            row["trace_id"],
            [
                Receipt(
                    trace_id=row["trace_id"],
                    id=id_,
                    arrived_ns=arrived_ns,
                    minute_s=minute_s,
                    size=size,
                    step=step,
                    stage=stage,
                    record_ids=record_ids,
                    service=None,
                    environment=None,
                )
                for id_, arrived_ns, minute_s, size, step, stage, record_ids in row["held"]
            ],
            bool(row["overdue"]),
            row["now_ns"] - int(settle_seconds * 1e9) if settle_seconds else MAX_TIME_NS,
        )
        for row in rows
    ]


def longest_wait(store: Store, shard: Shard) -> float | None:
    """Seconds since the oldest write that no worker has looked at."""
    if not holds(store, "received"):
        return None
    ((seconds,),) = store.tuples(
        f"""SELECT toFloat64(now64(6)) - toFloat64(minOrNull(arrived)) FROM receipts FINAL
        WHERE stage = 'received' AND {shard.sql}""",
    )
    return None if seconds is None else float(seconds)


def for_judge(
    store: Store, shard: Shard, *, limit: int, but: Collection[str]
) -> dict[str, list[Receipt]]:
    """Receipts, by run id, of the runs that wait for a sampled scorer."""
    if not holds(store, "judging"):
        return {}
    rows = store.query(
        f"""
        SELECT {_COLUMNS} FROM receipts FINAL
        WHERE stage = 'judging' AND due <= now64(9) AND {shard.sql}
            AND if(root_id = '', trace_id, concat(root_id, '-', trace_id))
                NOT IN {{but:Array(String)}}
        ORDER BY minute, trace_id LIMIT {{limit:UInt32}}
        """,
        but=list(but),
        limit=limit,
    )
    receipts = sorted((Receipt(**row) for row in rows), key=lambda receipt: receipt.run_id)
    return {key: list(held) for key, held in groupby(receipts, lambda receipt: receipt.run_id)}


def for_monitors(store: Store, services: Collection[str], limit: int) -> list[Receipt]:
    rows = store.query(
        f"""SELECT {_COLUMNS} FROM receipts FINAL
        WHERE stage = 'monitoring' AND ifNull(service, '') IN {{services:Array(String)}}
        LIMIT {limit:d}""",
        services=list(services),
    )
    return [Receipt(**row) for row in rows]


def backlog(store: Store) -> Backlog:
    soon = f"due <= now64(9) + {SOON_SECONDS}"
    (row,) = store.query(
        f"""
        SELECT uniqExactIf(cityHash64(trace_id), {soon}) AS pending,
            uniqExactIf(cityHash64(trace_id), NOT {soon}) AS deferred,
            toFloat64(now64(3)) - minOrNullIf(toFloat64(greatest(arrived, due)), {soon})
                AS oldest_seconds
        FROM receipts FINAL WHERE stage != 'done'
        """
    )
    return Backlog(**row)


def drop_finished(store: Store, *, older_than_seconds: int = 900) -> None:
    """Keeps the queue small. The age leaves time for any insert that is still under way."""
    finished = store.query(
        """
        SELECT _partition_id AS partition FROM receipts FINAL GROUP BY partition
        HAVING countIf(stage != 'done') = 0 AND max(arrived) < now64(9) - {age:UInt32}
        """,
        age=older_than_seconds,
    )
    for row in finished:
        store.alter(RECEIPTS, f"DROP PARTITION ID '{int(row['partition'])}'")
