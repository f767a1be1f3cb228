"""CPU time and memory for a coding agent's run, whose every model call repeats its history.

It goes through a fresh `goldspan serve` with default settings, from the requests to its scores.
"""

import argparse
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from itertools import chain, islice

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


@dataclass(frozen=True)
class Session:
    calls: int
    history_bytes: int
    dialect: str
    calls_in_a_request: int = 1  # Each with its tool. An exporter sends what ended in 5 seconds.


def send(collector: Remote, session: Session, trace_id: str) -> int:
    """Returns the bytes that were sent, once the collector has no work left."""
    calls, history_bytes, dialect, calls_in_a_request = astuple(session)
    sent, epoch_ns = 0, time.time_ns() - 2 * calls * 10**9
    turns = coding_agent.turns(calls, history_bytes, dialect, trace_id=trace_id, epoch_ns=epoch_ns)
    while items := list(chain.from_iterable(islice(turns, calls_in_a_request))):
        for kind in (otlp.LogRecord, otlp.Span):
            if chosen := [item for item in items if isinstance(item, kind)]:
                collector.send(*chosen)
        sent += sum(item.ByteSize() for item in items)
    wait_for(lambda: not collector.get("/api/backlog")["pending"], pause=1)
    return sent


def is_exact(collector: Remote, calls: int) -> bool:
    run = collector.http.get(f"/api/runs/{otlp.TRACE_ID}").json()
    tokens = sum(map(coding_agent.input_tokens, range(calls))), calls * coding_agent.OUTPUT_TOKENS
    names = ("span_count", "llm_calls", "input_tokens", "output_tokens", "truncated")
    return [*map(run.get, names)] == [2 * calls, calls, *tokens, False]


def measure(name: str, session: Session, env: Mapping[str, str] | None = None) -> bool:
    """Prints a row, and says whether the run is exact."""
    with scratch() as folder, serve_process(folder, config="", env=env) as collector:
        pid = collector.process.pid
        send(collector, replace(session, calls=2, history_bytes=1000), "1" * 32)  # To warm up.
        before = cpu_seconds(pid)
        with sampled_memory(pid) as memory:
            sent = send(collector, session, otlp.TRACE_ID)
            until_quiet(pid)  # Merges count.
            cpu = cpu_seconds(pid) - before
            exact = is_exact(collector, session.calls)  # Reading it back takes memory too.
    sizes = (f"{size:,.0f}" for size in (memory[0], max(memory)))
    outcome = "exact" if exact else "none"
    row(name, session.dialect, f"{sent / 1e6:.0f}", f"{cpu:.1f}", *sizes, outcome)
    return exact


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--megabytes", type=float, default=2.0, help="of the last call's history")
    parser.add_argument("--calls-in-a-request", type=int, default=1)
    parser.add_argument("--dialects", nargs="*", default=coding_agent.DIALECTS)
    parser.add_argument("--alone", action="store_true", help="leave the last release out")
    options = parser.parse_args()
    size = options.calls, int(options.megabytes * 1e6)
    session = Session(*size, coding_agent.DIALECTS[0], options.calls_in_a_request)
    header("version", "dialect", "sent, MB", "CPU, s", "memory before, MB", "at most", "run")
    if not options.alone:
        measure(peers.RELEASE, session, peers.release_environment())
    for dialect in options.dialects:
        require(measure("goldspan", replace(session, dialect=dialect)), "the run is not exact")


if __name__ == "__main__":
    main()
