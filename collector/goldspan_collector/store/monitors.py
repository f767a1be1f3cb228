"""Reading a stream's runs and verdicts for the monitors, and keeping what they saw.

A read first finds its range of time in the table itself, where reading backwards stops early,
and only then goes through the deduplicating view, so its cost does not grow with history.
"""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.monitor_tables import READINGS, STREAMS
from goldspan_collector.store.selection import SLICES
from goldspan_collector.store.summary import TOOL_FAILED
from goldspan_collector.times import Period
from goldspan_dashboards.problems import MODEL_FAILED
from goldspan_stats.drift.traffic import Ints, Profiles, Slice, Traffic, intent_strata, numbered
from goldspan_stats.drift.watch import MonitorReading

_IN_STREAM = """origin = 'production' AND ifNull(service, '') = {service:String}
    AND ifNull(environment, '') = {environment:String}"""
_IN_ORDER = "ORDER BY time, arrived, run_id"
_OF_SCORER = """name = {name:String} AND scorer_version = {version:String} AND status = 'ok'
    AND passed IS NOT NULL AND probability > 0"""
_KEYS = """toUnixTimestamp64Nano(time), run_id, cityHash64(ifNull(session_id, run_id)),
    cityHash64(coalesce(user_id, session_id, run_id)), intent"""
_NAMED = ", ".join(
    f"arrayMap(name -> ['{dimension}', ifNull(name, '')], arraySort(arrayDistinct({values})))"
    for dimension, values in SLICES.items()
)
_SLICES = f"""toJSONString(arrayFilter(part -> part[2] != '', arrayConcat({_NAMED},
    arrayMap((key, text) -> [key, text], mapKeys(dimensions), mapValues(dimensions)))))"""
_FIGURES = {
    "errors": "error",
    "model_errors": MODEL_FAILED,
    "tool_errors": TOOL_FAILED,
    "llm_fallback": "llm_fallback",
    # A call failed, and the model that answered in the end was another than it had asked for.
    "failover": """if(llm_calls = 0, NULL, arrayExists(
        (asked, failed) -> failed AND ifNull(asked != arrayLast(
            (other, bad) -> NOT bad, calls.requested_model, calls.error), false),
        calls.requested_model, calls.error))""",
    "confidence": "confidence",
    "latency": "latency_ms",
    "tokens": "coalesce(input_tokens + output_tokens, input_tokens, output_tokens)",
    "cost": "cost_usd",
}


class Stream(NamedTuple):
    service: str
    environment: str


class ScorerVersion(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True)
class Window:
    period: Period
    full: bool  # It holds as many rows as were asked for, so there may be earlier ones.


def last_window(
    store: Store, stream: Stream, within: Period, size: int, scorer: ScorerVersion | None = None
) -> Window | None:
    """The time that the last `size` runs, or verdicts of a scorer, in a period take up."""
    table, where = ("score_rows", _OF_SCORER) if scorer else ("run_rows", "true")
    ((first, last, count),) = store.tuples(
        f"""
        SELECT toUnixTimestamp64Nano(min(time)), toUnixTimestamp64Nano(max(time)), count() FROM (
            SELECT time FROM {table} WHERE {within.sql} AND {_IN_STREAM} AND {where}
            ORDER BY time DESC LIMIT {size:d})
        """,
        **stream._asdict(),
        **(scorer._asdict() if scorer else {}),
    )
    return Window(Period(first, last + 1), count == size) if count else None


def runs(
    store: Store, stream: Stream, periods: Sequence[Period], complete_since_ns: int
) -> Traffic:
    figures = ", ".join(f"ifNull(toFloat64({sql}), nan)" for sql in _FIGURES.values())
    rows = store.tuples(
        f"""SELECT {_KEYS}, {_SLICES}, {figures} FROM runs
        WHERE {_during(periods)} AND {_IN_STREAM} {_IN_ORDER}""",
        **stream._asdict(),
    )
    return _traffic(rows, list(_FIGURES), complete_since_ns)


def scorers(store: Store, stream: Stream, period: Period) -> list[ScorerVersion]:
    """The scorers that saw runs of the period, each in the version that saw the latest."""
    rows = store.tuples(
        f"""SELECT name, argMax(scorer_version, (time, written)) FROM score_rows
        WHERE {period.sql} AND {_IN_STREAM} GROUP BY name ORDER BY name""",
        **stream._asdict(),
    )
    return [ScorerVersion(*row) for row in rows]


