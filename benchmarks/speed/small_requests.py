"""CPU time and reply time for 60 spans a second from 10 senders: one in a request, against 60.

Each size has a `goldspan serve` of its own with default settings, and both get the same runs at
the same time. All work counts, from the requests to the scores, the monitors and the merges.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import load
from meter import cpu_seconds, header, require, row, scratch, wait_for
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import otlp
from support.collector import PROTOBUF, Remote, serve_process

SENDERS, SPANS_A_SECOND = 10, 60
SIZES = (1, 60)
_WARM_UP = 40


def schedule(sender: int, seconds: int, size: int) -> list[tuple[float, bytes]]:
    """One sender's requests, each with the second at which it is due."""
    runs = seconds * SPANS_A_SECOND // SENDERS // load.SPANS_IN_A_RUN
    (request,) = load.requests(runs, sender, runs)
    spans = (
        ExportTraceServiceRequest.FromString(request.body).resource_spans[0].scope_spans[0].spans
    )
    gap = size * SENDERS / SPANS_A_SECOND
    # Single spans end at any moment, and exporters that batch keep their own rhythm.
    phase = random.Random(sender).random() if size == 1 else sender / SENDERS
    batches = (spans[at : at + size] for at in range(0, len(spans), size))
    return [
        ((number + phase) * gap, otlp.request(*batch, resource=load.RESOURCE).SerializeToString())
        for number, batch in enumerate(batches)
    ]


def send(url: str, requests: list[tuple[float, bytes]], start: float) -> list[float]:
    """The time from when each request was due until its reply, so that falling behind counts."""
    waits = []
    with httpx2.Client(base_url=url, headers=PROTOBUF, timeout=60) as client:
        for due, body in requests:
            time.sleep(max(start + due - time.monotonic(), 0))
            client.post("/v1/traces", content=body).raise_for_status()
            waits.append(time.monotonic() - start - due)
    return waits


def drain(collectors: list[Remote]) -> None:
    wait_for(lambda: not any(each.get("/api/backlog")["pending"] for each in collectors), pause=2)


def measure(collectors: list[Remote], seconds: int) -> list[tuple[float, list[float]]]:
    """For each size, the CPU seconds and the time to each reply."""
    plans = [[schedule(sender, seconds, size) for sender in range(SENDERS)] for size in SIZES]
    for each in collectors:
        load.send(each.http, load.requests(_WARM_UP, 1000, _WARM_UP))
    drain(collectors)
    before, start = [cpu_seconds(each.process.pid) for each in collectors], time.monotonic() + 1
    with ThreadPoolExecutor(SENDERS * len(SIZES)) as pool:
        senders = [
            [pool.submit(send, each.url, requests, start) for requests in plan]
            for each, plan in zip(collectors, plans, strict=True)
        ]
    drain(collectors)
    cpu = [cpu_seconds(each.process.pid) - at for each, at in zip(collectors, before, strict=True)]
    runs = _WARM_UP + seconds * SPANS_A_SECOND // load.SPANS_IN_A_RUN
    for summary in (each.get("/api/summary") for each in collectors):
        found = [summary["spans"], summary["runs"], summary["rates"]["grounding"]["n"]]
        require(found == [runs * load.SPANS_IN_A_RUN, runs, runs], f"the totals are {found}")
    waits = ([wait for sender in each for wait in sender.result()] for each in senders)
    return list(zip(cpu, waits, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="a multiple of 10")
    seconds = parser.parse_args().seconds
    with (
        scratch() as one,
        scratch() as other,
        serve_process(one, config="") as single,
        serve_process(other, config="") as batched,
    ):
        results = measure([single, batched], seconds)
    header("spans in a request", "CPU, s", "ratio", "reply: median, ms", "p95, ms")
    for size, (cpu, waits) in zip(SIZES, results, strict=True):
        cuts = statistics.quantiles(waits, n=20)
        times = (f"{cuts[at] * 1000:.0f}" for at in (9, 18))
        row(size, f"{cpu:.1f}", f"{cpu / results[-1][0]:.2f}", *times)


if __name__ == "__main__":
    main()
