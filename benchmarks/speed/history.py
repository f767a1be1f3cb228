"""Whether panels, the cost of a run and memory stay the same as history or backlog grows tenfold.

The history is the demo's runs and scores, copied under new ids to 100,000 runs a day.
"""

import statistics
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import load
from meter import cpu_seconds, header, memory_mb, require, row, scratch, until_quiet, wait_for

from goldspan_collector.store import Store, panels
from goldspan_collector.store.connect import open_folder
from goldspan_collector.store.schema.migrate import tables
from goldspan_collector.times import Period
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.panel import Panel
from support import run_goldspan
from support.collector import Remote, serve_process

RUNS_A_DAY = 100_000
SIZES = (500_000, 5_000_000)
BACKLOGS = (10_000, 100_000)
MEASURED_RUNS = 6000
DAY_NS = 86_400 * 10**9
KEEP_ALL = '[retention]\ncontent_days = "forever"\nfigures_days = "forever"\n'


def set_demo_aside(store: Store) -> None:
    for table in ("run_rows", "score_rows"):
        store.execute(
            f"""CREATE TABLE demo_{table} ENGINE = Log AS
            SELECT *, dense_rank() OVER (ORDER BY time, trace_id) - 1 AS place FROM {table} FINAL"""
        )
        store.execute(f"TRUNCATE TABLE {table}")


def grow(store: Store, first: int, last: int, until_ns: int) -> None:
    """Adds the runs from the `first` latest to the `last` latest, a day at a time."""
    (demo,) = store.query("SELECT count() AS runs FROM goldspan.demo_run_rows")
    stream = ", ".join(f"'bench' AS {column}" for column in ("service", "environment"))
    for start in range(first, last, RUNS_A_DAY):
        age = f"({start} + (number + 1) * {demo['runs']} - place)"
        when = f"fromUnixTimestamp64Nano(toInt64({until_ns} - {age} * {DAY_NS // RUNS_A_DAY}))"
        for table in ("run_rows", "score_rows"):
            store.execute(
                f"""INSERT INTO {table} SELECT * EXCEPT (place, number) REPLACE (
                    {when} AS time, {when} AS arrived, lower(hex(sipHash128({age}))) AS trace_id,
                    '' AS root_id, lower(hex(sipHash128({age}))) AS run_id,
                    concat(session_id, '-', toString({start} + number)) AS session_id, {stream})
                FROM goldspan.demo_{table}
                CROSS JOIN numbers({RUNS_A_DAY // demo["runs"]}) AS copies"""
            )
        ends_ns = until_ns - start * DAY_NS // RUNS_A_DAY
        day = f"FROM run_rows WHERE {Period(ends_ns - DAY_NS, ends_ns).sql}"
        store.execute(
            f"""INSERT INTO traces (trace_id, minutes, arrived, written)
            SELECT trace_id, [toStartOfMinute(time)], arrived, written {day}"""
        )
        store.execute(
            f"""INSERT INTO run_locations (trace_id, minutes, record_ids, time, arrived, written)
            SELECT trace_id, [toUInt32(toStartOfMinute(time))], steps.span_id, time, arrived,
                written {day}"""
        )
        store.execute(
            f"""INSERT INTO records (minute, trace_id, id, signal, time_ns)
            SELECT toStartOfMinute(time), trace_id, unhex(arrayJoin(steps.span_id)), 'span',
                toUnixTimestamp64Nano(time) {day}"""
        )
    (found,) = store.query("SELECT count() AS runs FROM runs")
    require(found["runs"] >= last, f"the history has only {found['runs']} runs")


def until_merged(store: Store) -> None:
    wait_for(lambda: not store.query("SELECT 1 FROM system.merges"), pause=5)


def panel_ms(store: Store, panel: Panel, days: int, until_ns: int, trace_id: str) -> float:
    """CPU time, that of the engine's threads included."""
    period, started = Period(until_ns - days * DAY_NS, until_ns), time.process_time()
    panels.rows(store, panel, period, {"trace": trace_id, "budget": "5"})
    return 1000 * (time.process_time() - started)


