"""Spans for each CPU-second and bytes for each span, beside the peers; then the time to a score.

Every server has its default settings, a fresh store and a few runs to warm up on.
"""

import argparse
import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import load
import peers
from meter import cpu_seconds, header, memory_mb, require, row, scratch, until_quiet, wait_for

from goldspan_collector.config import RunsConfig
from goldspan_collector.store.connect import open_folder
from support.collector import Remote, serve_process

SETTLE_SECONDS = RunsConfig().settle_seconds
_WARM_UP = 40


@dataclass(frozen=True, kw_only=True)
class Figures:
    stored: float  # Spans for each CPU-second.
    scored: float = 0
    runs_a_second: float = 0
    disk: float  # Bytes for each span.
    memory: float


def totals(sent: Sequence[load.Request]) -> tuple[int, int, int]:
    spans = load.SPANS_IN_A_RUN * sum(len(each.trace_ids) for each in sent)
    return spans, sum(each.input_tokens for each in sent), sum(each.output_tokens for each in sent)


def check_work(collector: Remote, sent: Sequence[load.Request], **filters: str) -> None:
    summary, (spans, *tokens) = collector.get("/api/summary", **filters), totals(sent)
    runs = spans // load.SPANS_IN_A_RUN
    found = [summary[key] for key in ("spans", "runs", "input_tokens", "output_tokens")]
    found += [summary["rates"]["grounding"]["n"], summary["unpriced_calls"]]
    require(found == [spans, runs, *tokens, runs, 0], f"goldspan's totals are {found}")


def drain(collector: Remote) -> None:
    wait_for(lambda: not collector.get("/api/backlog")["pending"])


def of_peer(server: peers.Server, runs: int, seed: int) -> Figures:
    warm_up = list(load.requests(_WARM_UP, seed + 1000, _WARM_UP))
    sent = list(load.requests(runs, seed))
    spans, *tokens = totals(warm_up + sent)
    with scratch() as folder, peers.serving(server, folder) as peer:
        load.send(peer.http, warm_up)
        until_quiet(peer.pid)
        before = cpu_seconds(peer.pid)
        load.send(peer.http, sent)
        wait_for(lambda: peer.ask(server.count) == (spans,))
        cpu = cpu_seconds(peer.pid) - before
        found = list(peer.ask(server.tokens))
        require(found == tokens, f"{server.name} has the tokens {found}, not {tokens}")
        peer.ask("PRAGMA wal_checkpoint(TRUNCATE)")
        disk = peer.database.stat().st_size / spans
        return Figures(stored=totals(sent)[0] / cpu, disk=disk, memory=memory_mb(peer.pid))


def of_goldspan(runs: int, seed: int, size: int = 100) -> Figures:
    """The burst is stored before its first trace has settled, which tells the two costs apart."""
    warm_up = list(load.requests(_WARM_UP, seed + 1000, _WARM_UP))
    sent = list(load.requests(runs, seed, size))
    spans, all_spans = totals(sent)[0], totals(warm_up + sent)[0]
    with scratch() as folder:
        with serve_process(folder, config="") as collector:
            pid = collector.process.pid
            load.send(collector.http, warm_up)
            drain(collector)
            before, started = cpu_seconds(pid), time.monotonic()
            load.send(collector.http, sent)
            sending = time.monotonic() - started
            until_quiet(pid, patience=max(int(SETTLE_SECONDS - sending) - 1, 0))  # Merges count.
            storing = cpu_seconds(pid) - before
            found = collector.get("/api/summary")["spans"]  # Free, as counting is for the peers.
            require(found == all_spans, f"goldspan has {found} spans, not {all_spans}")
            drain(collector)
            whole, working = cpu_seconds(pid) - before, time.monotonic() - started - SETTLE_SECONDS
            memory = memory_mb(pid)
            check_work(collector, warm_up + sent)
        return Figures(
            stored=spans / storing,
            scored=spans / whole,
            runs_a_second=runs / (sending + working),
            disk=bytes_on_disk(folder / "goldspan-data") / all_spans,
            memory=memory,
        )


