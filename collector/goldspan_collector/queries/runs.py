"""Runs as the API and the web page show them: one with its scores, or a page of many."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from goldspan_collector.collector import Collector
from goldspan_collector.queries.errors import NotFoundError
from goldspan_collector.queries.lookup import StoredRun, look_up
from goldspan_collector.store import Store, browse, records, run_locations, runs, selection
from goldspan_collector.store.client import Row
from goldspan_collector.store.scores import StoredScore
from goldspan_collector.store.selection import Key, Selection
from goldspan_collector.times import iso
from goldspan_scorers.grounding import evidence_of
from goldspan_traces import ModelCall, Run, ToolCall
from goldspan_traces.run_ids import trace_id_of

_RUN_FIELDS = """trace_id service environment version prompt_version agent origin session_id user_id
    dimensions model llm_calls input_tokens cache_read_tokens cache_write_tokens output_tokens
    cost_usd unpriced_calls latency_ms intent intent_predicted confidence llm_fallback cache_hit
    error error_type cancelled truncated truncated_parts truncated_by
    span_count case_id case_similarity caller_id"""
_SCORE_FIELDS = "name value passed status reason cause cost_usd"
_CALLEE_FIELDS = ("service", "version", "agent", "error", "latency_ms", "cost_usd")
_TOTALS = ("llm_calls", "unpriced_calls", "input_tokens", "output_tokens", "cost_usd")
_CHUNK = 500


def find_run(collector: Collector, run_id: str, max_spans: int | None = None) -> StoredRun:
    """Returns the run that a run id or trace id finds, or raises NotFoundError with the reason."""
    found = look_up(collector.store, collector.prices, [run_id], max_spans).get(run_id)
    if found:
        return found
    trace_id = trace_id_of(run_id)
    location = records.locations(collector.store, [trace_id]).get(trace_id)
    if location is None:
        cause = "its trace has not arrived and settled yet, or it has expired or been erased"
    elif location.fault:
        cause = f"the trace is stored, but could not be read: {location.fault}"
    else:
        cause = "the run waits for its root span, or the trace has no agent or model activity"
    raise NotFoundError(f"There is no such run: {cause}")


def list_runs(
    store: Store, search: Selection, after: Key | None, limit: int = 50
) -> dict[str, Any]:
    """Returns a page of the latest runs, their total, and the cursor of the next page."""
    rows = browse.page(store, search, limit + 1, after)
    last = rows[limit - 1] if len(rows) > limit else None
    following = last and cursor((last["time_ns"], last["id"]))
    return {
        "total": selection.count(store, search)["runs"],
        "runs": [{"time": iso(row.pop("time_ns"))} | row for row in rows[:limit]],
        "next": following,
    }


def cursor(key: Key) -> str:
    """Returns what a client passes as `after` to get the runs before this one."""
    return "{}-{}".format(*key)


def labelled_verdicts(collector: Collector, scorer: str, limit: int) -> Iterator[Row]:
    """Yields a scorer's latest verdicts as labelled rows, to train or calibrate on."""
    verdicts = runs.latest_verdicts(collector.store, scorer, limit)
    for at in range(0, len(verdicts), _CHUNK):
        chunk = {verdict["run_id"]: verdict for verdict in verdicts[at : at + _CHUNK]}
        for key, found in look_up(collector.store, collector.prices, chunk).items():
            if found.run and found.run.output:
                yield {
                    "id": key,
                    "source_id": chunk[key]["session_id"] or key,
                    "input": found.run.input,
                    "context": "\n\n".join(evidence_of(found.run)),
                    "output": found.run.output,
                    "hallucinated": not chunk[key]["passed"],
                    "probability": chunk[key]["probability"],
                }


def callees(store: Store, row: Row) -> dict[str, Any]:
    """The runs of other services that this one called, and its total with all that they called."""
    called: dict[str, list[Row]] = {}
    for each in runs.find_runs(store, run_locations.called_in(store, row["trace_id"])).values():
        called.setdefault(each["caller_id"], []).append(each)
    direct = sorted(called.get(row["run_id"], ()), key=lambda each: each["time"])
    included = [row]
    for each in included:  # It grows as it is read.
        included += called.pop(each["run_id"], ())
    known = {name: [each[name] for each in included if each[name] is not None] for name in _TOTALS}
    return {
        "callees": [
            {"id": each["run_id"], **{name: each[name] for name in _CALLEE_FIELDS}}
            for each in direct
        ],
        "total": {"runs": len(included)}
        | {name: sum(v) if v else None for name, v in known.items()},
    }


def describe(found: StoredRun) -> dict[str, Any]:
    row, run = found.row, found.run
    return {
        "id": row["run_id"],
        **{field: row[field] for field in _RUN_FIELDS.split()},
        "time": iso(row["time"]),
        "content_expired": run is None,
        "input": run.input if run else row["input"],
        "output": run.output if run else row["output"],
        "tool_calls": [
            {"name": t.name, "arguments": t.arguments, "result": t.result, "error": t.error}
            for t in (run.tool_calls if run else ())
        ],
        "error_message": run.error_message if run else None,
        "failed_calls": _failed_calls(run) if run else [],
        "documents": [asdict(document) for document in (run.documents if run else ())],
        "scores": [_score(score) for score in found.scores if score.status != "waiting"],
        "waiting": [score.name for score in found.scores if score.status == "waiting"],
        "sampling": {
            score.name: {
                "drawn": score.draw.drawn,
                "probability": score.draw.probability,
                "prediction": score.draw.prediction,
                "reason": score.draw.sampling_reason or score.reason,
            }
            for score in found.scores
            if score.draw.sampling_reason or not score.draw.drawn
        },
    }


def _failed_calls(run: Run) -> list[dict[str, Any]]:
    calls: list[tuple[str, str | None, ModelCall | ToolCall]] = [
        *(("llm", call.model, call) for call in run.model_calls),
        *(("tool", call.name, call) for call in run.tool_calls),
    ]
    return [
        {"kind": kind, "name": name, "error_type": call.error_type, "message": call.error_message}
        for kind, name, call in calls
        if call.error
    ]


def _score(score: StoredScore) -> dict[str, Any]:
    return {
        **{field: getattr(score, field) for field in _SCORE_FIELDS.split()},
        "probability": score.draw.probability,
        "version": score.scorer_version,
        "details": json.loads(score.details or "{}"),
    }
