"""Findings, and how those of one incident become one alert."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from goldspan_stats.drift.traffic import MINUTE_NS, Ints, Mask, Slice

# Two findings are one incident if they start within either distance of each other.
_SAME_START_NS = 15 * MINUTE_NS
_SAME_START_RUNS = 2_000
_RELAPSE_RUNS = 200


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one monitor has to say. Its times are those of runs, not of the wall clock."""

    monitor: str
    baseline: float  # For a fixed limit, the limit.
    current: float
    start_ns: int
    end_ns: int | None = None
    culprits: tuple[Slice, ...] = ()
    examples: tuple[str, ...] = ()  # Trace ids.
    detail: str = ""
    unit: str = "share"  # Or "ms", "tokens", "usd", "minutes", "".
    rank: int = 0  # The lowest heads the alert.
    # Set by the monitors that learn their baseline:
    evidence: float = 0.0
    found_ns: int | None = None  # The time of the latest run when the change was found.
    version: str = ""  # Of the scorer.
    subject: Slice | None = None  # The slice whose share moved, or within which a rate rose.


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: str
    service: str
    environment: str
    findings: tuple[Finding, ...]
    opened_ns: int  # By the wall clock. It is set anew if the alert fires again.
    resolved_ns: int | None = None
    withdrawn: bool = False  # Runs that arrived later showed that there was no change.
    accepted_ns: int | None = None  # The time of the latest run when someone accepted the change.

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.resolved_ns is None else "resolved"

    @property
    def lead(self) -> Finding:
        return min(self.findings, key=_precedence)

    @property
    def start_ns(self) -> int:
        return min(finding.start_ns for finding in self.findings)

    @property
    def end_ns(self) -> int | None:
        ends = [finding.end_ns for finding in self.findings if finding.end_ns is not None]
        return max(ends) if len(ends) == len(self.findings) else self.accepted_ns

    @property
    def culprits(self) -> tuple[Slice, ...]:
        ordered = sorted(self.findings, key=_precedence)
        return tuple(dict.fromkeys(part for finding in ordered for part in finding.culprits))

    def finding(self, monitor: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.monitor == monitor), None)


@dataclass(frozen=True)
class History:
    """What a stream's alerts mean for one monitor that learns its baseline."""

    open: Finding | None = None
    since_ns: int = 0  # The start of the last change that was accepted as the new baseline.
    accepted_ns: int = 0
    incidents: tuple[tuple[int, int], ...] = ()  # Past ones, which are no part of a baseline.

    def usable(self, time_ns: Ints) -> Mask:
        usable = time_ns >= self.since_ns
        for start, end in self.incidents:
            usable[np.searchsorted(time_ns, start) : np.searchsorted(time_ns, end)] = False
        return usable


