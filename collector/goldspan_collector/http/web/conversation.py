"""A conversation: its turns in order, whichever service answered them."""

from fastapi import HTTPException, Request, Response

from goldspan_collector.http.dependencies import AfterDep, CollectorDep
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import any_scripted
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.queries.runs import cursor, describe
from goldspan_collector.store import browse
from goldspan_traces.run import PRODUCTION

router = page_router()

_TURNS = 50


@router.get("/conversation")
def conversation(
    request: Request,
    collector: CollectorDep,
    session: str,
    after: AfterDep,
    origin: str = PRODUCTION,
    run: str = "",
) -> Response:
    """The session's id is a parameter, since it may hold slashes and dots.

    It shows the latest turns, those before the cursor `after`, or the page that holds `run`.
    """
    turns = browse.turns(collector.store, session, origin)
    keys = [(turn["time_ns"], turn["run_id"]) for turn in turns]
    end = sum(key < after for key in keys) if after else len(keys)
    if at := next((at for at, key in enumerate(keys, start=1) if key[1] == run), None):
        end = len(keys) - (len(keys) - at) // _TURNS * _TURNS
    start = max(end - _TURNS, 0)
    ids = [run_id for _, run_id in keys[start:end]]
    found = look_up(collector.store, collector.prices, ids)
    if not found:
        raise HTTPException(404, f"No run belongs to the conversation {session[:60]!r}.")
    return render(
        request,
        "conversation",
        turns=[(describe(found[key]), exchange(found[key])) for key in ids if key in found],
        total=len(keys),
        shown=range(start, end),
        users=list(dict.fromkeys(turn["user_id"] for turn in turns if turn["user_id"])),
        services=list(dict.fromkeys(turn["service"] for turn in turns if turn["service"])),
        earlier=cursor(keys[start]) if start else None,
        later=cursor(keys[end + _TURNS]) if end + _TURNS < len(keys) else None,
        scripted=any_scripted(found.values()),
    )
