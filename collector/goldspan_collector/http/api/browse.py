"""The list of runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from goldspan_collector.http.dependencies import (
    AfterDep,
    CollectorDep,
    FiltersDep,
    PeriodDep,
    cursor,
)
from goldspan_collector.store import browse, selection
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import iso
from goldspan_stats.drift.traffic import Slice
from goldspan_traces import InputError
from goldspan_traces.run import PRODUCTION

router = APIRouter(prefix="/api")


@dataclass(frozen=True)
class _Narrower:
    failed: Annotated[str, Query(description="A scorer that the run failed.")] = ""
    errors: Annotated[bool, Query(description="The run, or one of its tools, failed.")] = False
    text: Annotated[str, Query(max_length=200, description="Words that must all occur.")] = ""
    slice: Annotated[str, Query(description="As a culprit is named: tool=search, plan=pro.")] = ""
    session: str = ""
    user: str = ""
    case: str = ""
    origin: str = ""


def _search(
    period: PeriodDep, filters: FiltersDep, asked: Annotated[_Narrower, Depends()]
) -> Selection:
    key, _, value = asked.slice.partition("=")
    if asked.slice and not (key and value):
        raise InputError(f"write a slice as DIMENSION=VALUE, not {asked.slice[:60]!r}")
    columns = {"session_id": asked.session, "user_id": asked.user, "case_id": asked.case}
    return Selection(
        period=period,
        filters=filters | {column: value for column, value in columns.items() if value},
        origin=asked.origin or PRODUCTION,
        failed=asked.failed,
        errors=asked.errors,
        part=Slice(key, value) if key else None,
        text=asked.text,
    )


SearchDep = Annotated[Selection, Depends(_search)]


@router.get("/runs")
def list_runs(
    collector: CollectorDep,
    search: SearchDep,
    after: AfterDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, Any]:
    """The latest runs first. Pass `next` as `after`, until that is null."""
    rows = browse.page(collector.store, search, limit + 1, after)
    last = rows[limit - 1] if len(rows) > limit else None
    following = last and cursor((last["time_ns"], last["trace_id"]))
    return {
        "total": selection.count(collector.store, search)["runs"],
        "runs": [{"time": iso(row.pop("time_ns"))} | row for row in rows[:limit]],
        "next": following,
    }
