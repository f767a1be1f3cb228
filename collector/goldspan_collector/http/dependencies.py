"""What routes take from the request."""

import re
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from goldspan_collector.collector import Collector
from goldspan_collector.store.selection import Key
from goldspan_collector.times import Period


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


def cursor(key: Key) -> str:
    """What to pass as `after` for the runs before this one."""
    return "{}-{}".format(*key)


AfterDep = Annotated[Key | None, Depends(_after)]
CollectorDep = Annotated[Collector, Depends(_collector)]
PeriodDep = Annotated[Period, Depends(_period)]
FiltersDep = Annotated[dict[str, str], Depends(_filters)]
TraceIdDep = Annotated[str, Depends(_trace_id)]
