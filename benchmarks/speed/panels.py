"""The CPU time of each panel, and of whole pages, over 30 days of a long history."""

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from history import DAY_NS, RUNS_A_DAY, demo_data, grow, until_merged
from meter import header, row, scratch

from goldspan_collector.store import Store, browse, panels, rollups
from goldspan_collector.store.connect import open_folder
from goldspan_collector.times import Period, iso
from goldspan_dashboards.boards import DASHBOARDS
from support.collector import running

PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}
ROW_BY_ROW = ("breakdown", {"by": "prompt_version"})  # The sums do not have this dimension.
PAGES = ("/", "/failures", "/runs")


def seconds(work: Callable[[], object]) -> float:
    """CPU time, that of the engine's threads included."""
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(store: Store) -> None:
    until_ns = browse.newest(store) + 1
    periods = [Period(until_ns - days * DAY_NS, until_ns) for days in (1, 30)]
    header("panel", "last day, s", "30 days, s")
    for name, chosen in (*((name, {}) for name in PANELS), ROW_BY_ROW):
        read = partial(panels.rows, store, PANELS[name], filters={"budget": "5", **chosen})
        row(f"{name} {chosen or ''}", *(f"{seconds(partial(read, each)):.2f}" for each in periods))
    header("whole page", "last day, s", "30 days, s")
    with running(store, role="receiver") as collector:
        for page in PAGES:
            spans = [{"since": iso(each.since_ns), "until": iso(until_ns)} for each in periods]
            gets = [partial(collector.http.get, page, params=each, timeout=600) for each in spans]
            row(page, *(f"{seconds(lambda g=get: g().raise_for_status()):.2f}" for get in gets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30 * RUNS_A_DAY, help="100,000 to a day")
    parser.add_argument("--data", type=Path, help="a folder to keep the history in, or to reuse")
    options = parser.parse_args()
    with scratch() as folder:
        data = options.data or folder / "data"
        if is_new := not data.exists():
            demo_data(data)
        with closing(open_folder(data)) as store:
            if is_new:
                grow(store, 0, options.runs, time.time_ns() - DAY_NS // 12)
            for day in rollups.due_days(store):
                print(f"Rolled up {day} in {seconds(partial(rollups.roll_up, store, day)):.1f} s.")
            until_merged(store)
            measure(store)


if __name__ == "__main__":
    main()
