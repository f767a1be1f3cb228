"""Reading failure modes, and storing what people decide about them."""

import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.schema.failure_tables import FAILURE_NAMES, FAILURE_STATES
from goldspan_collector.store.selection import Selection, shared_where
from goldspan_collector.store.summary import rollup_for
from goldspan_collector.times import Period
from goldspan_dashboards.failures import CONVERSATION, DESCRIPTION, failure_query, occurrences
from goldspan_dashboards.rollups import NO_ROLLUP

State = Literal["open", "resolved", "ignored", "regressed"]

_AMONG = "mode IN {modes:Array(String)}"
_NAMED = ("service", "environment", "version", "prompt_version", "model", "intent", "agent")
# A row for each slice that a run is in, as a dimension, a tab and a value.
EACH_SLICE = f"""arrayJoin(arrayConcat(
    [{", ".join(f"concat('{name}', char(9), ifNull(toString({name}), ''))" for name in _NAMED)}],
    arrayMap((k, v) -> concat(k, char(9), v), mapKeys(dimensions), mapValues(dimensions))))"""
RELEASE = "concat(ifNull(toString(service), ''), char(9), ifNull(toString(version), ''))"


@dataclass(frozen=True, kw_only=True)
class ModeState:
    id: str
    state: State = "open"
    name: str = ""
    merged_into: str = ""
    resolved_ns: int = 0
    old_versions: Collection[str] = ()


def counts(
    store: Store, chosen: Selection, *, by: str = "0", modes: Collection[str] | None = None
) -> list[Row]:
    """The rows of `failure_query`, the most frequent first."""
    where, parameters = shared_where(chosen)
    plain = by == "0" and chosen == Selection(period=chosen.period, filters=chosen.filters)
    rollup = rollup_for(chosen.period, chosen.filters) if plain else NO_ROLLUP
    query = failure_query(where, by=by, modes="true" if modes is None else _AMONG, rollup=rollup)
    return store.query(
        f"""SELECT * EXCEPT (first_seen, last_seen), toUnixTimestamp64Nano(first_seen) AS first_ns,
            toUnixTimestamp64Nano(last_seen) AS last_ns
        FROM ({query}) ORDER BY weight DESC, runs DESC, id""",
        **parameters,
        modes=list(modes or ()),
    )


def first_seen(store: Store, chosen: Selection, modes: Collection[str]) -> dict[str, Row]:
    """When and in which version each mode first appeared, however long before the period."""
    where, parameters = shared_where(replace(chosen, period=Period(0, chosen.period.until_ns)))
    rows = store.query(
        f"""SELECT mode, toUnixTimestamp64Nano(min(time)) AS first_ns,
            argMin(tuple(version), time).1 AS first_version
        FROM {occurrences(where)} WHERE {_AMONG} GROUP BY mode""",
        **parameters,
        modes=list(modes),
    )
    return {row.pop("mode"): row for row in rows}


def labels(store: Store, chosen: Selection, modes: Collection[str]) -> list[Row]:
    """The columns of `counts` that a title is made of."""
    where, parameters = shared_where(chosen)
    rows = store.tuples(
        f"""SELECT mode, untuple({DESCRIPTION}) FROM {occurrences(where)}
        WHERE {_AMONG} GROUP BY mode""",
        **parameters,
        modes=list(modes),
    )
    given = {mode: state.name for mode, state in states(store).items()}
    return [
        {"id": mode, "kind": kind, "tool": tool or None, "label": label}
        | {"given_name": given.get(mode, "")}
        for mode, kind, tool, label in rows
    ]


def texts(
    store: Store, chosen: Selection, modes: Collection[str], limit: int = 1, latest: int = 0
) -> list[Row]:
    """Each mode's commonest texts. Its own come before those of modes that were merged into it.

    With `latest`, only the texts of about that many of each mode's runs are read.
    """
    where, parameters = shared_where(chosen)
    if latest:
        where += f""" AND time IN (SELECT time FROM {occurrences(where)} WHERE {_AMONG}
            ORDER BY _id != mode, time DESC LIMIT {latest:d} BY mode)"""
    return store.query(
        f"""SELECT mode, _text AS text, uniqExact(run_id) AS runs, max(_id = mode) AS is_own
        FROM {occurrences(where, texts=True)} WHERE {_AMONG} AND _text != ''
        GROUP BY mode, _text ORDER BY is_own DESC, runs DESC, min(time), text
        LIMIT {limit:d} BY mode""",
        **parameters,
        modes=list(modes),
    )


def latest_runs(store: Store, chosen: Selection, modes: Collection[str], limit: int) -> list[Row]:
    """Each mode's latest runs, with other conversations before more turns of the same one."""
    where, parameters = shared_where(chosen)
    # Only these conversations can have one of those runs, and only their texts are read.
    where += f""" AND time IN (
        SELECT arrayJoin(times) FROM (
            SELECT mode, groupArray(time) AS times FROM {occurrences(where)} WHERE {_AMONG}
            GROUP BY mode, conversation_hash ORDER BY max(time) DESC LIMIT {limit:d} BY mode))"""
    return store.query(
        f"""SELECT * FROM (
            SELECT mode, run_id, toUnixTimestamp64Nano(time) AS time_ns, version, intent, user_id,
                {CONVERSATION} AS conversation, _text AS text, _id AS fingerprint,
                _scorer AS scorer, _recovered AS recovered,
                toUnixTimestamp(arrived) AS arrived_seconds,
                dense_rank() OVER (PARTITION BY mode, conversation ORDER BY time DESC, run_id)
                    AS turn
            FROM {occurrences(where, texts=True)} WHERE {_AMONG})
        ORDER BY turn, time_ns DESC, run_id, scorer LIMIT {limit:d} BY mode""",
        **parameters,
        modes=list(modes),
    )


