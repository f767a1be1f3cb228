"""The collector's side of `goldspan doctor`."""

from typing import Any

from fastapi import APIRouter, Request

from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.queries.doctor import check_up

router = APIRouter(prefix="/api")


@router.get("/doctor")
def get_doctor(request: Request, collector: CollectorDep) -> dict[str, Any]:
    """This process, and how it finds its store and its judge. It spends nothing."""
    return {
        "version": request.app.version,
        "role": collector.role,
        "settle_seconds": collector.config.runs.settle_seconds,
        "checks": check_up(collector),
    }
