"""Whether the collector can do its work."""

from fastapi import APIRouter

from goldspan_collector.api.shared import CollectorDep

router = APIRouter()


@router.get("/health")
def health(collector: CollectorDep) -> dict[str, str]:
    collector.store.ping()
    return {"status": "ok"}
