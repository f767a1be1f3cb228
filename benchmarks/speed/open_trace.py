"""The worker's CPU time for one more turn of a trace that stays open, early and late in it."""

import random
import statistics
import time
from contextlib import closing

import load
from meter import header, require, row, scratch

from goldspan_collector.collector import Collector
from goldspan_collector.config import Config
from goldspan_collector.pipeline.worker import Worker
from goldspan_collector.store import Store, queue, records
from goldspan_collector.store.connect import open_folder
from support import otlp

TURNS = (10, 1000)
MEASURED = 15


def turns(rng: random.Random, trace_id: str, numbers: range) -> list[otlp.Span]:
    spans = []
    for number in numbers:
        texts = load.prose(rng, 200), load.prose(rng, 500)
        root = otlp.agent(*texts, parent=b"a socket", trace_id=trace_id, start=number)
        below = {"parent": root, "start": number}
        spans += [otlp.chat(*texts, tokens=(9, 1), **below), otlp.tool("look", *texts, **below)]
        spans.append(root)
    return spans


def measure(store: Store) -> list[float]:
    """The traces take turns, so that both meet the same store and the same machine."""
    rng, config = random.Random(0), Config.model_validate({"runs": {"settle_seconds": 0}})
    parts = Collector(store, config)
    worker = Worker(
        store, config, parts.prices, parts.scoring, queue.Shard(), lambda: None, parts.limits
    )
    spent: dict[int, list[float]] = {count: [] for count in TURNS}
    for count in TURNS:
        records.write(store, otlp.records(*turns(rng, f"{count:032x}", range(count - 1))))
        worker.step()
    for extra in range(MEASURED):
        for count in TURNS:
            numbers = range(count - 1 + extra, count + extra)
            records.write(store, otlp.records(*turns(rng, f"{count:032x}", numbers)))
            started = time.process_time()
            worker.step()
            spent[count].append(time.process_time() - started)
    ((runs,),) = store.tuples("SELECT count() FROM runs")
    require(runs == sum(count - 1 + MEASURED for count in TURNS), "runs are missing")
    return [statistics.median(spent[count]) for count in TURNS]


def main() -> None:
    with scratch() as folder, closing(open_folder(folder)) as store:
        early, late = measure(store)
    header(*(f"turn {count:,}, CPU ms" for count in TURNS), "ratio")
    row(f"{early * 1000:.0f}", f"{late * 1000:.0f}", f"{late / early:.2f}")


if __name__ == "__main__":
    main()
