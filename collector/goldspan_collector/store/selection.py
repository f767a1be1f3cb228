"""Choosing stored runs, a page at a time: to list them, export them or score them again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from goldspan_collector.store import search
from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import filter_conditions
from goldspan_collector.times import Period
from goldspan_dashboards.failures import occurrences
from goldspan_traces.run import PRODUCTION

Key = tuple[int, str]  # A run's time and id.

FAILED = "status = 'ok' AND NOT passed"


@dataclass(frozen=True, kw_only=True)
class Selection:
    period: Period
    filters: Mapping[str, str] = field(default_factory=dict)  # As in `store.filters`.
    origin: str | None = PRODUCTION  # None for any.
    failed: str | None = None  # Only runs that failed this scorer.
    failure: str | None = None  # Only runs in which this failure mode was seen.
    feedback: tuple[str, str] | None = None  # Only runs with this latest category or rating.
    lacking: tuple[str, str] | None = None  # Only runs with no outcome of this scorer and version.
    errors: bool = False  # The run or one of its tools failed.
    raised: bool = False  # The run itself ended in an error.
    text: str = ""  # Each word is in the input or the output, or is one of the run's ids.
    among: Mapping[str, Collection[str]] = field(default_factory=dict)  # Values, by column name.
    one_in: int = 1  # Only a fixed random sample.


def rows(
    store: Store, selection: Selection, columns: str, limit: int, before: Key | None
) -> list[Row]:
    """The latest runs first, each with its `time_ns` beside the columns asked for."""
    where, parameters = _where(selection)
    if before:
        where += f""" AND {Period(0, before[0] + 1).sql}
            AND (toUnixTimestamp64Nano(time), run_id) < ({before[0]:d}, {{before:String}})"""
        parameters["before"] = before[1]
    return store.query(
        f"""SELECT toUnixTimestamp64Nano(time) AS time_ns, {columns} FROM run_texts
        WHERE {where} ORDER BY time DESC, run_id DESC LIMIT {limit:d}""",
        **parameters,
    )


def keys(store: Store, selection: Selection, limit: int, before: Key | None = None) -> list[Key]:
    found = rows(store, selection, "run_id", limit, before)
    return [(row["time_ns"], row["run_id"]) for row in found]


def count(store: Store, selection: Selection) -> Row:
    where, parameters = _where(selection)
    sql = f"SELECT count() AS runs, uniq(user_id) AS users FROM run_texts WHERE {where}"
    return store.query(sql, **parameters)[0]


def shared_where(selection: Selection) -> tuple[str, Row]:
    """The selection as a condition that holds for rows of `runs` and of `scores` alike."""
    where, parameters = _where(selection)
    plain = Selection(period=selection.period, filters=selection.filters, origin=selection.origin)
    if selection != plain:
        where = f"{_where(plain)[0]} AND run_id IN (SELECT run_id FROM run_texts WHERE {where})"
    return where, parameters


def _where(selection: Selection) -> tuple[str, Row]:
    parameters: Row = dict(selection.filters)
    if selection.origin:
        parameters["origin"] = selection.origin
    conditions = filter_conditions(selection.period, parameters)
    scored = f"SELECT run_id FROM scores WHERE {selection.period.sql}"
    if selection.failed:
        conditions.append(f"run_id IN ({scored} AND name = {{failed:String}} AND {FAILED})")
        parameters["failed"] = selection.failed
    if selection.failure:
        seen = f"SELECT run_id FROM {occurrences(selection.period.sql)}"
        conditions.append(f"run_id IN ({seen} WHERE mode = {{failure:String}})")
        parameters["failure"] = selection.failure
    if selection.feedback:
        conditions.append(
            f"""run_id IN (
                SELECT run_id FROM feedback
                WHERE {selection.period.sql} AND name = {{feedback_name:String}} GROUP BY run_id
                HAVING argMax(ifNull(lowerUTF8(label) = lowerUTF8({{given:String}}), false)
                    OR ifNull(value = toFloat64OrNull({{given:String}}), false), given_ns))"""
        )
        parameters["feedback_name"], parameters["given"] = selection.feedback
    if selection.lacking:
        # A run that had no chance, say for want of an API key, or an error, has no outcome yet.
        conditions.append(
            f"""run_id NOT IN ({scored} AND name = {{scorer:String}}
                AND scorer_version = {{scorer_version:String}}
                AND probability > 0 AND status != 'error')"""
        )
        parameters["scorer"], parameters["scorer_version"] = selection.lacking
    if selection.errors:
        conditions.append("(error OR has(tools.error, true))")
    if selection.raised:
        conditions.append("error")
    for column, values in selection.among.items():
        conditions.append(f"has({{among_{column}:Array(String)}}, {column})")
        parameters[f"among_{column}"] = list(values)
    if selection.one_in > 1:
        conditions.append(f"cityHash64(run_id) % {selection.one_in:d} = 0")
    has_words, words = search.conditions(selection.text)
    return " AND ".join(conditions + has_words), parameters | words
