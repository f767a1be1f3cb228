"""Offline evaluations: storing their results, and reading them back."""

import json
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Query, Response
from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, ValidationError

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.monitor.scheduled_evaluations import ENVIRONMENT
from goldspan_collector.privacy.redaction import redact_evaluation, redactor_of
from goldspan_collector.store import evaluations, queue
from goldspan_collector.store.schema.tables import EVALUATIONS
from goldspan_collector.times import parse_time
from goldspan_files.config import explain
from goldspan_files.results_format import FORMAT_VERSION
from goldspan_stats.intervals import wilson
from goldspan_traces import InputError

router = APIRouter(prefix="/api/evaluations", tags=["evaluations"])

_Text = Annotated[str, Field(max_length=2000)]


class _SentResult(BaseModel):
    id: _Text
    fingerprint: _Text
    status: _Text
    passed: bool


class _SentGate(BaseModel):
    passed: bool


class _SentMetric(BaseModel):
    estimate: FiniteFloat | None


class _SentEvaluation(BaseModel):
    """What the collector needs of the output of `goldspan eval --json`."""

    format: Literal["goldspan.evaluation"]
    format_version: int = Field(le=FORMAT_VERSION)
    id: _Text
    time: AwareDatetime
    agent: _Text
    service: _Text
    version: _Text | None
    cases_version: _Text
    gate: _SentGate
    metrics: dict[str, _SentMetric]
    results: list[_SentResult]


@router.post("")
def add_evaluation(
    collector: CollectorDep, body: Annotated[dict[str, Any], Body()], canary: bool = False
) -> dict[str, str]:
    """Stores an evaluation; sent twice, it counts once. Rounds of a canary can raise an alert."""
    try:
        sent = _SentEvaluation.model_validate(body)
    except ValidationError as error:
        raise InputError(
            f"The body is not an evaluation that this collector can read: {explain(error)}."
        ) from None
    # A case that a scorer failed on says nothing about the agent.
    scored = [result for result in sent.results if result.status not in ("unscored", "not_run")]
    passed = sum(result.passed for result in scored)
    low, high = wilson(passed, len(scored)) if scored else (None, None)
    redactor = redactor_of(collector.store, collector.config.redaction)
    try:
        document = json.dumps(redact_evaluation(redactor, body))
    except RecursionError:
        raise InputError("The evaluation is nested too deeply.") from None
    service = redactor.text(sent.service)
    cost = sent.metrics.get("evaluation_usd")
    row = {
        **sent.model_dump(include={"id", "version", "cases_version"}),
        "agent": redactor.text(sent.agent),  # An address may hold a password.
        "service": service,
        "time": parse_time(sent.time.isoformat()),
        "canary": canary,
        "cases": len(scored),
        "unscored": len(sent.results) - len(scored),
        "passed": passed,
        "low": low,
        "high": high,
        "gate_passed": sent.gate.passed,
        "cost_usd": cost and cost.estimate,
        "results.id": [result.id for result in scored],
        "results.fingerprint": [result.fingerprint for result in scored],
        "results.passed": [result.passed for result in scored],
        "document": document,
    }
    collector.store.insert(EVALUATIONS, [row])
    if canary:
        queue.add_for_monitors(collector.store, sent.id, service, ENVIRONMENT)
    return {"id": sent.id}


@router.get("")
def list_evaluations(
    collector: CollectorDep,
    service: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 200,
) -> list[dict[str, Any]]:
    """The latest first."""
    return evaluations.listed(collector.store, service, limit)


@router.get("/{evaluation_id}")
def get_evaluation(collector: CollectorDep, evaluation_id: str) -> Response:
    """The document as it was sent, but redacted; fit for `--baseline`."""
    found = evaluations.find(collector.store, evaluation_id)
    if found is None:
        raise HTTPException(404, "There is no such evaluation.")
    if found["document"] is None:
        raise HTTPException(410, "The evaluation's content has expired or was erased.")
    return Response(found["document"], media_type="application/json")
