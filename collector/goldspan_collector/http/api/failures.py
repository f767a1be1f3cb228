"""Failure modes: the list, one of them, and resolving, ignoring, renaming or merging one."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from goldspan_collector.http.dependencies import CollectorDep, SearchDep
from goldspan_collector.queries import failures
from goldspan_collector.queries.notices import without_failure_modes
from goldspan_collector.store.failures import State
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period

router = APIRouter(prefix="/api", tags=["failures"])


class ModeChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: failures.Decision | None = None
    title: str | None = Field(None, max_length=200, description="Empty for the automatic one.")
    merge_into: str | None = Field(None, max_length=40, description="Empty to undo a merge.")


@router.get("/failures")
def list_failures(
    collector: CollectorDep,
    chosen: SearchDep,
    response: Response,
    state: State | None = None,
    limit: Annotated[int, Query(ge=1, le=2000)] = 2000,
) -> list[dict[str, Any]]:
    """Failure modes, the most frequent first. The header Goldspan-Notice says what is left out."""
    for notice in without_failure_modes(collector.store, chosen):
        response.headers["Goldspan-Notice"] = notice.message
    return failures.list_modes(collector.store, chosen, state=state, limit=limit)


@router.get("/failures/{mode_id}")
def get_failure(
    collector: CollectorDep,
    chosen: SearchDep,
    mode_id: str,
    examples: Annotated[int, Query(ge=1, le=500)] = failures.EXAMPLES,
) -> dict[str, Any]:
    """One mode, with its trend, the slices in which it is concentrated and its wordings."""
    return failures.describe_mode(collector.store, chosen, mode_id, examples)


@router.post("/failures/{mode_id}")
def change_failure(collector: CollectorDep, mode_id: str, change: ModeChange) -> dict[str, Any]:
    """Changes the mode's state or title, or merges it into another."""
    mode_id = failures.change_mode(collector.store, mode_id, **change.model_dump())
    return failures.describe_mode(collector.store, Selection(period=Period()), mode_id)
