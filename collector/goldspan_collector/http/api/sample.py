"""Conversations drawn at random, for a backtest."""

import time
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query

from goldspan_collector.http.dependencies import CollectorDep, SearchDep
from goldspan_collector.store import retention, sample
from goldspan_collector.times import Period, iso
from goldspan_traces import InputError

router = APIRouter(prefix="/api")

_MOST_RUNS = 50_000
_MILLISECOND = 10**6


@router.get("/sample")
def get_sample(
    collector: CollectorDep,
    search: SearchDep,
    conversations: Annotated[int, Query(ge=1, le=_MOST_RUNS)] = 200,
    seed: Annotated[int, Query(ge=-(2**63), lt=2**63)] = 0,
) -> dict[str, Any]:
    """The ids of the matching runs of each conversation, among those that still have content.

    To draw the same conversations again, pass the same seed and the reply's `since` and `until`.
    """
    ends = search.period.since_ns, min(search.period.until_ns, time.time_ns())
    period = Period(*(end // _MILLISECOND * _MILLISECOND for end in ends))
    readable = replace(search, period=retention.with_content(collector.store, period))
    drawn = sample.draw(collector.store, readable, conversations, seed, _MOST_RUNS + 1)
    if sum(map(len, drawn)) > _MOST_RUNS:
        raise InputError(
            f"These conversations have more than {_MOST_RUNS:,} runs. Draw fewer, or name a "
            "shorter period."
        )
    return {"since": iso(period.since_ns), "until": iso(period.until_ns), "conversations": drawn}
