"""Single runs with their scores."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from goldspan_collector.http.dependencies import CollectorDep, TraceIdDep
from goldspan_collector.queries.lookup import StoredRun, look_up
from goldspan_collector.store import records, runs
from goldspan_collector.store.client import Row
from goldspan_collector.times import iso
from goldspan_scorers.grounding import evidence_of

router = APIRouter(prefix="/api")

_RUN_FIELDS = """trace_id service environment version prompt_version agent origin session_id user_id
    dimensions model llm_calls input_tokens cache_read_tokens cache_write_tokens output_tokens
    cost_usd unpriced_calls latency_ms intent intent_predicted confidence llm_fallback cache_hit
    error error_type cancelled truncated span_count case_id case_similarity"""
_SCORE_FIELDS = "name value passed status reason cause cost_usd probability"
_CHUNK = 500


@router.get("/runs/{trace_id}")
def get_run(collector: CollectorDep, trace_id: TraceIdDep) -> dict[str, Any]:
    """A run, once it is assembled."""
    found = look_up(collector.store, collector.prices, [trace_id]).get(trace_id)
    if found:
        return describe(found)
    place = records.places(collector.store, [trace_id]).get(trace_id)
    if place is None:
        raise HTTPException(404, "no such trace has settled yet")
    if place.fault:
        raise HTTPException(404, f"the trace is stored, but could not be read: {place.fault}")
    raise HTTPException(404, "the trace waits for its top span, or has no agent or model activity")


@router.get("/verdicts")
def get_verdicts(
    collector: CollectorDep,
    scorer: str = "hallucination",
    limit: Annotated[int, Query(ge=1, le=20_000)] = 5000,
) -> Response:
    """A scorer's latest verdicts as labelled rows, in JSON Lines, to train or calibrate on."""
    verdicts = runs.latest_verdicts(collector.store, scorer, limit)
    lines = []
    for at in range(0, len(verdicts), _CHUNK):
        chunk = {verdict["trace_id"]: verdict for verdict in verdicts[at : at + _CHUNK]}
        for key, found in look_up(collector.store, collector.prices, chunk).items():
            if found.run and found.run.output:
                row = {
                    "id": key,
                    "source_id": chunk[key]["session_id"] or key,
                    "input": found.run.input,
                    "context": "\n\n".join(evidence_of(found.run)),
                    "output": found.run.output,
                    "hallucinated": not chunk[key]["passed"],
                    "probability": chunk[key]["probability"],
                }
                lines.append(json.dumps(row) + "\n")
    return Response("".join(lines), media_type="application/jsonl")


def describe(found: StoredRun) -> dict[str, Any]:
    row, run = found.row, found.run
    return {
        **{field: row[field] for field in _RUN_FIELDS.split()},
        "time": iso(row["time"]),
        "content_expired": run is None,
        "input": run.input if run else row["input"],
        "output": run.output if run else row["output"],
        "tool_calls": [
            {"name": t.name, "arguments": t.arguments, "result": t.result, "error": t.error}
            for t in (run.tool_calls if run else ())
        ],
        "documents": [asdict(document) for document in (run.documents if run else ())],
        "scores": [_score(score) for score in found.scores if score["status"] != "waiting"],
        "waiting": [score["name"] for score in found.scores if score["status"] == "waiting"],
        "sampling": {
            score["name"]: {
                "drawn": score["drawn"],
                "probability": score["probability"],
                "prediction": score["prediction"],
                "reason": score["sampling_reason"] or score["reason"],
            }
            for score in found.scores
            if score["sampling_reason"] or not score["drawn"]
        },
    }


def _score(row: Row) -> dict[str, Any]:
    return {
        **{field: row[field] for field in _SCORE_FIELDS.split()},
        "version": row["scorer_version"],
        "details": json.loads(row["details"] or "{}"),
    }
