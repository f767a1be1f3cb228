"""What routes take from the request."""

import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from goldspan_collector.collector import Collector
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


CollectorDep = Annotated[Collector, Depends(_collector)]
PeriodDep = Annotated[Period, Depends(_period)]
FiltersDep = Annotated[dict[str, str], Depends(_filters)]
TraceIdDep = Annotated[str, Depends(_trace_id)]
