"""Spans for each CPU-second, stored and scored, beside the last release and the peers.

Every server has its default settings, a fresh store and a few runs to warm up on.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import load
import peers
from meter import cpu_seconds, header, memory_mb, require, row, scratch, until_quiet, wait_for

from goldspan_collector.store.connect import open_folder
from support import SHARED
from support.collector import Remote, serve_process

_NEVER_SETTLES = "[runs]\nsettle_seconds = 600\norphan_seconds = 600\n"


@dataclass(frozen=True)
class Traffic:
    warm_up: list[load.Request]
    sent: list[load.Request]

    @property
    def spans(self) -> int:
        return sum(each.spans for each in self.sent)

    @property
    def runs(self) -> int:
        return sum(len(each.trace_ids) for each in self.sent)

    def totals(self) -> dict[str, int]:
        """Those that a server must have in the end, the warm-up included."""
        whole = self.warm_up + self.sent
        names = ("spans", "input_tokens", "output_tokens")
        counts = {name: sum(getattr(each, name) for each in whole) for name in names}
        return counts | {"runs": sum(len(each.trace_ids) for each in whole)}


@dataclass(frozen=True, kw_only=True)
class Figures:
    stored: float  # Spans for each CPU-second.
    scored: float = 0
    disk: float  # Bytes for each span.
    memory: float


def synthetic(runs: int, seed: int, size: int = 100) -> Traffic:
    return Traffic(list(load.requests(40, seed + 1000, 40)), list(load.requests(runs, seed, size)))


def airline(conversations: int) -> Traffic:
    warm_up, sent = range(3), range(3, max(conversations, 6))
    return Traffic(list(load.airline_requests(warm_up)), list(load.airline_requests(sent)))


def drain(collector: Remote, pause: float = 1) -> None:
    wait_for(lambda: not collector.get("/api/backlog")["pending"], pause)


def check_work(collector: Remote, traffic: Traffic) -> None:
    summary, totals = collector.get("/api/summary"), traffic.totals()
    found = {name: summary[name] for name in totals}
    require(found == totals, f"goldspan's totals are {found}, not {totals}")
    require(not summary["unpriced_calls"], "some calls have no price")
    # Some real answers, such as a greeting, make no claim.
    require(summary["rates"]["grounding"]["n"] > totals["runs"] / 2, "runs were left unscored")


def of_peer(server: peers.Server, traffic: Traffic) -> Figures:
    spans = traffic.totals()["spans"]
    with scratch() as folder, peers.serving(server, folder) as peer:
        load.send(peer.http, traffic.warm_up)
        until_quiet(peer.pid)
        before = cpu_seconds(peer.pid)
        load.send(peer.http, traffic.sent)
        wait_for(lambda: peer.ask(server.count) == (spans,))
        cpu = cpu_seconds(peer.pid) - before
        require(all(peer.ask(server.tokens)), f"{server.name} has counted no tokens")
        peer.ask("PRAGMA wal_checkpoint(TRUNCATE)")
        disk = peer.database.stat().st_size / spans
        return Figures(stored=traffic.spans / cpu, disk=disk, memory=memory_mb(peer.pid))


def of_goldspan(env: dict[str, str], traffic: Traffic) -> Figures:
    """The merges that follow a burst count."""
    with scratch() as folder, serve_process(folder, config=_NEVER_SETTLES, env=env) as collector:
        pid = collector.process.pid
        load.send(collector.http, traffic.warm_up)
        until_quiet(pid)
        before = cpu_seconds(pid)
        load.send(collector.http, traffic.sent)
        until_quiet(pid)
        storing = cpu_seconds(pid) - before
        spans = collector.get("/api/summary")["spans"]
        require(spans == traffic.totals()["spans"], f"goldspan has only {spans} spans")
    with scratch() as folder:
        with serve_process(folder, config="", env=env) as collector:
            pid = collector.process.pid
            load.send(collector.http, traffic.warm_up)
            drain(collector)
            before = cpu_seconds(pid)
            load.send(collector.http, traffic.sent)
            drain(collector)
            until_quiet(pid)
            whole, memory = cpu_seconds(pid) - before, memory_mb(pid)
            if not env:  # The last release miscounts some frameworks' tokens.
                check_work(collector, traffic)
        return Figures(
            stored=traffic.spans / storing,
            scored=traffic.spans / whole,
            disk=0 if env else bytes_on_disk(folder / "goldspan-data") / spans,
            memory=memory,
        )


def bytes_on_disk(folder: Path) -> int:
    with closing(open_folder(folder)) as store:
        parts = "system.parts WHERE database = currentDatabase() AND active"
        for table in store.query(f"SELECT DISTINCT table FROM {parts}"):
            store.execute(f"OPTIMIZE TABLE {table['table']} FINAL")
        return store.query(f"SELECT sum(bytes_on_disk) AS size FROM {parts}")[0]["size"]


def report(title: str, rounds: dict[str, list[Figures]]) -> None:
    """Medians, with the least and the most of the rounds. A ratio is taken within each round."""

    def cell(values: Sequence[float], digits: int = 0) -> str:
        low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, statistics.median, max))
        return "" if not all(values) else middle if low == high else f"{middle} ({low} to {high})"

    header(title, "spans stored / CPU-s", "and scored", "bytes / span", "memory, MB")
    for name, each in rounds.items():
        row(name, *(cell([vars(figures)[key] for figures in each]) for key in vars(each[0])))
    (_, ours), *others = rounds.items()
    for name, theirs in others:
        pairs = list(zip(ours, theirs, strict=True))
        stored = cell([a.stored / b.stored for a, b in pairs], 2)
        scored = cell([a.scored / (b.scored or b.stored) for a, b in pairs], 2)
        row(f"times {name}", stored, scored, "", "")


def main() -> None:
    rivals = ("release", "mlflow", "phoenix")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=6000, help="synthetic; a peer gets a third")
    parser.add_argument("--conversations", type=int, default=200, help="of the airline's 200")
    parser.add_argument("--beside", nargs="*", choices=rivals, default=rivals[:2])
    options = parser.parse_args()
    goldspans = {"goldspan": {}}
    if "release" in options.beside:
        goldspans[peers.RELEASE] = peers.release_environment()
    servers = [each for each in peers.SERVERS if each.name.split()[0].lower() in options.beside]

    def compare(
        title: str, make: Callable[..., Traffic], for_peers: Callable[..., Traffic]
    ) -> None:
        rounds: dict[str, list[Figures]] = {}
        for seed in range(options.rounds):
            for name, env in goldspans.items():
                rounds.setdefault(name, []).append(of_goldspan(env, make(seed)))
            for server in servers:
                rounds.setdefault(server.name, []).append(of_peer(server, for_peers(seed)))
        report(title, rounds)

    if options.runs:
        compare(
            "synthetic", partial(synthetic, options.runs), partial(synthetic, options.runs // 3)
        )
    if options.conversations and SHARED.exists():
        compare("airline", *[lambda _: airline(options.conversations)] * 2)


if __name__ == "__main__":
    main()
