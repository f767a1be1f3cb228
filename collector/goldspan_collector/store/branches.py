"""The shape of each long-lived trace, so that a new span needs only its own branch to be read.

A branch is a subtree below a span that groups runs, or below one that has not arrived. Each
grouping span is a branch by itself.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest
from typing import NamedTuple

from goldspan_collector.store.client import Store, in_chunks
from goldspan_collector.store.records import IDS_IN_A_QUERY
from goldspan_collector.store.schema.trace_tables import BRANCHES


class BranchRecord(NamedTuple):
    trace_id: str
    id: str
    parent_id: str  # For a log or feedback, the span that it is about. Empty if there is none.
    branch: str  # The id of a span in it.
    groups_runs: bool
    minute: int
    size: int


Links = Mapping[str, Mapping[str, str]]  # By trace, the parent of each record.


def write(store: Store, entries: Iterable[tuple[BranchRecord, int]]) -> None:
    """Each entry comes with the version of its trace."""
    store.insert(BRANCHES, [entry._asdict() | {"written": written} for entry, written in entries])


def total_bytes(store: Store, trace_id: str) -> int:
    sql = "SELECT sum(size) FROM branches FINAL WHERE trace_id = {trace_id:String}"
    return int(store.tuples(sql, trace_id=trace_id)[0][0])


def connected(
    store: Store, new: Links, *, but_below: Collection[str] = ()
) -> dict[str, dict[str, BranchRecord]]:
    """The branches that new records are in or above, and the grouping spans above those."""
    found: dict[str, dict[str, BranchRecord]] = defaultdict(dict)
    wanted = {key for links in new.values() for link in links.items() for key in link if key}
    below = {key for links in new.values() for key in links}.difference(but_below)
    asked, opened = set(wanted), set(below)
    while wanted or below:
        entries = _branches(store, list(new), wanted, below)
        for entry in entries:
            found[entry.trace_id][entry.id] = entry
        asked.update(entry.id for entry in entries)
        wanted = {entry.parent_id for entry in entries if entry.parent_id} - asked
        below = {e.id for e in entries if e.groups_runs and e.parent_id in opened} - opened
        asked |= wanted
        opened |= below
    return found


def _branches(
    store: Store, trace_ids: list[str], ids: Collection[str], parents: Collection[str]
) -> list[BranchRecord]:
    sql = f"""
        SELECT {", ".join(BranchRecord._fields)} FROM branches FINAL
        WHERE trace_id IN {{traces:Array(String)}} AND (trace_id, branch) IN (
            SELECT trace_id, branch FROM branches FINAL WHERE trace_id IN {{traces:Array(String)}}
                AND (id IN {{ids:Array(String)}} OR parent_id IN {{parents:Array(String)}}))
    """
    chunks = zip_longest(*(in_chunks(each, IDS_IN_A_QUERY) for each in (ids, parents)))
    return [
        BranchRecord._make(row)
        for some, others in chunks
        for row in store.tuples(sql, traces=trace_ids, ids=some or [], parents=others or [])
    ]
