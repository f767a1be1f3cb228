"""Reading runs and verdicts for the monitors. Each query serves many services at once.

A read first finds its ranges of time in a few narrow columns, and only then goes through the
deduplicating views, so its cost does not grow with history.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from goldspan_collector.store import queue
from goldspan_collector.store.client import Row, Store, in_chunks
from goldspan_collector.times import Period
from goldspan_dashboards.dimensions import SLICES
from goldspan_dashboards.problems import MODEL_FAILED, TOOL_FAILED
from goldspan_dashboards.rates import IS_FEEDBACK
from goldspan_stats.drift.metrics import UNRECOVERED_SUFFIX
from goldspan_stats.drift.traffic import (
    Floats,
    Ints,
    Profiles,
    Slice,
    Traffic,
    intent_strata,
    numbered,
    repeated_answers,
)
from goldspan_stats.missing import UNRELATED_CAUSES


def _never_worked(names: str, errors: str) -> str:
    """Whether every call of some tool or model failed."""
    worked = f"arrayFilter((name, failed) -> NOT failed, {names}, {errors})"
    return f"if({errors} = [], NULL, NOT hasAll({worked}, {names}))"


# The columns of `Traffic.values` that come from the view `runs`, by the name of their monitor.
FIGURES = {
    "errors": "error",
    "model_errors": MODEL_FAILED,
    f"model_errors{UNRECOVERED_SUFFIX}": _never_worked("calls.requested_model", "calls.error"),
    "tool_errors": TOOL_FAILED,
    f"tool_errors{UNRECOVERED_SUFFIX}": _never_worked("tools.name", "tools.error"),
    "llm_fallback": "llm_fallback",
    # A call failed, and the model that answered in the end was another than it had asked for.
    "failover": """if(llm_calls = 0, NULL, arrayExists(
        (asked, failed) -> failed AND ifNull(asked != arrayLast(
            (other, bad) -> NOT bad, calls.requested_model, calls.error), false),
        calls.requested_model, calls.error))""",
    "empty_results": "empty_result",
    "cancelled": "cancelled",
    "confidence": "confidence",
    "latency": "latency_ms",
    "tokens": "coalesce(input_tokens + output_tokens, input_tokens, output_tokens)",
    "cost": "cost_usd",
}
# A row of `scores` whose scorer was shown the run. With these causes, it never was.
_NOT_SHOWN = (*UNRELATED_CAUSES, "not_sampled", "not_last_turn", "filtered", "withdrawn")
SHOWN = f"probability > 0 AND status != 'waiting' AND ifNull(cause, '') NOT IN {_NOT_SHOWN}"

_NAMED = ", ".join(
    f"arrayMap(name -> ['{dimension}', ifNull(name, '')], arraySort(arrayDistinct({values})))"
    for dimension, values in SLICES.items()
)
_SLICES = f"""toJSONString(arrayFilter(part -> part[2] != '', arrayConcat({_NAMED},
    arrayMap((key, text) -> [key, text], mapKeys(dimensions), mapValues(dimensions)))))"""
_RUN_COLUMNS = f"""toUnixTimestamp64Nano(time), run_id, cityHash64(run_id),
    cityHash64(ifNull(session_id, run_id)), cityHash64(coalesce(user_id, session_id, run_id)),
    intent, {_SLICES}, input_hash, output_hash,
    {", ".join(f"ifNull(toFloat64({sql}), nan)" for sql in FIGURES.values())}"""
_SERVICE, _ENVIRONMENT = "ifNull(service, '')", "ifNull(environment, '')"
_NANOSECONDS = "toUnixTimestamp64Nano(time)"


class ServiceStream(NamedTuple):
    """What is monitored: a service in an environment. One that has no name is ''."""

    service: str
    environment: str


Periods = Mapping[ServiceStream, Sequence[Period]]


@dataclass(frozen=True)
class Window:
    """The time that the last rows of a period take up."""

    period: Period
    rows: int
    arrived_ns: int  # When the last of the period's rows arrived.


@dataclass(frozen=True)
class ScorerColumns:
    """A scorer's latest version, with a value for each run. NaN where the run was not shown."""

    version: str
    failed: Floats  # Also NaN where it gave no verdict.
    no_verdict: Floats
    probability: Floats
    sampled: bool


@dataclass(frozen=True)
class ScoredTraffic:
    runs: Traffic
    scorers: Mapping[str, ScorerColumns]


