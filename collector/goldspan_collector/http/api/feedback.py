"""Feedback on runs, from users or other evaluators."""

from typing import Annotated, Any, Self

from fastapi import APIRouter, Body, HTTPException
from pydantic import model_validator

from goldspan_collector.collector import Collector
from goldspan_collector.feedback.events import GivenFeedback, as_request
from goldspan_collector.http.dependencies import CollectorDep, RunIdDep
from goldspan_collector.store import feedback, retention, run_locations
from goldspan_traces import run_ids

router = APIRouter(prefix="/api")

_UNKNOWN = "No span of this run has arrived, or the run has been erased."
_EXPIRED = "The run's content has expired ([retention] content_days), so it takes no feedback."


class AddressedFeedback(GivenFeedback):
    run_id: str | None = None
    response_id: str | None = None

    @model_validator(mode="after")
    def _names_a_run(self) -> Self:
        if not (self.run_id or self.response_id):
            raise ValueError("give run_id or response_id")
        return self


@router.post("/runs/{id}/feedback", status_code=201)
def post_feedback(
    collector: CollectorDep, run_id: RunIdDep, given: GivenFeedback
) -> dict[str, Any]:
    """Stores feedback. It becomes a score, in place of any of its name, once the trace settles."""
    if problem := _problems(collector, [run_id]).get(run_id):
        raise HTTPException(410 if problem == _EXPIRED else 404, problem)
    collector.ingest.receive(as_request([(run_id, given)]), "traces")
    return {"run_id": run_id, "name": collector.scoring.feedback.score_name(given.name)}


@router.post("/feedback")
def post_many(
    collector: CollectorDep, items: Annotated[list[AddressedFeedback], Body(max_length=1000)]
) -> dict[str, Any]:
    """Stores feedback on many runs. `refused` has the index of each item that was left out."""
    responses = [each.response_id for each in items if each.response_id and not each.run_id]
    answered = feedback.runs_of_responses(collector.store, responses)
    ids = [(each.run_id or answered.get(each.response_id or "", "")).lower() for each in items]
    problems = _problems(collector, list(filter(run_ids.is_run_id, ids)))
    problems |= {key: run_ids.FORM for key in ids if not run_ids.is_run_id(key)}
    problems[""] = "No stored run has a model call with this response id."
    stored = [(key, each) for key, each in zip(ids, items, strict=True) if key not in problems]
    if stored:
        collector.ingest.receive(as_request(list(stored)), "traces")
    refused = [{"index": at, "detail": problems[k]} for at, k in enumerate(ids) if k in problems]
    return {"stored": len(stored), "refused": refused}


def _problems(collector: Collector, ids: list[str]) -> dict[str, str]:
    """Why each of these runs takes no feedback. One that has not settled yet does take it."""
    store = collector.store
    # The queue is read first, so that a run which settles in between is still found.
    queued = feedback.queued_traces(store, list(map(run_ids.trace_id_of, ids)))
    found = run_locations.resolve(store, ids)
    since_ns = retention.content_since(store) * 10**9
    problems = {k: _UNKNOWN for k in ids if k not in found and run_ids.trace_id_of(k) not in queued}
    return problems | {key: _EXPIRED for key, run in found.items() if run.arrived_ns < since_ns}
