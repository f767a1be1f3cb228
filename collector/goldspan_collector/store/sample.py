"""Draws conversations at random."""

from itertools import groupby

from goldspan_collector.store.client import Store
from goldspan_collector.store.selection import Selection, shared_where

_CONVERSATION = "if(ifNull(session_id, '') = '', run_id, assumeNotNull(session_id))"


def draw(
    store: Store, selection: Selection, conversations: int, seed: int, most_runs: int
) -> list[list[str]]:
    """The run ids of the conversations with the lowest hashes. Each has the same chance."""
    where, parameters = shared_where(selection)
    hashed = f"sipHash64('{seed:d}', ifNull(service, ''), {_CONVERSATION}) AS hashed"
    lowest = store.tuples(
        f"SELECT DISTINCT {hashed} FROM runs WHERE {where} ORDER BY hashed LIMIT {conversations:d}",
        **parameters,
    )
    if not lowest:
        return []
    found = store.tuples(
        f"""SELECT {hashed}, run_id FROM runs WHERE {where} AND hashed <= {int(lowest[-1][0])}
        ORDER BY hashed, time, run_id LIMIT {most_runs:d}""",
        **parameters,
    )
    return [[run_id for _, run_id in runs] for _, runs in groupby(found, key=lambda row: row[0])]
