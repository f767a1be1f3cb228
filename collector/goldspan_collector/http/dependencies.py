"""FastAPI dependencies: the parameters that several routes read from a request."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from goldspan_collector.collector import Collector
from goldspan_collector.store.selection import Key, Selection
from goldspan_collector.times import Period
from goldspan_stats.drift.traffic import Slice
from goldspan_traces import InputError
from goldspan_traces.run import PRODUCTION


def _collector(request: Request) -> Collector:
    collector: Collector = request.app.state.collector
    return collector


def _period(since: str | None = None, until: str | None = None) -> Period:
    return Period.parse(since, until)


def _filters(
    service: str | None = None,
    environment: str | None = None,
    version: str | None = None,
    model: str | None = None,
    intent: str | None = None,
) -> dict[str, str]:
    given = {
        "service": service,
        "environment": environment,
        "version": version,
        "model": model,
        "intent": intent,
    }
    return {column: value for column, value in given.items() if value}


def _trace_id(trace_id: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{32}", trace_id):
        raise HTTPException(404, "a trace id is 32 hexadecimal digits")
    return trace_id.lower()


def _after(
    after: Annotated[str | None, Query(pattern=r"^[0-8]?[0-9]{1,18}-[0-9a-f]{32}$")] = None,
) -> Key | None:
    time_ns, _, trace_id = (after or "").partition("-")
    return (int(time_ns), trace_id) if after else None


AfterDep = Annotated[Key | None, Depends(_after)]
CollectorDep = Annotated[Collector, Depends(_collector)]
PeriodDep = Annotated[Period, Depends(_period)]
FiltersDep = Annotated[dict[str, str], Depends(_filters)]
TraceIdDep = Annotated[str, Depends(_trace_id)]


@dataclass(frozen=True)
class _SearchParameters:
    failed: Annotated[str, Query(description="A scorer that the run failed.")] = ""
    errors: Annotated[bool, Query(description="The run, or one of its tools, failed.")] = False
    text: Annotated[str, Query(max_length=200, description="Words that must all occur.")] = ""
    slice: Annotated[str, Query(description="As a culprit is named: tool=search, plan=pro.")] = ""
    session: str = ""
    user: str = ""
    case: str = ""
    origin: str = ""


def _search(
    period: PeriodDep, filters: FiltersDep, asked: Annotated[_SearchParameters, Depends()]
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