def bytes_on_disk(folder: Path) -> int:
    with closing(open_folder(folder)) as store:
        parts = "system.parts WHERE database = currentDatabase() AND active"
        for table in store.query(f"SELECT DISTINCT table FROM {parts}"):
            store.execute(f"OPTIMIZE TABLE {table['table']} FINAL")
        return store.query(f"SELECT sum(bytes_on_disk) AS size FROM {parts}")[0]["size"]


def delays(runs_a_second: float, size: int, seconds: int = 60) -> list[float]:
    """From sending a trace until the API has its grounding score, for about one trace a second.

    Asking is load too, so one observer follows the traces in turn. That can only add to a delay.
    """
    sent, rng = list(load.requests(round(runs_a_second * seconds), 0, size)), random.Random(0)
    gap = size / runs_a_second
    watched = set(rng.sample(range(len(sent)), min(seconds, len(sent))))
    with scratch() as folder, serve_process(folder, config="") as collector:

        def follow(trace_id: str, due: float) -> float:
            time.sleep(max(due + SETTLE_SECONDS - time.monotonic(), 0))
            while (reply := collector.http.get(f"/api/runs/{trace_id}")).is_error:
                require(time.monotonic() < due + 600, "a trace was not scored in time")
                time.sleep(0.1)
            scores = {score["name"]: score["status"] for score in reply.json()["scores"]}
            require(scores.get("grounding") == "ok", "a score is missing")
            return time.monotonic() - due

        warm_up = list(load.requests(_WARM_UP, 1000, _WARM_UP))
        load.send(collector.http, warm_up)
        drain(collector)
        with ThreadPoolExecutor(16) as senders, ThreadPoolExecutor(1) as observer:
            started, followed = time.monotonic(), []
            for tick, request in enumerate(sent):
                due = started + tick * gap
                time.sleep(max(due - time.monotonic(), 0))
                senders.submit(load.post, collector.http, request)
                if tick in watched:
                    followed.append(observer.submit(follow, rng.choice(request.trace_ids), due))
        drain(collector)
        check_work(collector, warm_up + sent)
    return [each.result() for each in followed]


def median(rounds: Sequence[Figures]) -> Figures:
    names = vars(rounds[0])
    return Figures(**{name: statistics.median(vars(r)[name] for r in rounds) for name in names})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    servers = () if options.alone else (peers.PHOENIX, peers.MLFLOW)
    rounds: dict[str, list[Figures]] = {"goldspan": []} | {each.name: [] for each in servers}
    for seed in range(options.rounds):
        rounds["goldspan"].append(of_goldspan(6000, seed))
        for server in servers:
            rounds[server.name].append(of_peer(server, 2000, seed))
    header("server", "spans stored / CPU-s", "range", "and scored", "bytes / span", "memory, MB")
    for name, each in rounds.items():
        middle, rates = median(each), sorted(round(figures.stored) for figures in each)
        scored = f"{middle.scored:,.0f}" if middle.scored else ""
        sizes = (f"{middle.disk:,.0f}", f"{middle.memory:,.0f}")
        row(name, f"{middle.stored:,.0f}", f"{rates[0]:,} to {rates[-1]:,}", scored, *sizes)
    ours, *others = map(median, rounds.values())
    if others:
        fastest, smallest = max(each.stored for each in others), min(each.disk for each in others)
        ratios = (f"{ours.stored / fastest:.1f}", "", f"{ours.scored / fastest:.2f}")
        row("times the best peer", *ratios, f"{ours.disk / smallest:.2f}", "")

    small = median([of_goldspan(2000, seed, size=10) for seed in range(options.rounds)])
    titles = ("stored / CPU-s", "full load, runs / s", "at half: median, s", "p95, s", "traces")
    header("spans in a request", *titles)
    for size, figures in ((100, ours), (10, small)):
        found = delays(figures.runs_a_second / 2, size)
        cuts = [cut - SETTLE_SECONDS for cut in statistics.quantiles(found, n=20)]
        rates = (f"{figures.stored:,.0f}", f"{figures.runs_a_second:.0f}")
        row(size * load.SPANS_IN_A_RUN, *rates, f"{cuts[9]:.2f}", f"{cuts[18]:.2f}", len(found))
    print("\nThe times are those from a trace's settling to its scores.")


if __name__ == "__main__":
    main()
