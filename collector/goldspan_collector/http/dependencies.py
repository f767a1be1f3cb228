"""FastAPI dependencies: the parameters that several routes read from a request."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Query, Request

from goldspan_collector.collector import Collector
from goldspan_collector.queries.short_ids import full_id
from goldspan_collector.store.filters import with_slices
from goldspan_collector.store.selection import Key, Selection
from goldspan_collector.times import Period
from goldspan_dashboards.dimensions import parse_slice
from goldspan_traces import InputError, run_ids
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
    user: str | None = None,
    slice: Annotated[
        list[str] | None,
        Query(max_length=100, description="DIMENSION=VALUE, such as tenant=acme or tool=search."),
    ] = None,
) -> dict[str, str]:
    given = {
        "service": service,
        "environment": environment,
        "version": version,
        "model": model,
        "intent": intent,
        "user": user,
    }
    filters = {name: value for name, value in given.items() if value}
    others = []
    for each in filter(None, dict.fromkeys(slice or ())):
        name, value = parse_slice(each)
        if name not in given:
            others.append(each)
        elif filters.setdefault(name, value) != value:
            raise InputError(f"The filter {name!r} takes one value, but was given several.")
    return with_slices(filters, others)


def _run_id(id: Annotated[str, Path(description="A run's id, or a trace id.")]) -> str:
    if not run_ids.is_run_id(id):
        raise HTTPException(404, run_ids.FORM)
    return id.lower()


def _short_run_id(
    request: Request,
    id: Annotated[str, Path(description="A run's id, a trace id, or their first 8 characters.")],
) -> str:
    return _run_id(full_id(_collector(request).store, id))


def _after(
    after: Annotated[str | None, Query(pattern=rf"^[0-8]?[0-9]{{1,18}}-{run_ids.PATTERN}$")] = None,
) -> Key | None:
    time_ns, _, run_id = (after or "").partition("-")
    return (int(time_ns), run_id) if after else None


AfterDep = Annotated[Key | None, Depends(_after)]
CollectorDep = Annotated[Collector, Depends(_collector)]
PeriodDep = Annotated[Period, Depends(_period)]
FiltersDep = Annotated[dict[str, str], Depends(_filters)]
RunIdDep = Annotated[str, Depends(_run_id)]
ShortRunIdDep = Annotated[str, Depends(_short_run_id)]  # For reading. A change takes a whole id.


@dataclass(frozen=True)
class _SearchParameters:
    failed: Annotated[str, Query(description="A scorer that the run failed.")] = ""
    failure: Annotated[str, Query(description="The id of a failure mode of the run.")] = ""
    feedback: Annotated[str, Query(description="NAME=VALUE: a category or a rating.")] = ""
    errors: Annotated[bool, Query(description="The run, or one of its tools, failed.")] = False
    raised: Annotated[bool, Query(description="The run itself ended in an error.")] = False
    text: Annotated[str, Query(max_length=200, description="Words that must all occur.")] = ""
    session: str = ""
    case: str = ""
    origin: str = ""
    trace_id: Annotated[str, Query(description="Only the runs of this trace.")] = ""


def _search(
    period: PeriodDep, filters: FiltersDep, asked: Annotated[_SearchParameters, Depends()]
) -> Selection:
    name, _, given = asked.feedback.partition("=")
    if asked.feedback and not (name and given):
        raise InputError(f"Write feedback as NAME=VALUE, not {asked.feedback[:60]!r}.")
    columns = {"session_id": asked.session, "case_id": asked.case}
    columns["trace_id"] = run_ids.trace_id_of(asked.trace_id).lower()
    return Selection(
        period=period,
        filters=filters | {column: value for column, value in columns.items() if value},
        origin=asked.origin or (None if asked.trace_id else PRODUCTION),
        failed=asked.failed,
        failure=asked.failure.strip().lower(),
        feedback=(name, given) if name else None,
        errors=asked.errors,
        raised=asked.raised,
        text=asked.text,
    )


SearchDep = Annotated[Selection, Depends(_search)]
