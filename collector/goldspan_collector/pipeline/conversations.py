"""The earlier turns of a conversation, for agents whose traces hold only the current one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from goldspan_collector.store import Store, run_locations
from goldspan_collector.store.retention import has_expired
from goldspan_collector.store.rows import label
from goldspan_collector.store.runs import turns
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.history import MAX_TURNS, WINDOW_NS, with_history
from goldspan_traces.prices import Prices

_Key = tuple[str | None, ...]
TimedRun = tuple[int, Run]  # With the time under which it is stored.


@dataclass(frozen=True)
class Conversations:
    """An index of stored turns. One query serves a batch."""

    store: Store
    # By conversation, and then by time and run id. A stored turn has only its input here.
    turns: dict[_Key, dict[tuple[int, str], Run]]
    unstored: dict[str, Run]  # Turns that arrive together are not stored yet.

    @classmethod
    def read(
        cls, store: Store, timed: Collection[tuple[int, str]], *, later: bool = False
    ) -> "Conversations":
        """Reads the turns before these times in these conversations and, if asked, those after."""
        known = cls(store, {}, {})
        if timed:
            times, sessions = zip(*timed, strict=True)
            until_ns = max(times) + (WINDOW_NS if later else 0)
            for row in turns(store, set(sessions), min(times) - WINDOW_NS, until_ns):
                key = row["session_id"], row["service"], row["origin"]
                turn = Run(input=row["input"], start_ns=row["time_ns"])
                known.turns.setdefault(key, {})[row["time_ns"], row["run_id"]] = turn
        return known

    @classmethod
    def of_batch(cls, store: Store, batch: Sequence[TimedRun]) -> "Conversations":
        lacking = [(time, label(run.session_id)) for time, run in batch if not run.history]
        known = cls.read(store, [(time, session) for time, session in lacking if session])
        for time, run in batch:
            known.turns.setdefault(_key(run), {})[time, run.id] = known.unstored[run.id] = run
        return known

    def with_requests(self, time_ns: int, run: Run) -> Run:
        """Returns the run with at least the user's earlier messages, and reads no span for that."""
        return with_history(run, list(self._earlier(time_ns, run).values()))

    def completed(self, batch: Sequence[TimedRun]) -> list[Run]:
        """Returns each run with its whole history, from the spans of its earlier turns."""
        earlier = [self._earlier(time_ns, run) for time_ns, run in batch]
        stored = {run_id for each in earlier for run_id in each} - self.unstored.keys()
        whole = self.unstored | _read_runs(self.store, stored)
        return [
            with_history(run, [whole[run_id] for run_id in ids if run_id in whole])
            for (_, run), ids in zip(batch, earlier, strict=True)
        ]

    def went_on(self, time_ns: int, run: Run) -> bool:
        return any(time_ns < at <= time_ns + WINDOW_NS for at, _ in self.turns.get(_key(run), ()))

    def _earlier(self, time_ns: int, run: Run) -> Mapping[str, Run]:
        if run.history or not run.session_id:
            return {}
        conversation = self.turns.get(_key(run), {})
        earlier = sorted(turn for turn in conversation if time_ns - WINDOW_NS <= turn[0] < time_ns)
        return {turn[1]: conversation[turn] for turn in earlier[-MAX_TURNS:]}


def _read_runs(store: Store, run_ids: Collection[str]) -> dict[str, Run]:
    if not run_ids:
        return {}
    locations, prices = run_locations.find(store, run_ids), Prices()
    assembled = {
        run_id: assemble(run_locations.spans_of(locations[run_id], records), prices)
        for run_id, records in run_locations.read_records(store, locations.values()).items()
        if not has_expired(records)
    }
    return {run_id: run for run_id, run in assembled.items() if run}


def _key(run: Run) -> _Key:
    return label(run.session_id), label(run.service), label(run.origin)
