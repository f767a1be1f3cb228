"""The list of runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from goldspan_collector.api.shared import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.store import browse
from goldspan_collector.times import iso
from goldspan_scorers.drift.traffic import Slice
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
) -> browse.Search:
    key, _, value = asked.slice.partition("=")
    if asked.slice and not (key and value):
        raise InputError(f"write a slice as DIMENSION=VALUE, not {asked.slice[:60]!r}")
    columns = {"session_id": asked.session, "user_id": asked.user, "case_id": asked.case}
    return browse.Search(
        period=period,
        equal=filters | {column: value for column, value in columns.items() if value},
        origin=asked.origin or PRODUCTION,
        failed=asked.failed,
        errors=asked.errors,
        part=Slice(key, value) if key else None,
        text=asked.text,
    )


SearchDep = Annotated[browse.Search, Depends(_search)]
After = Annotated[str | None, Query(pattern=r"^[0-8]?[0-9]{1,18}-[0-9a-f]{32}$")]


@router.get("/runs")
def list_runs(
    collector: CollectorDep,
    search: SearchDep,
    after: After = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, Any]:
    """The latest runs first. Pass `next` as `after`, until that is null."""
    time_ns, _, trace_id = (after or "").partition("-")
    before = (int(time_ns), trace_id) if after else None
    rows = browse.page(collector.store, search, limit + 1, before)
    last = rows[limit - 1] if len(rows) > limit else None
    following = last and f"{last['time_ns']}-{last['trace_id']}"
    return {
        "total": browse.count(collector.store, search)["runs"],
        "runs": [{"time": iso(row.pop("time_ns"))} | row for row in rows[:limit]],
        "next": following,
    }
