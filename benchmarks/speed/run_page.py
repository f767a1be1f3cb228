"""The CPU time that the collector takes for a run's page and for one step, by the run's length."""

import random
import statistics
import time

import load
from meter import header, require, row

from support import otlp
from support.collector import running

STEPS = (10, 1000)
MEASURED = 21
HISTORY = 10  # The earlier messages that each model call repeats.


def spans(rng: random.Random, steps: int) -> list[otlp.Span]:
    """Model calls and tools by turns, of which the last tool fails."""
    root = otlp.agent(load.prose(rng, 200), load.prose(rng, 500), trace_id=f"{steps:032x}")
    found = [root]
    for number in range(1, steps):
        place = {"parent": root, "start": number, "span_id": number.to_bytes(8, "little")}
        if number % 2:
            failed = number == steps - 1
            found.append(otlp.tool("look", {}, load.prose(rng, 300), error=failed, **place))
        else:
            parts = ([{"type": "text", "content": load.prose(rng, 300)}] for _ in range(HISTORY))
            messages = [{"role": "user", "parts": each} for each in parts]
            found.append(otlp.chat(messages, load.prose(rng, 300), tokens=(900, 70), **place))
    return found


def main() -> None:
    rng, step = random.Random(0), (8).to_bytes(8, "little").hex()
    header("", *(f"{steps:,} steps, CPU ms" for steps in STEPS), "ratio")
    with running() as collector:
        for steps in STEPS:
            collector.send(*spans(rng, steps))
        collector.drain()
        for name, suffix, shown in (
            ("the page", "", '<p class="error">'),
            ("a model call", f"/steps/{step}", "New since the call before"),
        ):
            spent: dict[int, list[float]] = {steps: [] for steps in STEPS}
            for steps in STEPS * MEASURED:  # By turns, so that both meet the same machine.
                started = time.process_time()
                page = collector.http.get(f"/runs/{steps:032x}{suffix}").text
                spent[steps].append(time.process_time() - started)
                require(shown in page, f"{name} is incomplete")
            short, long = (statistics.median(spent[steps]) for steps in STEPS)
            row(name, f"{short * 1000:.0f}", f"{long * 1000:.0f}", f"{long / short:.2f}")


if __name__ == "__main__":
    main()
