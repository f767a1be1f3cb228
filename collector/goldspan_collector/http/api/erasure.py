"""Erasing a trace, a run, a conversation or a user. Ids go in the body, which no proxy logs."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import ValidationError

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.privacy import erasure
from goldspan_collector.privacy.erasure import Subjects
from goldspan_collector.privacy.redaction import redactor_of
from goldspan_collector.store.erasure import by_stage, detached_parts
from goldspan_files.config import explain
from goldspan_traces import InputError

router = APIRouter(prefix="/api/erasure", tags=["erasure"])


@router.post("")
def erase(
    collector: CollectorDep, body: Annotated[dict[str, Any], Body()], confirm: bool = False
) -> dict[str, Any]:
    """Counts what `traces`, `runs`, `conversations` and `users` name; with `confirm`, erases it.

    Other people's runs in the same trace stay, unless the trace itself is named.
    `service` limits conversations and users to one service. The work goes on in the background.
    """
    try:
        subjects = Subjects.model_validate(body)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    store = collector.store
    found = erasure.find(store, redactor_of(store, collector.config.redaction), subjects)
    if confirm:
        erasure.request(store, found)
    counts = {"traces": len(found.trace_ids), "runs": dict(found.runs), "confirmed": confirm}
    in_part = sum(not each.is_whole for each in found.extents)
    return counts | {"traces_in_part": in_part}


@router.get("")
def progress(collector: CollectorDep) -> dict[str, Any]:
    """How many traces are still in tables, how many only in old files, and what is out of reach."""
    stages = by_stage(collector.store)
    return {
        "in_tables": stages.get("rows", 0),
        "in_old_files": stages.get("files", 0),
        "detached_parts": detached_parts(collector.store),
    }