def compare_panels(small: Store, large: Store, until_ns: int) -> None:
    """The two histories take turns, and each figure for a day is the median of five."""
    (latest,) = small.query("SELECT trace_id FROM run_rows ORDER BY time DESC LIMIT 1")
    header("panel", *(f"a day of {size:,}, ms" for size in SIZES), "ratio", "30 days, ms")
    for panel in {panel.id: panel for board in DASHBOARDS for panel in board.panels}.values():
        timed = partial(panel_ms, panel=panel, until_ns=until_ns, trace_id=latest["trace_id"])
        tries = [(timed(small, days=1), timed(large, days=1)) for _ in range(5)]
        less, more = map(statistics.median, zip(*tries, strict=True))
        month = timed(large, days=30)
        row(panel.id, f"{less:.0f}", f"{more:.0f}", f"{more / less:.2f}", f"{month:,.0f}")


def pending(collector: Remote) -> int:
    return collector.get("/api/backlog")["pending"]


def with_history(folder: Path, seed: int) -> tuple[float, float]:
    """CPU milliseconds for a run, from its request to the monitors, and the most memory seen."""
    sent, memory = list(load.requests(MEASURED_RUNS, seed)), []
    with serve_process(folder, config=KEEP_ALL) as collector:
        pid = collector.process.pid
        until_quiet(pid)
        runs = collector.get("/api/usage", since="1h")["traffic"]["runs"]
        before = cpu_seconds(pid)
        load.send(collector.http, sent)
        wait_for(lambda: memory.append(memory_mb(pid)) or not pending(collector))
        cpu = cpu_seconds(pid) - before
        added = collector.get("/api/usage", since="1h")["traffic"]["runs"] - runs
        require(added == MEASURED_RUNS, f"{added} runs were made")
    return 1000 * cpu / MEASURED_RUNS, max(memory)


def with_backlog(size: int) -> tuple[float, float]:
    """The same for the first runs of a backlog that a start finds, without their ingest."""
    with scratch() as folder:
        with serve_process(folder, config="[runs]\nsettle_seconds = 3000") as collector:
            for request in load.requests(size, 0):
                load.post(collector.http, request)
            until_quiet(collector.process.pid)
        with serve_process(folder) as collector:
            pid, marks = collector.process.pid, []

            def has_worked() -> bool:
                runs = collector.get("/api/usage")["traffic"]["runs"]
                if runs and (not marks or runs > marks[-1][0]):  # A batch has just been stored.
                    marks.append((runs, cpu_seconds(pid), memory_mb(pid)))
                return bool(marks) and runs - marks[0][0] >= MEASURED_RUNS

            wait_for(has_worked, pause=0.3)
    (runs, cpu, memory) = zip(*marks, strict=True)
    return 1000 * (cpu[-1] - cpu[0]) / (runs[-1] - runs[0]), max(memory)


def compare(name: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    (cpu, memory), (more_cpu, more_memory) = small, large
    times = (f"{cpu:.2f} to {more_cpu:.2f}", f"{more_cpu / cpu:.2f}")
    row(name, *times, f"{memory:.0f} to {more_memory:.0f}", f"{more_memory / memory:.2f}")


def main() -> None:
    until_ns = time.time_ns() - DAY_NS // 12
    with scratch() as folder:
        data = folder / "goldspan-data"
        demo = run_goldspan("demo", "--data", data, "--port", 0)
        require(demo.returncode == 0, f"the demo failed: {demo.stderr}")
        with closing(open_folder(data)) as store, closing(open_folder(data, "small")) as small:
            set_demo_aside(store)
            for table in tables():  # Alerts, readings and the like.
                small.execute(f"INSERT INTO {table.name} SELECT * FROM goldspan.{table.name}")
            for each in (store, small):
                grow(each, 0, SIZES[0], until_ns)
            until_merged(store)
        costs = [with_history(folder, seed=1)]
        with closing(open_folder(data)) as store, closing(open_folder(data, "small")) as small:
            grow(store, *SIZES, until_ns)
            small.execute("TRUNCATE TABLE receipts")  # The queue is no history: both get the same.
            small.execute("INSERT INTO receipts SELECT * FROM goldspan.receipts")
            until_merged(store)
            compare_panels(small, store, until_ns)
        costs.append(with_history(folder, seed=2))
    header("tenfold", "CPU for a run, ms", "ratio", "memory, MB", "ratio")
    compare("history", *costs)
    compare("backlog", *map(with_backlog, BACKLOGS))


if __name__ == "__main__":
    main()
