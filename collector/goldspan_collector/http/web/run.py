"""One run, and each of its steps."""

from dataclasses import asdict
from typing import Any

from fastapi import Request, Response

from goldspan_collector.collector import Collector
from goldspan_collector.http.dependencies import CollectorDep, ShortRunIdDep
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import any_scripted
from goldspan_collector.http.web.waterfall import waterfall
from goldspan_collector.pipeline.advice import for_truncation
from goldspan_collector.queries import labels
from goldspan_collector.queries.runs import callees, describe
from goldspan_collector.queries.steps import open_run
from goldspan_collector.store import run_locations
from goldspan_scorers.cases.case import EXPECTATIONS

router = page_router()

_LISTED_STEPS = 100


@router.get("/runs/{id}")
def run_page(
    request: Request,
    collector: CollectorDep,
    run_id: ShortRunIdDep,
    step: str = "",
    whole: bool = False,
) -> Response:
    opened = open_run(collector, run_id, step, whole)
    found = opened.found
    facts = describe(found) | callees(collector.store, found.row)
    facts["scores"].sort(key=lambda score: (score["status"] != "ok", bool(score["passed"])))
    given = labels.labels_of(collector.store, run_id) or []
    trace_id = facts["trace_id"]
    return render(
        request,
        "run",
        facts=facts,
        run=found.run,
        opened=opened,
        failures=opened.tree.failures(),
        truncation_advice=for_truncation(facts["truncated_by"]),
        runs_in_trace=run_locations.overviews(collector.store, [trace_id])[trace_id].runs,
        exchange=exchange(found),
        steps=waterfall(opened.tree.steps, _LISTED_STEPS, opened.step),
        case=_case(collector, facts["case_id"]),
        labels=given,
        comments={label["scorer"]: label["comment"] for label in given},
        label_scorer=_scorer_to_label(facts["scores"], given),
        scripted=any_scripted([found]),
    )


@router.get("/runs/{id}/steps/{step}")
def step_fragment(
    request: Request, collector: CollectorDep, run_id: ShortRunIdDep, step: str
) -> Response:
    """What the page's script puts under a step when it is opened."""
    return render(request, "step", opened=open_run(collector, run_id, step))


def _scorer_to_label(scores: list[dict[str, Any]], given: list[dict[str, Any]]) -> str | None:
    """That of the latest label, else one that failed the run, else one that gave a verdict."""
    if given:
        return str(max(given, key=lambda label: label["time"])["scorer"])
    preferred = (labels.JUDGE, "grounding")
    ranked = sorted(
        scores,
        key=lambda score: (
            score["status"] != "ok",
            bool(score["passed"]),
            [score["name"] != name for name in preferred],
        ),
    )
    return ranked[0]["name"] if ranked else None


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
