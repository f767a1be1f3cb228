"""Time and memory for one large trace, against one of a tenth the size.

Each goes through a fresh `goldspan serve`, from the request to its scores in the API.
"""

import random
import time
from pathlib import Path

import load
from meter import cpu_seconds, header, require, row, scratch, until_quiet, wait_for

from support import otlp
from support.collector import serve_process


def many_spans(count: int) -> list[otlp.Span]:
    rng = random.Random(0)
    root = otlp.agent(load.prose(rng, 200), load.prose(rng, 500), end=count)
    spans = [root]
    for step in range(1, count):
        texts, placed = (
            (load.prose(rng, 500), load.prose(rng, 500)),
            {"parent": root, "start": step},
        )
        spans.append(
            otlp.chat(*texts, tokens=(9, 1), **placed)
            if step % 2
            else otlp.tool("look", *texts, **placed)
        )
    return spans


def long_prompt(size: int) -> list[otlp.Span]:
    rng = random.Random(0)
    texts = {"system": load.prose(rng, 2 * size)[:size], "user": load.prose(rng, 200)}
    messages = [{"role": role, "content": text} for role, text in texts.items()]
    return [otlp.chat(messages, load.prose(rng, 500), tokens=(size // 4, 100))]


def peak_mb(pid: int) -> float:
    """The most resident memory since the last call. Only Linux tells."""
    status = Path(f"/proc/{pid}/status").read_text()
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def cost(spans: list[otlp.Span]) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which memory rose."""
    with scratch() as folder, serve_process(folder) as collector:
        pid = collector.process.pid
        load.send(collector.http, load.requests(20, 0, 20))
        collector.settle()
        until_quiet(pid)
        peak_mb(pid)
        memory, cpu, started = peak_mb(pid), cpu_seconds(pid), time.monotonic()
        collector.send(*spans)
        wait_for(lambda: not collector.get("/api/backlog")["pending"], pause=1)
        require(collector.run()["span_count"] == len(spans), "spans are missing from the run")
        cpu, seconds, memory = (
            cpu_seconds(pid) - cpu,
            time.monotonic() - started,
            peak_mb(pid) - memory,
        )
        require(collector.score("grounding")["status"] == "ok", "the run was not scored")
        idle = cpu_seconds(pid)
        time.sleep(seconds)
        return cpu - (cpu_seconds(pid) - idle), memory


def main() -> None:
    header("trace", "CPU, s", "a tenth of it", "ratio", "memory, MB", "a tenth of it", "ratio")
    for name, make, size in (
        ("10,000 spans", many_spans, 10_000),
        ("5 MB prompt", long_prompt, 5 * 10**6),
    ):
        (cpu, memory), (small_cpu, small_memory) = cost(make(size)), cost(make(size // 10))
        times = (f"{cpu:.2f}", f"{small_cpu:.2f}", f"{cpu / small_cpu:.1f}")
        row(name, *times, f"{memory:.0f}", f"{small_memory:.0f}", f"{memory / small_memory:.1f}")


if __name__ == "__main__":
    main()
