"""The stored runs that may have recorded the same model call as a new run, by time and tokens."""

from collections.abc import Sequence
from typing import NamedTuple

from goldspan_collector.store.client import Store, in_chunks
from goldspan_traces.assembly.model_calls import CLOCK_SLACK_NS, OUTPUT_SLACK

_LONGEST_RUN_NS = 600 * 10**9  # How long before a call the run around it is looked for.
_IN_A_QUERY = 250  # Each row is compared with all of them.
_UNKNOWN = -1


class Interval(NamedTuple):
    """When a service made a model call."""

    service: str
    start_ns: int
    end_ns: int
    output_tokens: int | None


def single_calls_within(store: Store, calls: Sequence[Interval]) -> set[str]:
    """The runs that are only a model call, and began during one of these."""
    during = f"began BETWEEN start - {CLOCK_SLACK_NS} AND end"
    return _select(store, calls, "agent IS NULL AND length(calls.error) = 1", during, 0)


def runs_around(store: Store, calls: Sequence[Interval]) -> set[str]:
    """The runs that lasted through one of these calls."""
    around = f"began <= start + {CLOCK_SLACK_NS} AND end <= ended + {CLOCK_SLACK_NS}"
    return _select(store, calls, "true", around, _LONGEST_RUN_NS)


def _select(
    store: Store, calls: Sequence[Interval], where: str, timing: str, earlier_ns: int
) -> set[str]:
    # Without FINAL, which is slower: the caller reads each run anyway.
    sql = f"""
        WITH toUnixTimestamp64Nano(time) AS began,
            began + toInt64(ifNull(latency_ms, 0) * 1e6) AS ended
        SELECT run_id FROM run_rows
        WHERE time >= fromUnixTimestamp64Nano({{since:Int64}})
            AND time <= fromUnixTimestamp64Nano({{until:Int64}})
            AND ended >= {{first:Int64}} AND NOT deleted AND {where}
            AND arrayExists(
                (name, start, end, tokens) -> name = ifNull(service, '') AND {timing}
                    AND arrayExists(
                        own -> tokens = {_UNKNOWN}
                            OR abs(toInt64(ifNull(own, 0)) - tokens) <= {OUTPUT_SLACK}
                            OR own IS NULL,
                        calls.output_tokens),
                {{services:Array(String)}}, {{starts:Array(Int64)}}, {{ends:Array(Int64)}},
                {{tokens:Array(Int64)}})
    """
    found: set[str] = set()
    plausible = (each for each in calls if 0 < each.start_ns <= each.end_ns < 2**62)
    for chunk in in_chunks(sorted(plausible, key=lambda each: each.start_ns), _IN_A_QUERY):
        first = chunk[0].start_ns - CLOCK_SLACK_NS
        rows = store.tuples(
            sql,
            first=first,
            since=max(first - earlier_ns, 0),
            until=max(each.end_ns for each in chunk),
            services=[each.service for each in chunk],
            starts=[each.start_ns for each in chunk],
            ends=[each.end_ns for each in chunk],
            tokens=[_UNKNOWN if c.output_tokens is None else c.output_tokens for c in chunk],
        )
        found.update(run_id for (run_id,) in rows)
    return found
