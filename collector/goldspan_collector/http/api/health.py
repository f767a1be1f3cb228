"""Readiness and liveness probes, and the collector's side of `goldspan doctor`."""

import asyncio
from concurrent.futures import Future
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from goldspan_collector.collector import Collector
from goldspan_collector.http.dependencies import CollectorDep
from goldspan_collector.queries.doctor import diagnose
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import StoreError

router = APIRouter()

_WRITES_FAIL = "Writes to the store fail, as on a full disk. See the collector's log."


# Nothing here runs in the shared threads, which a store that hangs will have taken.
@router.get("/health")
async def health(
    request: Request, response: Response, probe: Literal["ready", "live"] = "ready"
) -> dict[str, Any]:
    """Ready while the store answers and takes writes. Live unless a loop has stalled.

    A shard without a worker is named, but is not a failure: receivers must go on storing traces.
    """
    collector: Collector = request.app.state.collector
    if probe == "live":
        if stalled := collector.liveness.stalled():
            response.status_code = 503
            return {"status": "stalled", "loops": stalled}
        return {"status": "ok"}
    seconds = collector.limits.probe_seconds
    try:
        await asyncio.wait_for(asyncio.shield(_ping(request, collector)), seconds)
    except TimeoutError:
        raise StoreError(f"no answer within {seconds:g} seconds") from None
    if collector.store.writes_fail:
        response.status_code = 503
        return {"status": "unavailable", "detail": _WRITES_FAIL}
    unworked = collector.leases.unworked_shards
    return {"status": "ok"} | ({"unworked_shards": unworked} if unworked else {})


@router.get("/api/doctor")
def get_doctor(request: Request, collector: CollectorDep) -> dict[str, Any]:
    """Describes this process, and checks its store and its judge."""
    return {
        "version": request.app.version,
        "role": collector.role,
        "settle_seconds": collector.config.runs.settle_seconds,
        "checks": diagnose(collector),
    }


def _ping(request: Request, collector: Collector) -> asyncio.Future[None]:
    """One at a time, however many probes wait for it."""
    state = request.app.state
    ping: Future[None] | None = getattr(state, "ping", None)
    if ping is None or ping.done():
        pool = Pool("ping", 1)
        state.ping = ping = pool.submit(collector.store.ping)
        pool.close()
    answer = asyncio.wrap_future(ping)
    answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # Even if late.
    return answer
