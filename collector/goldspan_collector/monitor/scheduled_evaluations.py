"""Alerts from scheduled evaluations of a live agent."""

from collections.abc import Sequence
from statistics import fmean

from goldspan_collector.monitor.reporting import clear, report
from goldspan_collector.store import Store, alerts, evaluations
from goldspan_collector.store.client import Row
from goldspan_stats.drift.incidents import Finding
from goldspan_stats.drift.traffic import Slice
from goldspan_stats.scheduled_evaluations import Round, recovered, worse_rounds

ENVIRONMENT = "evaluation"  # Of a canary's alerts.
_ROUNDS_WHILE_FIRING = 10_000  # To reach back to the healthy ones.


def check_canaries(store: Store, service: str, most: int) -> None:
    """Compares at most `most` of the latest rounds, or of the healthy ones, with each other."""
    known = alerts.incidents(store, service, ENVIRONMENT).alerts
    firing = any(alert.state == "firing" for alert in known)
    rows = evaluations.canary_rounds(store, service, _ROUNDS_WHILE_FIRING if firing else most)
    for agent in {row["agent"] for row in rows}:
        rounds = [row for row in rows if row["agent"] == agent and row["passed"]]
        if rounds:
            _check(store, (service, ENVIRONMENT), f"canary:{agent}", rounds, most)


def _check(
    store: Store, stream: tuple[str, str], monitor: str, rounds: list[Row], most: int
) -> None:
    incidents = alerts.incidents(store, *stream)
    firing = incidents.open_finding(monitor)
    for alert in incidents.alerts:
        if not (past := alert.finding(monitor)):
            continue
        if alert.accepted_ns is not None:  # What was accepted is the new baseline.
            rounds = [row for row in rounds if row["time_ns"] >= past.start_ns]
            if past == firing:
                clear(store, stream, monitor)
                firing = None
        elif past.end_ns is not None:  # A past incident is no part of it.
            rounds = [row for row in rounds if not past.start_ns <= row["time_ns"] < past.end_ns]

    if firing:
        healthy = [row for row in rounds if row["time_ns"] < firing.start_ns]
        healthy, worse = healthy[-most:], rounds[len(healthy) :]
        if not healthy or not worse:  # With nothing to compare, it fires until it is accepted.
            return
        before, during = ([_round(row) for row in part] for part in (healthy, worse[-most:]))
        if recovered(before, during[:-1], during[-1]):
            clear(store, stream, monitor, end_ns=worse[-1]["time_ns"])
        else:
            report(store, stream, _finding(monitor, healthy, worse))
    elif count := worse_rounds([_round(row) for row in rounds[-most:]]):
        report(store, stream, _finding(monitor, rounds[-most:-count], rounds[-count:]))


def _round(row: Row) -> Round:
    # By fingerprint, so that an edited case starts a history of its own.
    return dict(zip(row["fingerprints"], row["passed"], strict=True))


def _finding(monitor: str, healthy: Sequence[Row], worse: Sequence[Row]) -> Finding:
    before, latest = _round(healthy[-1]), worse[-1]
    cases = zip(latest["ids"], latest["fingerprints"], latest["passed"], strict=True)
    broke = [case for case, key, passed in cases if not passed and before.get(key)]
    released = latest["version"] and worse[0]["version"] != healthy[-1]["version"]
    return Finding(
        monitor=monitor,
        baseline=1 - fmean(passed for row in healthy for passed in row["passed"]),
        current=1 - fmean(latest["passed"]),
        start_ns=worse[0]["time_ns"],
        culprits=(Slice("version", worse[0]["version"] or latest["version"]),) if released else (),
        detail=f"golden cases that now fail: {', '.join(broke[:10])}",
    )