def unchecked(store: Store) -> tuple[dict[ServiceStream, int], bool]:
    """How many receipts of each stream wait for the monitors, and whether more are coming."""
    if not queue.holds(store, "monitoring"):
        return {}, False
    rows = store.tuples(
        f"""SELECT stage = 'received' AS coming, {_SERVICE}, {_ENVIRONMENT}, count()
        FROM receipts FINAL WHERE stage IN ('received', 'monitoring') GROUP BY ALL"""
    )
    counts = {ServiceStream(*stream): count for coming, *stream, count in rows if not coming}
    return counts, len(counts) < len(rows)


def last_windows(
    store: Store, within: Periods, size: int, scorer: str | None = None
) -> dict[ServiceStream, list[Window]]:
    """For each period that has any, the window of its last `size` runs or verdicts of a scorer."""
    if not within:
        return {}
    stream, where, parameters = _in_streams(within)
    of_scorer = f"name = {{scorer:String}} AND {SHOWN}" if scorer else "true"
    rows = store.tuples(
        f"""
        WITH groupArraySorted({size:d})(-{_NANOSECONDS}) AS times
        SELECT stream, -times[-1], -times[1], length(times), toUnixTimestamp64Nano(max(arrived))
        FROM (
            SELECT time, arrived, {stream} AS stream, arrayJoin({_ranges(within)}[stream]) AS range
            FROM {"score_rows" if scorer else "run_rows"}
            WHERE {where} AND NOT deleted AND {of_scorer})
        WHERE {_NANOSECONDS} >= range.1 AND {_NANOSECONDS} < range.2
        GROUP BY stream, range
        """,
        **parameters,
        scorer=scorer or "",
    )
    streams, found = list(within), dict[ServiceStream, list[Window]]()
    for number, first_ns, last_ns, count, arrived_ns in rows:
        window = Window(Period(first_ns, last_ns + 1), count, arrived_ns)
        found.setdefault(streams[number - 1], []).append(window)
    return found


def read(
    store: Store, periods: Periods, scorer: str | None = None
) -> dict[ServiceStream, ScoredTraffic]:
    """The runs of these periods with their scores, or only those that one scorer was shown."""
    if not periods:
        return {}
    stream, where, parameters = _in_streams(periods)
    where += f""" AND arrayExists(
        range -> {_NANOSECONDS} >= range.1 AND {_NANOSECONDS} < range.2,
        {_ranges(periods)}[{stream}])"""
    of_scorer = f"name = {{scorer:String}} AND {SHOWN}" if scorer else "true"
    shown = f"run_id IN (SELECT run_id FROM score_rows WHERE {where} AND {of_scorer})"
    parameters["scorer"] = scorer or ""
    runs = store.columns(
        f"""SELECT {stream} AS stream, {_RUN_COLUMNS} FROM runs
        WHERE {where} AND {shown if scorer else "true"} ORDER BY stream, time, arrived, run_id""",
        **parameters,
    )
    if not runs:
        return {}
    scores = store.tuples(
        f"""
        WITH {SHOWN} AS shown
        SELECT {stream} AS stream, name, scorer_version,
            toBool(min(probability) < 1 OR {IS_FEEDBACK}),
            groupArrayIf(cityHash64(run_id), shown),
            groupArrayIf(toInt8(if(status = 'ok', ifNull(NOT passed, -1), -1)), shown),
            groupArrayIf(probability, shown)
        FROM scores WHERE {where} AND {of_scorer}
        GROUP BY stream, name, scorer_version
        ORDER BY stream, name, max((time, written)) DESC LIMIT 1 BY stream, name
        """,
        **parameters,
    )
    streams = list(periods)
    scored = {number: list(rows) for number, rows in groupby(scores, lambda row: row[0])}
    numbers, firsts = (each.tolist() for each in np.unique(runs[0], return_index=True))
    return {
        streams[number - 1]: _scored_traffic(
            [column[first:end] for column in runs[1:]], scored.get(number, [])
        )
        for number, first, end in zip(numbers, firsts, [*firsts[1:], None], strict=True)
    }


def inputs(store: Store, wanted: Iterable[tuple[Traffic, Ints]]) -> dict[str, str | None]:
    """The start of the input of the runs in these rows of each traffic, by run id."""
    times: set[int] = set()
    for traffic, rows in wanted:
        own = traffic.time_ns
        stamps = np.maximum.accumulate(np.where(np.diff(own, prepend=0) > 1, own, 0))  # See _apart.
        times.update(own[rows].tolist(), stamps[rows].tolist())
    sql = """SELECT run_id, substringUTF8(input, 1, 300) FROM run_texts
        WHERE time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))"""
    chunks = in_chunks(sorted(times), 6000)  # In order, so that no two read the same granules.
    return {row[0]: row[1] for chunk in chunks for row in store.tuples(sql, times=chunk)}


