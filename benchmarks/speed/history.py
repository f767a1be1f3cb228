"""Whether the cost of a run and memory stay the same as history or backlog grows tenfold.

The history is the demo's runs and scores without their text, copied to 100,000 runs a day.
"""

import argparse
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import load
from meter import cpu_seconds, header, memory_mb, require, row, scratch, until_quiet, wait_for

from goldspan_collector.store import Store, rollups
from goldspan_collector.store.connect import open_folder
from goldspan_collector.store.schema.run_tables import RUNS, SCORES
from goldspan_collector.times import Period
from support import run_goldspan
from support.collector import Remote, serve_process

RUNS_A_DAY = 100_000
DAY_NS = 86_400 * 10**9
KEEP_ALL = '[retention]\ncontent_days = "forever"\nfigures_days = "forever"\n'


def demo_data(data: Path) -> None:
    """A data folder with the demo's alerts, and with its runs and scores set aside for `grow`."""
    demo = run_goldspan("demo", "--data", data, "--port", 0)
    require(demo.returncode == 0, f"the demo failed: {demo.stderr}")
    with closing(open_folder(data)) as store:
        for table in (RUNS, SCORES):
            store.execute(
                f"""CREATE TABLE demo_{table.name} ENGINE = Log AS
                SELECT *, dense_rank() OVER (ORDER BY time, trace_id) - 1 AS place
                FROM {table.name} FINAL"""
            )
            store.execute(f"TRUNCATE TABLE {table.name}")


def grow(store: Store, first: int, last: int, until_ns: int) -> None:
    """Adds the runs from the `first` latest to the `last` latest, a day at a time."""
    (demo,) = store.query("SELECT count() AS runs FROM demo_run_rows")
    same = "'bench' AS service, 'bench' AS environment"
    copies = -(-RUNS_A_DAY // demo["runs"])
    for start in range(first, last, RUNS_A_DAY):
        age = f"({start} + (number + 1) * {demo['runs']} - place)"
        when = f"fromUnixTimestamp64Nano(toInt64({until_ns} - {age} * {DAY_NS // RUNS_A_DAY}))"
        for table in (RUNS, SCORES):
            blank = [f"NULL AS {name}" for name in table.content if name != "failure_texts"]
            blank += ["0 AS stored_ns"] * (table is SCORES)  # Long ago, so its day has gone quiet.
            store.execute(
                f"""INSERT INTO {table.name} SELECT * EXCEPT (place, number) REPLACE (
                    {when} AS time, {when} AS arrived, lower(hex(sipHash128({age}))) AS trace_id,
                    '' AS root_id, lower(hex(sipHash128({age}))) AS run_id,
                    concat(session_id, '-', toString({start} + number)) AS session_id,
                    {same}, {", ".join(blank)})
                FROM demo_{table.name} CROSS JOIN numbers({copies}) AS copies"""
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


def pending(collector: Remote) -> int:
    return collector.get("/api/backlog")["pending"]


def with_history(folder: Path, measured: int, seed: int) -> tuple[float, float]:
    """CPU milliseconds for a run, from its request to the monitors, and the most memory seen."""
    sent, memory = list(load.requests(measured, seed)), []
    with serve_process(folder, config=KEEP_ALL) as collector:
        pid = collector.process.pid
        until_quiet(pid)
        runs = collector.get("/api/usage", since="1h")["traffic"]["runs"]
        before = cpu_seconds(pid)
        load.send(collector.http, sent)
        wait_for(lambda: memory.append(memory_mb(pid)) or not pending(collector))
        cpu = cpu_seconds(pid) - before
        added = collector.get("/api/usage", since="1h")["traffic"]["runs"] - runs
        require(added == measured, f"{added} runs were made")
    return 1000 * cpu / measured, max(memory)


def with_backlog(size: int, measured: int) -> tuple[float, float]:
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
                return bool(marks) and runs - marks[0][0] >= measured

            wait_for(has_worked, pause=0.3)
    (runs, cpu, memory) = zip(*marks, strict=True)
    return 1000 * (cpu[-1] - cpu[0]) / (runs[-1] - runs[0]), max(memory)


def compare(name: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    (cpu, memory), (more_cpu, more_memory) = small, large
    times = (f"{cpu:.2f} to {more_cpu:.2f}", f"{more_cpu / cpu:.2f}")
    row(name, *times, f"{memory:.0f} to {more_memory:.0f}", f"{more_memory / memory:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=500_000, help="runs, of the smaller one")
    parser.add_argument("--backlog", type=int, default=10_000, help="traces, of the smaller one")
    parser.add_argument("--runs", type=int, default=6000, help="that are measured")
    options, until_ns, costs = parser.parse_args(), time.time_ns() - DAY_NS // 12, []
    with scratch() as folder:
        demo_data(data := folder / "goldspan-data")
        for seed, sizes in enumerate(pairwise((0, options.history, 10 * options.history))):
            with closing(open_folder(data)) as store:
                grow(store, *sizes, until_ns)
                for day in rollups.due_days(store):
                    rollups.roll_up(store, day)
                until_merged(store)
            costs.append(with_history(folder, options.runs, seed))
    header("tenfold", "CPU for a run, ms", "ratio", "memory, MB", "ratio")
    compare("history", *costs)
    compare("backlog", *(with_backlog(times * options.backlog, options.runs) for times in (1, 10)))


if __name__ == "__main__":
    main()
