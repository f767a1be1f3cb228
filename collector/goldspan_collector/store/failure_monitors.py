"""Reading failures for the monitors. Each query serves many services at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from goldspan_collector.store.client import Store
from goldspan_collector.store.monitors import ServiceStream
from goldspan_collector.times import Period
from goldspan_dashboards.failures import CONVERSATION, occurrences

_STREAM = "ifNull(service, '') AS _service, ifNull(environment, '') AS _environment"
_OF_SERVICES = "origin = 'production' AND ifNull(service, '') IN {services:Array(String)}"


class Sighting(NamedTuple):
    """One run in which a mode was seen."""

    time_ns: int
    run_id: str
    conversation: str
    user: str  # Where there is no user, the conversation stands in.
    version: str
    weight: float  # How many runs it stands for.
    scorers: list[str]  # Those that saw it. The empty name stands for the run itself.
    kind: str
    label: str


Sightings = dict[str, list[Sighting]]  # By mode, in order of time.


def sightings(
    store: Store, periods: Mapping[ServiceStream, Period]
) -> dict[ServiceStream, Sightings]:
    streams = sorted(periods)
    place = """indexOf(arrayZip({services:Array(String)}, {environments:Array(String)}),
        (ifNull(service, ''), ifNull(environment, '')))"""
    since = Period(min(period.since_ns for period in periods.values()))
    rows = store.tuples(
        f"""SELECT {place} AS _place, mode, toUnixTimestamp64Nano(time) AS _ns, run_id,
            any({CONVERSATION}) AS _conversation, ifNull(any(user_id), _conversation),
            any(ifNull(version, '')), min(1 / _chance), groupUniqArray(_scorer), any(_kind),
            argMin(_label, _id != mode)
        FROM {occurrences(f"{_OF_SERVICES} AND {since.sql}")}
        WHERE _place > 0 AND _ns >= arrayElement({{starts:Array(Int64)}}, _place)
        GROUP BY _place, mode, _ns, run_id ORDER BY _ns, run_id""",
        services=[stream.service for stream in streams],
        environments=[stream.environment for stream in streams],
        starts=[periods[stream].since_ns for stream in streams],
    )
    found: dict[ServiceStream, Sightings] = {stream: defaultdict(list) for stream in streams}
    for number, mode, *fields in rows:
        found[streams[number - 1]][mode].append(Sighting(*fields))
    return {stream: dict(modes) for stream, modes in found.items()}


def first_sightings(
    store: Store, services: Collection[str], modes: Collection[str]
) -> dict[tuple[ServiceStream, str], int]:
    """When each mode was first seen in each stream. '' is the first run that could show one."""
    rows = store.tuples(
        f"""SELECT {_STREAM}, mode, toUnixTimestamp64Nano(min(time))
        FROM {occurrences(_OF_SERVICES)} WHERE mode IN {{modes:Array(String)}} GROUP BY ALL
        UNION ALL
        SELECT {_STREAM}, '' AS mode, toUnixTimestamp64Nano(min(time))
        FROM runs WHERE {_OF_SERVICES} AND failures_known GROUP BY _service, _environment""",
        services=list(services),
        modes=list(modes),
    )
    return {(ServiceStream(*stream), mode): time_ns for *stream, mode, time_ns in rows}