def costs(
    store: Store, periods: Mapping[ServiceStream, Period]
) -> dict[ServiceStream, tuple[float, list[str]]]:
    """Dollars spent, scaled up for traces dropped upstream, and the costliest runs."""
    listed = {stream: [period] for stream, period in periods.items()}
    stream, where, parameters = _in_streams(listed)
    rows = store.tuples(
        f"""
        WITH {_ranges(listed)}[stream][1] AS range
        SELECT {stream} AS stream, sum(assumeNotNull(cost_usd) / upstream_rate),
            arrayMap(run -> run.2, groupArraySorted(5)((-assumeNotNull(cost_usd), run_id)))
        FROM runs WHERE {where} AND cost_usd IS NOT NULL
            AND {_NANOSECONDS} >= range.1 AND {_NANOSECONDS} < range.2
        GROUP BY stream
        """,
        **parameters,
    )
    streams = list(periods)
    return {streams[number - 1]: (total, costliest) for number, total, costliest in rows}


def _in_streams(periods: Periods) -> tuple[str, str, Row]:
    """SQL for a row's stream, counted from 1; a condition for the index; and their parameters."""
    key = f"concat(toString(length({_SERVICE})), ':', {_SERVICE}, {_ENVIRONMENT})"
    stream = f"transform({key}, {{keys:Array(String)}}, range(1, {len(periods) + 1}), toUInt32(0))"
    merged = _merged(period for each in periods.values() for period in each)
    during = " OR ".join(f"({period.sql})" for period in merged)
    where = f"origin = 'production' AND ({during}) AND {_SERVICE} IN {{services:Array(String)}}"
    keys = [f"{len(service.encode())}:{service}{environment}" for service, environment in periods]
    return stream, where, {"keys": keys, "services": sorted({each.service for each in periods})}


def _ranges(periods: Periods) -> str:
    """An array with an array of (since, until) for each stream."""
    ranges = [[(each.since_ns, each.until_ns) for each in own] for own in periods.values()]
    return f"CAST('{ranges}', 'Array(Array(Tuple(Int64, Int64)))')"


def _merged(periods: Iterable[Period]) -> list[Period]:
    merged: list[Period] = []
    for period in sorted(periods, key=lambda each: each.since_ns):
        if merged and period.since_ns <= merged[-1].until_ns:
            merged[-1] = Period(merged[-1].since_ns, max(merged[-1].until_ns, period.until_ns))
        else:
            merged.append(period)
    return merged


def _apart(times_ns: Ints) -> Ints:
    """Runs with one time stamp go a nanosecond apart, so that a change can lie between them."""
    steps = np.arange(len(times_ns))
    return np.maximum.accumulate(times_ns - steps) + steps


def _scored_traffic(columns: list[Sequence[Any]], scores: list[Sequence[Any]]) -> ScoredTraffic:
    times, run_ids, hashes, conversations, users, intents, slices, asked, said, *figures = columns
    values = {name: np.array(f, np.float64) for name, f in zip(FIGURES, figures, strict=True)}
    values["repeated_answers"] = repeated_answers(np.array(asked), np.array(said))
    profile, profiles = numbered(slices)
    traffic = Traffic(
        time_ns=_apart(np.array(times, np.int64)),
        run_id=np.array(run_ids, np.object_),
        conversation=np.unique(conversations, return_inverse=True)[1],
        user=np.unique(users, return_inverse=True)[1],
        intent=intent_strata(intents, values["errors"]),
        profile=profile,
        profiles=Profiles([[Slice(*part) for part in json.loads(text)] for text in profiles]),
        values=values,
    )
    keys = np.array(hashes, np.uint64)
    order = np.argsort(keys)
    scorers = {}
    for _, name, version, sampled, *arrays in scores:
        own = np.array(arrays[0], np.uint64)
        rows = order[np.searchsorted(keys, own, sorter=order).clip(max=len(keys) - 1)]
        stored = keys[rows] == own  # A score may have been written since the runs were read.
        outcome, probability = np.full((2, len(keys)), np.nan)
        outcome[rows[stored]] = np.array(arrays[1], np.int8)[stored]
        probability[rows[stored]] = np.array(arrays[2], np.float64)[stored]
        failed = np.where(outcome < 0, np.nan, outcome)
        no_verdict = np.where(np.isnan(outcome), np.nan, outcome < 0)
        scorers[name] = ScorerColumns(version, failed, no_verdict, probability, sampled)
    return ScoredTraffic(traffic, scorers)
