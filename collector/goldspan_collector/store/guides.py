"""The verdicts and labels that guides are learnt from, among runs whose content is still stored."""

from collections import Counter
from collections.abc import Collection, Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.schema.tables import ERASURES

_MAX_LABELS = 3000  # With a scorer's verdicts, their times fit in a server's 128 KiB parameter.
# A time in the first week of 1970 has no Monday, and ClickHouse 25.8 then skips every partition.
_READABLE = """origin = 'production'
    AND arrived >= toDateTime(greatest({content_since:UInt32}, 604800))"""
_AT_TIMES = "time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))"


def standing_labels(store: Store, names: Mapping[str, str]) -> dict[tuple[str, str], Row]:
    """The latest labels for these scorers, each with its chance of being queued, if it was.

    They are keyed by what `names` maps their scorer to, and by run id.
    """
    rows = store.query(
        f"""
        SELECT name, run_id, toUnixTimestamp64Nano(time) AS time_ns,
            argMax(passed, written) AS person_passed, max(probability) AS queue_chance
        FROM labels WHERE name IN {{names:Array(String)}}
        GROUP BY name, run_id, time HAVING person_passed IS NOT NULL
        ORDER BY time DESC LIMIT {_MAX_LABELS}
        """,
        names=list(names),
    )
    return {(names[row["name"]], row["run_id"]): row for row in rows}


def counts(
    store: Store,
    versions: Mapping[str, str],
    labels: Mapping[tuple[str, str], Row],
    content_since: int,
) -> Counter[tuple[str, str]]:
    """By scorer and service, about how many labels and verdicts of these versions there are."""
    found: Counter[tuple[str, str]] = Counter()
    if versions:
        # Without FINAL, a revised run may count twice. That only makes learning come sooner.
        rows = store.tuples(
            f"""
            SELECT name, scorer_version, ifNull(service, ''), count() FROM score_rows
            WHERE {_READABLE} AND name IN {{names:Array(String)}} AND status = 'ok'
            GROUP BY name, scorer_version, service
            """,
            names=list(versions),
            content_since=content_since,
        )
        found.update({(name, of): n for name, version, of, n in rows if versions[name] == version})
    if labels:
        rows = store.tuples(
            f"""SELECT name, run_id, ifNull(service, '') FROM scores
            WHERE {_AT_TIMES} AND {_READABLE}""",
            times=[label["time_ns"] for label in labels.values()],
            content_since=content_since,
        )
        found.update((name, of) for name, run_id, of in rows if (name, run_id) in labels)
    return found


def scores(
    store: Store,
    name: str,
    version: str | None,
    service: str,
    labelled_times: Collection[int],
    content_since: int,
    limit: int,
) -> list[Row]:
    """A service's latest scores that are verdicts of this version, or may have a label."""
    return store.query(
        f"""
        SELECT toUnixTimestamp64Nano(time) AS time_ns, run_id, trace_id, session_id, passed, value,
            guide_value, probability, toUInt32(arrived) AS arrived_at,
            toBool({"status = 'ok' AND scorer_version = {version:String}" if version else "false"})
                AS is_verdict
        FROM scores
        WHERE {_READABLE} AND name = {{name:String}} AND ifNull(service, '') = {{service:String}}
            AND {f"(is_verdict OR {_AT_TIMES})" if version else _AT_TIMES}
        ORDER BY time DESC, run_id LIMIT {limit:d}
        """,
        name=name,
        version=version or "",
        service=service,
        times=list(labelled_times),
        content_since=content_since,
    )


def summaries(store: Store, times: Collection[int]) -> dict[str, Row]:
    """By run id, the text, intent, tools and stored features of the runs at these times."""
    runs = store.query(
        f"""SELECT run_id, input, output, intent, tools.name AS tool_names,
            tools.error AS tool_errors
        FROM run_texts WHERE {_AT_TIMES}""",
        times=list(times),
    )
    sql = f"SELECT run_id, features FROM score_texts WHERE {_AT_TIMES} AND features IS NOT NULL"
    features = {row["run_id"]: row["features"] for row in store.query(sql, times=list(times))}
    return {row["run_id"]: row | {"features": features.get(row["run_id"])} for row in runs}


def erased_traces(store: Store) -> set[str]:
    """The traces of which some or all is being erased. Each is listed for an hour at least."""
    rows = store.poll([ERASURES], "SELECT DISTINCT trace_id FROM erasures")
    return {row["trace_id"] for row in rows}
