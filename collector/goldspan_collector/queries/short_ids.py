"""Pages show the first eight characters of an id, which must find the run again."""

import re

from goldspan_collector.queries.errors import NotFoundError
from goldspan_collector.store import Store, run_locations


def full_id(store: Store, typed: str) -> str:
    """The run or trace id of which this is the start. Anything else is returned as it is."""
    typed = typed.strip().lower()
    if not re.fullmatch("[0-9a-f]{8,16}", typed):
        return typed
    found = run_locations.completions(store, typed)
    if found[1:]:
        raise NotFoundError(f"Several ids start with {typed}. Search for it in the list of runs.")
    return found[0] if found else typed
