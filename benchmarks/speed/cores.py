"""Runs a second on two cores against one, and then the time from a trace's settling to its scores.

The collector is embedded. The senders share its cores, and are as fast as it answers.
"""

import argparse
import os
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import load
from meter import cpu_seconds, header, memory_mb, require, row, scratch
from throughput import Traffic, airline, check_work, drain, synthetic

from goldspan_collector.config import RunsConfig
from support import SHARED
from support.collector import serve_process

SETTLE_SECONDS = RunsConfig().settle_seconds


def full_load(traffic: Traffic, cores: int) -> tuple[float, float, float]:
    """Runs a second from the first request until no work is pending, CPU ms for a run, and MB.

    Traces need not settle, since that wait is the same on any number of cores.
    """
    allowed = os.sched_getaffinity(0)
    require(len(allowed) >= cores, f"this machine has fewer than {cores} cores")
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        with scratch() as folder, serve_process(folder) as collector:
            pid = collector.process.pid
            load.send(collector.http, traffic.warm_up)
            drain(collector)
            before, started = cpu_seconds(pid), time.monotonic()
            load.send(collector.http, traffic.sent)
            drain(collector, pause=0.25)
            seconds, cpu = time.monotonic() - started, cpu_seconds(pid) - before
            memory = memory_mb(pid)
            check_work(collector, traffic)
    finally:
        os.sched_setaffinity(0, allowed)
    return traffic.runs / seconds, 1000 * cpu / traffic.runs, memory


def delays(runs_a_second: float, seconds: int, size: int = 10) -> list[float]:
    """From a trace's settling until the API has its grounding score, for one trace a second.

    Asking is load too, so one observer follows the traces in turn. That can only add to a delay.
    """
    traffic, rng = synthetic(round(runs_a_second * seconds), 0, size), random.Random(0)
    watched = set(rng.sample(range(len(traffic.sent)), min(seconds, len(traffic.sent))))
    with scratch() as folder, serve_process(folder, config="") as collector:

        def follow(trace_id: str, settled: float) -> float:
            time.sleep(max(settled - time.monotonic(), 0))
            while (reply := collector.http.get(f"/api/runs/{trace_id}")).is_error:
                require(time.monotonic() < settled + 600, "a trace was not scored in time")
                time.sleep(0.1)
            scores = {score["name"]: score["status"] for score in reply.json()["scores"]}
            require(scores.get("grounding") == "ok", "a score is missing")
            return time.monotonic() - settled

        load.send(collector.http, traffic.warm_up)
        drain(collector)
        with ThreadPoolExecutor(16) as senders, ThreadPoolExecutor(1) as observer:
            started, followed = time.monotonic(), []
            for tick, request in enumerate(traffic.sent):
                due = started + tick * size / runs_a_second
                time.sleep(max(due - time.monotonic(), 0))
                senders.submit(load.post, collector.http, request)
                if tick in watched:
                    trace_id = rng.choice(request.trace_ids)
                    followed.append(observer.submit(follow, trace_id, due + SETTLE_SECONDS))
        drain(collector)
        check_work(collector, traffic)
    return [each.result() for each in followed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=10_000, help="synthetic")
    parser.add_argument("--conversations", type=int, default=200, help="of the airline's 200")
    parser.add_argument("--delay-seconds", type=int, default=60, help="at 100 runs a second")
    options = parser.parse_args()
    loads = {"synthetic": synthetic(options.runs, 0)} if options.runs else {}
    if options.conversations and SHARED.exists():
        loads["airline"] = airline(options.conversations)
    header("traffic", "cores", "runs / s", "CPU ms / run", "memory, MB", "times one core")
    for name, traffic in loads.items():
        rounds = [[full_load(traffic, cores) for cores in (1, 2)] for _ in range(options.rounds)]
        ratios = ", ".join(sorted(f"{two[0] / one[0]:.2f}" for one, two in rounds))
        for cores, results in enumerate(zip(*rounds, strict=True), start=1):
            rate, cpu, memory = map(statistics.median, zip(*results, strict=True))
            row(name, cores, f"{rate:.0f}", f"{cpu:.1f}", f"{memory:.0f}", ratios * (cores - 1))
    if options.delay_seconds:
        found = delays(100, options.delay_seconds)
        cuts = statistics.quantiles(found, n=20)
        header("median delay, s", "p95, s", "traces followed")
        row(f"{cuts[9]:.2f}", f"{cuts[18]:.2f}", len(found))


if __name__ == "__main__":
    main()
