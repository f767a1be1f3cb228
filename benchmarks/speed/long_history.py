"""CPU time and memory for a coding agent's run, whose every model call repeats its history.

A fresh `goldspan serve` with default settings gets each span in a request of its own.
"""

import argparse
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import peers
from meter import cpu_seconds, header, memory_mb, require, row, scratch, until_quiet, wait_for

from support import coding_agent, otlp
from support.collector import Remote, serve_process


@contextmanager
def sampled_memory(pid: int) -> Iterator[list[float]]:
    samples, done = [memory_mb(pid)], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            samples.append(memory_mb(pid))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def send(collector: Remote, calls: int, history_bytes: int, dialect: str, trace_id: str) -> int:
    """Returns the bytes that were sent, once the collector has no work left."""
    sent, epoch_ns = 0, time.time_ns() - 2 * calls * 10**9
    for items in coding_agent.spans(
        calls, history_bytes, dialect, trace_id=trace_id, epoch_ns=epoch_ns
    ):
        collector.send(*items)
        sent += sum(item.ByteSize() for item in items)
    wait_for(lambda: not collector.get("/api/backlog")["pending"], pause=1)
    return sent


def is_exact(collector: Remote, calls: int) -> bool:
    reply = collector.http.get("/api/runs", params={"trace_id": otlp.TRACE_ID})
    runs = reply.json()["runs"] if reply.is_success else []
    tokens = sum(map(coding_agent.input_tokens, range(calls))), calls * coding_agent.OUTPUT_TOKENS
    names = ("span_count", "llm_calls", "input_tokens", "output_tokens", "truncated")
    return [[run[name] for name in names] for run in runs] == [[2 * calls, calls, *tokens, False]]


def measure(
    name: str, calls: int, history_bytes: int, dialect: str, env: Mapping[str, str] | None = None
) -> tuple[float, bool]:
    with scratch() as folder, serve_process(folder, config="", env=env) as collector:
        pid = collector.process.pid
        send(collector, 2, 1000, dialect, "1" * 32)  # To warm up.
        before = cpu_seconds(pid)
        with sampled_memory(pid) as memory:
            sent = send(collector, calls, history_bytes, dialect, otlp.TRACE_ID)
            until_quiet(pid)  # Merges count.
        cpu, exact = cpu_seconds(pid) - before, is_exact(collector, calls)
    sizes = (f"{size:,.0f}" for size in (memory[0], max(memory)))
    row(name, dialect, f"{sent / 1e6:.0f}", f"{cpu:.1f}", *sizes, "exact" if exact else "none")
    return cpu, exact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--megabytes", type=float, default=1.9, help="of the last call's history")
    parser.add_argument("--dialects", nargs="*", default=coding_agent.DIALECTS)
    parser.add_argument("--alone", action="store_true", help="leave release 0.1 out")
    options = parser.parse_args()
    size = options.calls, int(options.megabytes * 1e6)
    header("version", "dialect", "sent, MB", "CPU, s", "memory before, MB", "at most", "run")
    if not options.alone:
        measure("0.1", *size, coding_agent.DIALECTS[0], peers.release_environment())
    for dialect in options.dialects:
        require(measure("this", *size, dialect)[1], "the run is not exact")


if __name__ == "__main__":
    main()