def known_modes(store: Store, arrived_since: int, texts: int) -> list[Row]:
    """The first texts of each mode that was seen since a time, in Unix seconds."""
    found = occurrences(f"arrived >= toDateTime({arrived_since:d})", texts=True)
    return store.query(
        f"""SELECT _id AS id, _text AS text, any(_kind) AS kind, any(_label) AS label FROM {found}
        GROUP BY _id, _text ORDER BY _text = '', min(written), min(time)
        LIMIT {texts:d} BY _id"""
    )


def states(store: Store) -> dict[str, ModeState]:
    rows = store.query("SELECT * EXCEPT written FROM failure_states")
    return {row["id"]: ModeState(**row) for row in rows}


def save_states(store: Store, changed: Iterable[ModeState]) -> None:
    store.insert(FAILURE_STATES, [asdict(each) | {"written": time.time_ns()} for each in changed])


def versions_so_far(store: Store, mode: str) -> list[str]:
    """For each service, the newest version that has had the mode, and all that came before it."""
    rows = store.query(
        f"""SELECT {RELEASE} AS release, any(service) AS owner, min(time) AS first,
            release IN (SELECT {RELEASE} FROM {occurrences("origin = 'production'")}
                WHERE mode = {{mode:String}}) AS affected
        FROM runs WHERE origin = 'production' AND ifNull(version, '') != ''
        GROUP BY release ORDER BY first, release""",
        mode=mode,
    )
    newest = {row["owner"]: at for at, row in enumerate(rows) if row["affected"]}
    return [row["release"] for at, row in enumerate(rows) if at <= newest.get(row["owner"], -1)]


def judge_names(store: Store) -> dict[str, str | None]:
    """None for a mode whose name has expired, or which the judge could not name."""
    return dict(map(tuple, store.tuples("SELECT id, name FROM failure_name_rows FINAL")))


def save_judge_name(
    store: Store, mode: str, name: str | None, sources: list[str], oldest_source: int
) -> None:
    row = {"id": mode, "name": name, "sources": sources, "oldest_source": oldest_source}
    store.insert(FAILURE_NAMES, [row | {"written": time.time_ns()}])


def time_span(store: Store, chosen: Selection) -> tuple[int, int]:
    """The times of the first and the last run."""
    where, parameters = shared_where(chosen)
    ends = "toUnixTimestamp64Nano(min(time)), toUnixTimestamp64Nano(max(time))"
    first, last = store.tuples(f"SELECT {ends} FROM runs WHERE {where}", **parameters)[0]
    return first, last


def traffic(store: Store, chosen: Selection, by: str) -> dict[object, int]:
    where, parameters = shared_where(chosen)
    sql = f"SELECT {by} AS _part, count() FROM runs WHERE {where} AND failures_known GROUP BY _part"
    return dict(map(tuple, store.tuples(sql, **parameters)))


def last_ungrouped(store: Store) -> int:
    """When the last run arrived that was stored before failures were grouped, in nanoseconds."""
    sql = "SELECT toUnixTimestamp64Nano(max(arrived)) FROM runs WHERE NOT failures_known"
    return int(store.tuples(sql)[0][0])


def ungrouped(store: Store, chosen: Selection) -> Row:
    """How many `runs` were stored before failures were grouped, and the time of the last."""
    where, parameters = shared_where(chosen)
    return store.query(
        f"""SELECT count() AS runs, toUnixTimestamp64Nano(max(time)) AS last_ns
        FROM runs WHERE {where} AND NOT failures_known""",
        **parameters,
    )[0]


def recovered_conversations(store: Store, chosen: Selection, mode: str, tool: str) -> int:
    """How many of a mode's conversations saw the tool work after its last failure of this kind."""
    where, parameters = shared_where(chosen)
    later = Period(chosen.period.since_ns)
    sql = f"""
        SELECT countIf(in_its_run OR worked > failed) FROM (
            SELECT service AS owner, {CONVERSATION} AS conversation, max(time) AS failed,
                argMax(ifNull(_recovered, false), time) AS in_its_run
            FROM {occurrences(where)} WHERE mode = {{mode:String}} GROUP BY ALL) AS failing
        LEFT JOIN (
            SELECT service AS _owner, assumeNotNull(session_id) AS _session, max(time) AS worked
            FROM runs WHERE {later.sql} AND session_id IN (
                    SELECT session_id FROM {occurrences(where)} WHERE mode = {{mode:String}})
                AND arrayExists((name, bad) -> name = {{tool:String}} AND NOT bad,
                    tools.name, tools.error)
            GROUP BY ALL) AS working
        ON ifNull(owner, '') = ifNull(_owner, '') AND conversation = _session"""
    return int(store.tuples(sql, **parameters, mode=mode, tool=tool)[0][0])
