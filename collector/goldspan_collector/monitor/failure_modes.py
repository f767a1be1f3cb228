"""Alerts on failure modes that are new or have come back, and the modes behind every alert.

An alert holds a mode's id and its label, and never its text, which may quote a conversation.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from goldspan_collector.monitor.checks import LIMIT_SUFFIX
from goldspan_collector.monitor.config import NEW_FAILURE, REGRESSED_FAILURE, MonitorsConfig
from goldspan_collector.store import Store, failures
from goldspan_collector.store.failure_monitors import (
    Sighting,
    Sightings,
    first_sightings,
    sightings,
)
from goldspan_collector.store.failures import ModeState
from goldspan_collector.store.monitors import ScoredTraffic, ServiceStream, Window
from goldspan_scorers.failures.grouping import OTHER_SUFFIX
from goldspan_stats.drift.incidents import WORSE_SUFFIX, Alert, Finding, Incidents, ModeRise
from goldspan_stats.drift.traffic import DAY_NS, Ints, Slice
from goldspan_stats.failure_modes import NEW_MODE_CONVERSATIONS, is_new, log_ratio

_RANK = 90  # Any other finding heads the alert.
_LISTED, _LEAST_PART = 5, 0.03  # Of an alert's modes: how many, and their least part of the rise.
# The evidence that a mode rose, if the alert's own monitor counts it, and if it does not.
_RELATED_EVIDENCE, _OTHER_EVIDENCE = 2.0, 6.0
_BASELINE_RUNS = 500
# A new mode is gone after this many runs without it, in which this many would be expected.
_GONE_RUNS, _GONE_EXPECTED = 30, 7
_MONITORS_OF_KIND = {
    "run_error": ("errors", "no_answer"),
    "model_error": ("errors", "model_errors", "no_answer", "failover"),
    **dict.fromkeys(("tool_error", "unknown_tool", "invalid_arguments"), ("errors", "tool_errors")),
}


class FailureMonitor:
    def __init__(self, config: MonitorsConfig, store: Store) -> None:
        self._config, self._store = config, store
        self._old: set[tuple[ServiceStream, str]] = set()  # Seen before the runs that are read.

    def check(
        self,
        latest: Mapping[ServiceStream, Window],
        traffic: Mapping[ServiceStream, ScoredTraffic],
        incidents: Mapping[ServiceStream, Incidents],
        now_ns: int,
    ) -> tuple[dict[ServiceStream, Incidents], list[ModeState]]:
        """Returns the alerts, and the states of modes that have regressed, to be stored second."""
        if not incidents:
            return {}, []
        seen = sightings(self._store, {stream: latest[stream].period for stream in incidents})
        idle = not any(seen.values()) and not any(each.alerts for each in incidents.values())
        if idle:
            return dict(incidents), []
        states = failures.states(self._store)
        checks = {
            stream: _StreamModes(
                traffic[stream], latest[stream], seen[stream], states, each, now_ns
            )
            for stream, each in incidents.items()
        }
        regressed = {s.id: s for check in checks.values() for s in check.regressions(self._config)}
        if NEW_FAILURE not in self._config.ignore:
            self._find_new(checks)
        return {stream: check.finish() for stream, check in checks.items()}, [*regressed.values()]

    def _find_new(self, checks: Mapping[ServiceStream, "_StreamModes"]) -> None:
        """Only a mode that looks new among the latest runs is looked up in all of history."""
        least = self._config.min_rate_rise
        suspects = [
            (stream, mode)
            for stream, check in checks.items()
            for mode in check.seen
            if (stream, mode) not in self._old and check.looks_new(mode, least)
        ]
        if not suspects:
            return
        services, modes = {s.service for s, _ in suspects}, {mode for _, mode in suspects}
        first = first_sightings(self._store, services, modes)
        for stream, mode in suspects:
            check = checks[stream]
            if first.get((stream, mode), 0) < check.seen[mode][0].time_ns:
                self._old.add((stream, mode))
            elif (stream, "") in first and check.looks_new(mode, least, first[stream, ""]):
                check.announce(NEW_FAILURE, mode, check.seen[mode])


class _StreamModes:
    """The failure modes among one stream's latest runs."""

    def __init__(
        self,
        traffic: ScoredTraffic,
        window: Window,
        seen: Sightings,
        states: Mapping[str, ModeState],
        incidents: Incidents,
        now_ns: int,
    ) -> None:
        self._traffic, self._states, self._now_ns = traffic, states, now_ns
        self._since_ns, self._incidents = window.period.since_ns, incidents
        self._times = traffic.runs.time_ns[traffic.runs.time_ns >= self._since_ns]
        self._last_ns = int(traffic.runs.time_ns[-1])
        within = ((m, [s for s in own if s.time_ns <= self._last_ns]) for m, own in seen.items())
        self.seen = {mode: own for mode, own in within if own}
        self._regressed_now: set[str] = set()

    def looks_new(self, mode: str, least_share: float, known_since_ns: int = 0) -> bool:
        seen = self.seen[mode]
        if len(seen) < NEW_MODE_CONVERSATIONS or self._state(mode).state != "open":
            return False
        if seen[0].label.endswith(OTHER_SUFFIX) or self._share(seen) < least_share:
            return False
        # Only the runs that a scorer judged could have shown what it sees.
        for scorer in {name for each in seen for name in each.scorers}:
            own, times = [each for each in seen if scorer in each.scorers], self._judged(scorer)
            start, first = np.searchsorted(times, [known_since_ns, seen[0].time_ns]).tolist()
            conversations, users = {s.conversation for s in own}, {s.user for s in own}
            if is_new(len(conversations), len(users), max(first - start, 0), len(times) - first):
                return not (self._is_gone(seen) or self._is_reported(mode, seen))
        return False

    def regressions(self, config: MonitorsConfig) -> Iterator[ModeState]:
        for mode in self.seen:
            state = self._state(mode)
            if state.state == "resolved" and (again := self._since_the_fix(mode)):
                self._regressed_now.add(mode)
                if REGRESSED_FAILURE not in config.ignore:
                    earlier = self._incidents.end(
                        f"{REGRESSED_FAILURE}:{mode}", self._last_ns, self._now_ns
                    )
                    self._incidents = earlier
                    self.announce(REGRESSED_FAILURE, mode, again)
                yield replace(state, state="regressed")

    def announce(self, monitor: str, mode: str, seen: Sequence[Sighting]) -> None:
        runs, version = self._traffic.runs, Slice("version", seen[0].version)
        earlier = runs.inside(version)[runs.time_ns < seen[0].time_ns]
        is_release = all(each.version == version.value for each in seen) and (
            monitor == REGRESSED_FAILURE or 2 * earlier.sum() < len(earlier)
        )
        finding = Finding(
            monitor=f"{monitor}:{mode}",
            baseline=0,
            current=self._share(seen),
            start_ns=seen[0].time_ns,
            culprits=(version,) if version.value and is_release else (),
            examples=tuple({each.conversation: each.run_id for each in seen}.values())[:5],
            detail=self._label(mode),
            rank=_RANK,
            has_baseline=False,
        )
        self._incidents = self._incidents.record(finding, self._now_ns, runs.time_ns)

    def finish(self) -> Incidents:
        """Updates or ends the findings about modes, and lists each firing alert's modes."""
        findings = [finding for alert in self._incidents.alerts for finding in alert.findings]
        for finding in findings:
            monitor, _, mode = finding.monitor.partition(":")
            if monitor in (NEW_FAILURE, REGRESSED_FAILURE) and finding.end_ns is None:
                self._follow(finding, monitor, mode)
        alerts = (
            replace(alert, modes=self._rises(alert)) if alert.state == "firing" else alert
            for alert in self._incidents.alerts
        )
        return replace(self._incidents, alerts=tuple(alerts))

    def _follow(self, finding: Finding, monitor: str, mode: str) -> None:
        state = self._state(mode)
        if monitor == NEW_FAILURE:
            seen = self.seen.get(mode, [])
            over = state.state != "open" or not seen or self._is_gone(seen)
        else:  # Even one run is news, so it stays for someone to see.
            seen = self._since_the_fix(mode)
            quiet_ns = self._last_ns - (seen[-1].time_ns if seen else finding.start_ns)
            decided = state.state != "regressed" and mode not in self._regressed_now
            over = decided or bool(state.merged_into) or quiet_ns > DAY_NS
        if over:
            self._incidents = self._incidents.end(finding.monitor, self._last_ns, self._now_ns)
        elif seen and self._incidents.open_finding(finding.monitor):
            current = replace(finding, current=self._share(seen), detail=self._label(mode))
            self._incidents = self._incidents.record(current, self._now_ns)

    def _rises(self, alert: Alert) -> tuple[ModeRise, ...]:
        before = int(np.searchsorted(self._times, alert.start_ns))
        during = len(self._times) - before
        lost_baseline = before < _BASELINE_RUNS and self._traffic.runs.time_ns[0] < self._since_ns
        if not during or (lost_baseline and alert.modes):
            return alert.modes
        watched, found = {_watched(finding) for finding in alert.findings}, {}
        for mode, seen in self.seen.items():
            after = sum(each.weight for each in seen if each.time_ns >= alert.start_ns)
            weights = _by_conversation(seen)
            earlier = sum(weights) - after
            baseline, current = min(earlier / before, 1) if before else None, min(after / during, 1)
            if current <= (baseline or 0):
                continue
            related = not watched.isdisjoint(_monitors_of(seen))
            if watched & {f"{NEW_FAILURE}:{mode}", f"{REGRESSED_FAILURE}:{mode}"}:
                listed = True
            elif before and (alert.lead.has_baseline or not related):
                unit = sum(weight * weight for weight in weights) / sum(weights)
                evidence = log_ratio((after, during), (earlier, before), unit)
                listed = evidence >= (_RELATED_EVIDENCE if related else _OTHER_EVIDENCE)
            else:
                listed = related
            if listed:
                found[ModeRise(mode, self._label(mode), baseline, current)] = current - (
                    baseline or 0
                )
        ranked = sorted(found, key=lambda rise: (-found[rise], rise.id))[:_LISTED]
        return tuple(rise for rise in ranked if found[rise] >= _LEAST_PART * sum(found.values()))

    def _since_the_fix(self, mode: str) -> list[Sighting]:
        state, service = self._state(mode), self._incidents.service
        return [
            each
            for each in self.seen.get(mode, ())
            if (
                f"{service}\t{each.version}" not in state.old_versions
                if each.version
                else each.time_ns > state.resolved_ns
            )
        ]

    def _is_reported(self, mode: str, seen: Sequence[Sighting]) -> bool:
        """Whether it has had an alert, or is listed in that of a rate which counts it."""
        monitors = _monitors_of(seen)
        return any(
            finding.monitor == f"{NEW_FAILURE}:{mode}"
            or (
                _watched(finding) in monitors
                and any(rise.id == mode for rise in self._modes_now(alert))
            )
            for alert in self._incidents.alerts
            if not alert.withdrawn
            for finding in alert.findings
        )

    def _modes_now(self, alert: Alert) -> tuple[ModeRise, ...]:
        return self._rises(alert) if alert.state == "firing" else alert.modes

    def _is_gone(self, seen: Sequence[Sighting]) -> bool:
        ends = [seen[0].time_ns, seen[-1].time_ns]
        first, last = np.searchsorted(self._times, ends, "right").tolist()
        without = len(self._times) - last
        expected = without * len(_by_conversation(seen)) / (last - first + 1)
        return bool(without >= _GONE_RUNS and expected >= _GONE_EXPECTED)

    def _share(self, seen: Sequence[Sighting]) -> float:
        """Of the runs since the first of these."""
        runs = len(self._times) - int(np.searchsorted(self._times, seen[0].time_ns))
        return min(sum(each.weight for each in seen) / max(runs, 1), 1)

    def _judged(self, scorer: str) -> Ints:
        if not scorer:
            return self._times
        times, columns = self._traffic.runs.time_ns, self._traffic.scorers.get(scorer)
        return (
            times[np.isfinite(columns.failed) & (times >= self._since_ns)] if columns else times[:0]
        )

    def _state(self, mode: str) -> ModeState:
        return self._states.get(mode) or ModeState(id=mode)

    def _label(self, mode: str) -> str:
        return self._state(mode).name or self.seen[mode][0].label


def _watched(finding: Finding) -> str:
    name = finding.monitor.removesuffix(LIMIT_SUFFIX).removesuffix(WORSE_SUFFIX)
    return name.removesuffix("_scorer")


def _monitors_of(seen: Sequence[Sighting]) -> set[str]:
    """The monitors whose rates count this mode."""
    scorers = {name for each in seen for name in each.scorers if name}
    return scorers.union(_MONITORS_OF_KIND.get(seen[0].kind, ()))


def _by_conversation(seen: Sequence[Sighting]) -> list[float]:
    weights: dict[str, float] = defaultdict(float)
    for each in seen:
        weights[each.conversation] += each.weight
    return list(weights.values())
