"""The list of runs, one run, and one conversation."""

from dataclasses import asdict
from typing import Any

from fastapi import HTTPException, Request, Response

from goldspan_collector.collector import Collector
from goldspan_collector.http.dependencies import (
    AfterDep,
    CollectorDep,
    FiltersDep,
    RunIdDep,
    SearchDep,
)
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import any_scripted, choices, is_scripted
from goldspan_collector.http.web.waterfall import waterfall
from goldspan_collector.pipeline.advice import for_truncation
from goldspan_collector.queries import labels
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.queries.runs import callees, describe, find_run, list_runs
from goldspan_collector.store import browse, queue, retention, run_locations
from goldspan_collector.store.client import Row
from goldspan_scorers.cases.case import EXPECTATIONS
from goldspan_traces.run import Step

router = page_router()

_TURNS = 50


@router.get("/runs")
def run_list(
    request: Request,
    collector: CollectorDep,
    search: SearchDep,
    filters: FiltersDep,
    after: AfterDep,
) -> Response:
    store, period = collector.store, search.period
    listed = list_runs(collector.store, search, after)
    first_time = not listed["runs"] and browse.newest(store) is None
    return render(
        request,
        "runs",
        **listed,
        choices=choices(store, period, filters),
        scorers=sorted({*browse.scorers(store, period), search.failed} - {""}),
        scripted=is_scripted(store, period, filters),
        errors=search.errors,
        content_since=retention.content_since(store),
        first_time=first_time,
        pending=queue.backlog(store).pending if first_time else 0,
    )


@router.get("/runs/{id}")
def run_page(request: Request, collector: CollectorDep, run_id: RunIdDep) -> Response:
    found = find_run(collector, run_id)
    facts = describe(found) | callees(collector.store, found.row)
    facts["scores"].sort(key=lambda score: (score["status"] != "ok", bool(score["passed"])))
    return render(
        request,
        "run",
        facts=facts,
        run=found.run,
        truncation_advice=for_truncation(facts["truncated_by"]),
        runs_in_trace=run_locations.counts(collector.store, [facts["trace_id"]])[facts["trace_id"]],
        exchange=exchange(found),
        steps=waterfall(_steps(found.row)),
        case=_case(collector, facts["case_id"]),
        labels=labels.labels_of(collector.store, run_id) or [],
        scripted=any_scripted([found]),
    )


@router.get("/conversation")
def conversation(
    request: Request, collector: CollectorDep, search: SearchDep, session: str, after: AfterDep
) -> Response:
    """The session's id is a parameter, since it may hold slashes and dots."""
    listed = list_runs(collector.store, search, after, _TURNS) if session else {"runs": []}
    ids = [row["id"] for row in reversed(listed["runs"])]
    found = look_up(collector.store, collector.prices, ids)
    if not found:
        raise HTTPException(404, f"no run belongs to the conversation {session[:60]!r}")
    return render(
        request,
        "conversation",
        turns=[(describe(found[key]), exchange(found[key])) for key in ids if key in found],
        total=listed["total"],
        next=listed["next"],
        scripted=any_scripted(found.values()),
    )


def _steps(row: Row) -> list[Step]:
    """From the run's row, which outlasts its spans."""
    names = ("span_id", "parent_id", "kind", "name", "error", "offset_ms", "latency_ms")
    steps = []
    for values in zip(*(row[f"steps.{name}"] for name in names), strict=True):
        fields = dict(zip(names, values, strict=True))
        start_ns = round(fields.pop("offset_ms") * 1e6)
        end_ns = start_ns + round(fields.pop("latency_ms") * 1e6)
        steps.append(Step(**fields, start_ns=start_ns, end_ns=end_ns))
    return steps


def _case(collector: Collector, case_id: str | None) -> dict[str, Any] | None:
    """The matched case's input and expectations, if this collector has it loaded."""
    case = collector.golden.cases.get(case_id) if collector.golden and case_id else None
    if case is None:
        return None
    fields = asdict(case)
    fields["assertions"] = tuple(f"{each.type} {each.value or ''}" for each in case.assertions)
    if case.expected_tools is not None:
        fields["expected_tools"] = tuple(tool.name for tool in case.expected_tools) or "none"
    return {
        name.replace("_", " "): ", ".join(value) if isinstance(value, tuple) else value
        for name in ("input", *EXPECTATIONS)
        if (value := fields[name])
    }
