"""Findings, and how those of one incident become one alert."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from goldspan_stats.drift.traffic import MINUTE_NS, RELEASES, Ints, Mask, Slice

# After a monitor's name: a second rise, measured against the incident that the monitor is in.
WORSE_SUFFIX = "_worse"

# Two findings are one incident if they start within either distance of each other.
_SAME_START_NS = 15 * MINUTE_NS
_SAME_START_RUNS = 2_000
_RELAPSE_RUNS = 200


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A change that one monitor has found. Its times are those of runs, except `announced_ns`."""

    monitor: str
    baseline: float  # For a fixed limit, the limit.
    current: float
    start_ns: int
    end_ns: int | None = None
    culprits: tuple[Slice, ...] = ()
    examples: tuple[str, ...] = ()  # Run ids.
    detail: str = ""
    unit: str = "share"  # Or "ms", "tokens", "usd", "minutes", "".
    rank: int = 0  # The lowest heads the alert.
    # Set by the monitors that learn their baseline:
    evidence: float = 0.0
    found_ns: int | None = None  # The time of the latest run when the change was found.
    version: str = ""  # Of the scorer.
    subject: Slice | None = None  # The slice whose share moved, or within which a rate rose.
    outage: bool = False  # Most runs are affected.
    has_baseline: bool = True  # If not, `baseline` is the share above which a rate is an outage.
    # Set by `Incidents.record`: when, by the wall clock, it last gave the alert something new to
    # announce, and the culprits that it had named by then.
    announced_ns: int = 0
    announced_culprits: tuple[Slice, ...] = ()


class ModeRise(NamedTuple):
    """A failure mode that accounts for some of an alert's rise, with its shares of all runs."""

    id: str
    label: str
    baseline: float | None  # None if there were no runs before the alert.
    current: float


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
    modes: tuple[ModeRise, ...] = ()  # The greatest rise first.

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.resolved_ns is None else "resolved"

    @property
    def updated_ns(self) -> int:
        """When the alert opened, or last gained a finding or a new likeliest culprit."""
        return max(self.opened_ns, *(finding.announced_ns for finding in self.findings))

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
    """What a service's alerts mean for one monitor that learns its baseline."""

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
        holder = self.holder(monitor)
        return holder.finding(monitor) if holder else None

    def holder(self, monitor: str) -> Alert | None:
        """The alert that holds the monitor's open finding.

        Accepting moves a learnt baseline. A limit stays breached, but quietly, until it clears.
        """
        for alert in self.alerts:
            finding = alert.finding(monitor)
            if finding is None or finding.end_ns is not None or alert.withdrawn:
                continue
            if alert.accepted_ns is None or finding.found_ns is None:
                return alert
        return None

    def history(self, monitor: str) -> History:
        """Accepting an alert moves the baseline only of the monitors that were firing in it."""
        current = self.open_finding(monitor)
        since, accepted, past = 0, 0, []
        for alert, finding in self._learnt():
            if finding.end_ns is not None:
                over = alert.state == "resolved" and current is None
                if finding.monitor == monitor or over:
                    past.append((finding.start_ns, finding.end_ns))
            elif (
                alert.accepted_ns is not None
                and finding.monitor in (monitor, monitor + WORSE_SUFFIX)
                and (current is None or current.start_ns >= alert.accepted_ns)
            ):
                since, accepted = max(since, finding.start_ns), max(accepted, alert.accepted_ns)
        return History(current, since, accepted, tuple(past))

    def outages(self) -> list[Finding]:
        """The findings of outages, past and present, other than those that were accepted."""
        return [
            finding
            for alert, finding in self._learnt()
            if finding.outage and (alert.accepted_ns is None or finding.end_ns is not None)
        ]

    def latest_start(self, monitor: str, before_ns: int) -> int:
        """When the monitor's last finding before a time started, or 0 if it has none."""
        starts = [finding.start_ns for _, finding in self._learnt() if finding.monitor == monitor]
        return max((start for start in starts if start <= before_ns), default=0)

    def record(self, finding: Finding, now_ns: int, run_times: Ints | None = None) -> "Incidents":
        """Opens, joins, updates or (with `end_ns`) resolves an alert."""
        times = np.zeros(0, np.int64) if run_times is None else run_times
        alert = self.holder(finding.monitor) or self._related(finding, times)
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
        finding = _with_announcement(finding, earlier, alert, now_ns)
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
        alert = self.holder(monitor)
        if alert is None:
            return self
        others = tuple(finding for finding in alert.findings if finding.monitor != monitor)
        if others:
            return self._with(alert, others, now_ns)
        return self._put(replace(alert, withdrawn=True, resolved_ns=now_ns))

    def _learnt(self) -> Iterator[tuple[Alert, Finding]]:
        for alert in self.alerts:
            for finding in alert.findings:
                if finding.found_ns is not None and not alert.withdrawn:
                    yield alert, finding

    def _related(self, finding: Finding, times: Ints) -> Alert | None:
        for alert in reversed(self.alerts):
            if alert.withdrawn or alert.accepted_ns is not None:
                continue
            first = {*finding.culprits[:1], *alert.culprits[:1]}
            if len(first) == 2 and all(part.dimension == "version" for part in first):
                continue
            if alert.end_ns is None:
                if _release_came_between(finding, alert.lead):
                    continue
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


def _with_announcement(
    finding: Finding, earlier: Finding | None, alert: Alert, now_ns: int
) -> Finding:
    """Marks a finding that is new to its alert, or whose likeliest culprit is."""
    named = {part for other in alert.findings for part in other.announced_culprits}
    is_new = earlier is None or earlier.end_ns is not None
    told = earlier.announced_culprits if earlier else ()
    if finding.end_ns is None and (is_new or not named.issuperset(finding.culprits[:1])):
        told = tuple(dict.fromkeys([*told, *finding.culprits]))
        return replace(finding, announced_ns=now_ns, announced_culprits=told)
    announced_ns = earlier.announced_ns if earlier else 0
    return replace(finding, announced_ns=announced_ns, announced_culprits=told)


def _release_came_between(one: Finding, other: Finding) -> bool:
    """Whether the later of two changes is blamed on a release that did not cause the earlier."""
    earlier, later = sorted((one, other), key=lambda finding: finding.start_ns)
    return (
        earlier.found_ns is not None
        and earlier.start_ns < later.start_ns
        and any(p.dimension in RELEASES and p not in earlier.culprits for p in later.culprits[:1])
    )


def _precedence(finding: Finding) -> tuple[bool, int, float]:
    return finding.end_ns is not None, finding.rank, -finding.evidence


def _within(times: Ints, one_ns: int, other_ns: int, runs: int) -> bool:
    if not len(times) or min(one_ns, other_ns) < times[0]:
        return False
    return abs(int(np.searchsorted(times, one_ns) - np.searchsorted(times, other_ns))) <= runs