def verdicts(
    store: Store,
    stream: Stream,
    scorer: ScorerVersion,
    periods: Sequence[Period],
    complete_since_ns: int,
) -> Traffic:
    """A scorer's failures, under the value "failed", with the slices of their runs."""
    where = f"{_during(periods)} AND {_IN_STREAM}"
    rows = store.tuples(
        f"""SELECT {_KEYS}, slices, toFloat64(NOT passed), probability
        FROM (SELECT * FROM scores WHERE {where} AND {_OF_SCORER}) AS s
        LEFT ANY JOIN (
            SELECT run_id, {_SLICES} AS slices FROM runs WHERE {where}
                AND run_id IN (SELECT run_id FROM score_rows WHERE {where} AND {_OF_SCORER})
        ) AS r USING (run_id) {_IN_ORDER}""",
        **stream._asdict(),
        **scorer._asdict(),
    )
    return _traffic(rows, ["failed", "probability"], complete_since_ns)


def inputs(store: Store, traffic: Traffic, wanted: Sequence[int]) -> dict[str, str | None]:
    """The start of the input of the runs in these rows, by trace id."""
    times = traffic.time_ns
    stamps = np.maximum.accumulate(np.where(np.diff(times, prepend=0) > 1, times, 0))  # See _apart.
    rows = store.tuples(
        """SELECT run_id, substringUTF8(input, 1, 300) FROM run_texts
        WHERE time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))""",
        times=np.union1d(times[wanted], stamps[wanted]).tolist(),
    )
    return {row[0]: row[1] for row in rows}


def cost(store: Store, stream: Stream, period: Period) -> tuple[float, list[str]]:
    """Dollars spent, scaled up for traces dropped upstream, and the costliest runs."""
    ((total, costliest),) = store.tuples(
        f"""
        SELECT ifNull(sum(cost_usd / upstream_rate), 0),
            arrayMap(run -> run.2, groupArraySorted(5)((-assumeNotNull(cost_usd), run_id)))
        FROM runs WHERE {period.sql} AND {_IN_STREAM} AND cost_usd IS NOT NULL
        """,
        **stream._asdict(),
    )
    return total, costliest


def save_readings(
    store: Store,
    stream: Stream,
    time_ns: int,
    readings: Sequence[MonitorReading],
    firing: Collection[str],
) -> None:
    minute = min(time_ns // (60 * 10**9) * 60, 2**32 - 1)
    shared = stream._asdict() | {"time": minute, "written": time.time_ns()}
    rows = [
        shared
        | {"monitor": r.monitor, "baseline": r.baseline, "current": r.current}
        | {"firing": r.monitor in firing}
        for r in readings
        if r.baseline is not None and r.current is not None
    ]
    store.insert(READINGS, rows)


def mark_arrival(store: Store, stream: Stream, period: Period) -> None:
    """Notes when the newest of the runs in a period arrived."""
    store.execute(
        f"""INSERT INTO {STREAMS.name}
        SELECT {{service:String}}, {{environment:String}}, max(arrived) FROM run_rows
        WHERE {period.sql} AND {_IN_STREAM}""",
        **stream._asdict(),
    )


def arrivals(store: Store) -> dict[Stream, int]:
    sql = f"SELECT service, environment, toUnixTimestamp64Nano(arrived) FROM {STREAMS.name} FINAL"
    return {Stream(service, environment): at for service, environment, at in store.tuples(sql)}


def _during(periods: Sequence[Period]) -> str:
    return "(" + " OR ".join(f"({period.sql})" for period in periods) + ")"


def _apart(times_ns: Ints) -> Ints:
    """Runs with one time stamp go a nanosecond apart, so that a change can lie between them."""
    steps = np.arange(len(times_ns))
    return np.maximum.accumulate(times_ns - steps) + steps


def _traffic(
    rows: Sequence[Sequence[Any]], names: Sequence[str], complete_since_ns: int
) -> Traffic:
    columns = list(zip(*rows, strict=True)) or [()] * (6 + len(names))
    times, run_ids, conversations, users, intents, slices, *figures = columns
    values = {name: np.array(f, np.float64) for name, f in zip(names, figures, strict=True)}
    profile, profiles = numbered(slices)
    return Traffic(
        time_ns=_apart(np.array(times, np.int64)),
        run_id=np.array(run_ids, np.object_),
        conversation=numbered(conversations)[0],
        user=numbered(users)[0],
        intent=intent_strata(intents, values["errors" if "errors" in values else "failed"]),
        profile=profile,
        profiles=Profiles(
            [[Slice(*part) for part in json.loads(text or "[]")] for text in profiles]
        ),
        probability=values.pop("probability", None),
        values=values,
        complete_since_ns=complete_since_ns,
    )
