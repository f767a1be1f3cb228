"""CPU for the same runs from 200 services and from one, and of the collector when it is idle after.

Each measurement has a new `goldspan serve` with default settings. It lasts from the first request
until the monitors have seen the last run.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, groupby

import load
from meter import cpu_seconds, header, require, row, scratch, until_quiet, wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.collector import Remote, serve_process

SERVICES = 200
RUNS_IN_A_REQUEST = 20


def spread(runs: int, services: int) -> Iterator[load.Request]:
    """The services take turns. Each run has a resource of its own, also where there is one."""
    numbers = count()
    for request in load.requests(runs, seed=0, size=RUNS_IN_A_REQUEST):
        (whole,) = ExportTraceServiceRequest.FromString(request.body).resource_spans
        body = ExportTraceServiceRequest()
        for _, spans in groupby(whole.scope_spans[0].spans, lambda span: span.trace_id):
            own = body.resource_spans.add(resource=whole.resource)
            own.scope_spans.add(scope=whole.scope_spans[0].scope, spans=spans)
            (name,) = (each for each in own.resource.attributes if each.key == "service.name")
            name.value.string_value = f"bench-{next(numbers) % services:03}"
        yield replace(request, body=body.SerializeToString())


def work(collector: Remote, runs: int, services: int, per_second: float) -> float:
    """CPU milliseconds for a run."""
    pid, requests = collector.process.pid, list(spread(runs, services))
    until_quiet(pid)
    before, started = cpu_seconds(pid), time.monotonic()
    for number, request in enumerate(requests):
        time.sleep(max(started + number * RUNS_IN_A_REQUEST / per_second - time.monotonic(), 0))
        load.post(collector.http, request)
    wait_for(lambda: not collector.get("/api/backlog")["pending"], pause=2)
    spent = cpu_seconds(pid) - before
    require(collector.get("/api/summary")["runs"] == runs, "runs are missing")
    watched = {each["service"] for each in collector.get("/api/monitors")}
    require(len(watched) == services, f"only {len(watched)} services were monitored")
    return 1000 * spent / runs


def idle_share(pid: int, seconds: float) -> float:
    """From a minute after the last run, when the engine has merged what was written."""
    time.sleep(60)
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6000, help="a multiple of 200")
    parser.add_argument("--rates", type=float, nargs="+", default=[20, 1000], help="runs a second")
    parser.add_argument("--idle-seconds", type=float, default=120, help="0 skips it")
    options = parser.parse_args()
    header("runs sent a second", "one service, ms for a run", f"{SERVICES} services", "ratio")
    for rate in options.rates:
        costs = []
        for services in (1, SERVICES):
            with scratch() as folder, serve_process(folder, config="") as collector:
                costs.append(work(collector, options.runs, services, rate))
                if options.idle_seconds and (rate, services) == (options.rates[-1], SERVICES):
                    idle = idle_share(collector.process.pid, options.idle_seconds)
        row(f"{rate:g}", *(f"{cost:.2f}" for cost in costs), f"{costs[1] / costs[0]:.2f}")
    if options.idle_seconds:
        print(f"\nIdle, with the runs of {SERVICES} services stored: {idle:.2%} of a core.")


if __name__ == "__main__":
    main()