@dataclass(frozen=True)
class Incidents:
    """The alerts of one service and environment, oldest first. Each change gives a new value."""

    service: str
    environment: str
    alerts: tuple[Alert, ...] = ()

    def open_finding(self, monitor: str) -> Finding | None:
        holder = self._holder(monitor)
        return holder.finding(monitor) if holder else None

    def history(self, monitor: str) -> History:
        current = self.open_finding(monitor)
        since, accepted, past = 0, 0, []
        for alert in self.alerts:
            learnt = [f for f in alert.findings if f.found_ns is not None and not alert.withdrawn]
            if learnt and alert.accepted_ns is not None:
                if current is None or current.start_ns >= alert.accepted_ns:
                    own = [f for f in learnt if f.monitor == monitor] or learnt
                    since = max(since, min(f.start_ns for f in own))
                    accepted = max(accepted, alert.accepted_ns)
                continue
            for finding in learnt:
                over = alert.state == "resolved" and current is None
                if finding.end_ns is not None and (finding.monitor == monitor or over):
                    past.append((finding.start_ns, finding.end_ns))
        return History(current, since, accepted, tuple(past))

    def record(self, finding: Finding, now_ns: int, run_times: Ints | None = None) -> "Incidents":
        """Opens, joins, updates or (with `end_ns`) resolves an alert."""
        times = np.zeros(0, np.int64) if run_times is None else run_times
        alert = self._holder(finding.monitor) or self._related(finding, times)
        if alert is None:
            key = f"{self.service}\0{self.environment}\0{finding.monitor}\0{now_ns}"
            alert = Alert(
                id=hashlib.sha256(f"{key}\0{len(self.alerts)}".encode()).hexdigest()[:12],
                service=self.service,
                environment=self.environment,
                findings=(),
                opened_ns=now_ns,
            )
        earlier = alert.finding(finding.monitor)
        if earlier and earlier.end_ns is not None:
            finding = replace(finding, start_ns=min(finding.start_ns, earlier.start_ns))
        others = tuple(other for other in alert.findings if other is not earlier)
        return self._with(alert, (*others, finding), now_ns)

    def end(self, monitor: str, end_ns: int, now_ns: int) -> "Incidents":
        """Ends a monitor's finding, if it has one."""
        finding = self.open_finding(monitor)
        if finding is None:
            return self
        return self.record(replace(finding, end_ns=max(end_ns, finding.start_ns)), now_ns)

    def withdraw(self, monitor: str, now_ns: int) -> "Incidents":
        """Takes back a finding that rested on part of the data."""
        alert = self._holder(monitor)
        if alert is None:
            return self
        others = tuple(finding for finding in alert.findings if finding.monitor != monitor)
        if others:
            return self._with(alert, others, now_ns)
        return self._put(replace(alert, withdrawn=True, resolved_ns=now_ns))

    def _holder(self, monitor: str) -> Alert | None:
        # Accepting moves a learnt baseline. A limit stays breached, but quietly, until it clears.
        for alert in self.alerts:
            finding = alert.finding(monitor)
            if finding is None or finding.end_ns is not None or alert.withdrawn:
                continue
            if alert.accepted_ns is None or finding.found_ns is None:
                return alert
        return None

    def _related(self, finding: Finding, times: Ints) -> Alert | None:
        for alert in reversed(self.alerts):
            if alert.withdrawn or alert.accepted_ns is not None:
                continue
            first = {*finding.culprits[:1], *alert.culprits[:1]}
            if len(first) == 2 and all(part.dimension == "version" for part in first):
                continue
            if alert.end_ns is None:
                if (
                    set(finding.culprits[:1]) & set(alert.culprits)
                    or abs(finding.start_ns - alert.start_ns) <= _SAME_START_NS
                    or _within(times, finding.start_ns, alert.start_ns, _SAME_START_RUNS)
                ):
                    return alert
            elif finding.found_ns is not None and (
                alert.start_ns <= finding.start_ns <= alert.end_ns
                or _within(times, finding.start_ns, alert.end_ns, _RELAPSE_RUNS)
                or _within(times, finding.start_ns, alert.start_ns, _RELAPSE_RUNS)
            ):
                return alert
        return None

    def _with(self, alert: Alert, findings: Sequence[Finding], now_ns: int) -> "Incidents":
        alert = replace(alert, findings=tuple(sorted(findings, key=lambda f: f.monitor)))
        if alert.end_ns is not None:
            alert = replace(alert, resolved_ns=alert.resolved_ns or now_ns)
        elif alert.resolved_ns is not None:
            alert = replace(alert, opened_ns=now_ns, resolved_ns=None)
        return self._put(alert)

    def _put(self, alert: Alert) -> "Incidents":
        by_id = {other.id: other for other in self.alerts} | {alert.id: alert}
        return replace(self, alerts=tuple(by_id.values()))


def _precedence(finding: Finding) -> tuple[bool, int, float]:
    return finding.end_ns is not None, finding.rank, -finding.evidence


def _within(times: Ints, one_ns: int, other_ns: int, runs: int) -> bool:
    if not len(times) or min(one_ns, other_ns) < times[0]:
        return False
    return abs(int(np.searchsorted(times, one_ns) - np.searchsorted(times, other_ns))) <= runs
