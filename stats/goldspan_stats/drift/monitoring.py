"""One check of one service: its monitors' readings, and the alerts that follow from them.

The collector and the simulations both go through this class.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from goldspan_stats.drift.changes import ALARM
from goldspan_stats.drift.incidents import WORSE_SUFFIX, History, Incidents
from goldspan_stats.drift.metrics import EITHER_UNANSWERED, FAILURES, UNANSWERED, UNRECOVERED_SUFFIX
from goldspan_stats.drift.mix import watch_mix
from goldspan_stats.drift.series import MonitoredMetric
from goldspan_stats.drift.traffic import Mask, Traffic
from goldspan_stats.drift.watch import CURRENT_RUNS, MonitorReading, watch

MonitorState = Literal["learning", "quiet", "firing", "accepted"]

_CAUSES = (*FAILURES, *UNANSWERED)  # These are watched first, as the others depend on them.
# Agents that make many calls recover from a failed one in most runs. A service is taken to be such
# an agent if it does so in more than this share of its earliest runs.
_ROUTINE_RECOVERY, _EARLIEST_RUNS = 0.25, 50
_TOGETHER_FACTOR = 1.5  # On the threshold, as two ordinary rates add up to a high one.


class ServiceCheck:
    def __init__(
        self, runs: Traffic, incidents: Incidents, now_ns: int, threshold: float = ALARM
    ) -> None:
        self.incidents = incidents
        self.readings: list[MonitorReading] = []
        self._runs, self._now_ns, self._threshold = runs, now_ns, threshold

    def watch(self, metrics: Sequence[tuple[MonitoredMetric, Traffic]]) -> None:
        """Checks each metric in its traffic, which is all runs or a scorer's sample of them."""
        first = [each for each in metrics if each[0].name in _CAUSES]
        self.add(reading for each in first for reading in self._watch(*each))
        self.add(self._watch_together([each for each in first if each[0].name in UNANSWERED]))
        others = [each for each in metrics if each[0].name not in _CAUSES]
        self.add(
            reading
            for metric, traffic in others
            for reading in self._watch(metric, self._without_outages(traffic, metric.name))
        )

    def watch_mix(self, metric: MonitoredMetric, dimension: str) -> None:
        """Checks the mix of a dimension's values. Call it after `watch`, which finds outages."""
        unanswered = self._unanswered(self._runs)
        runs = self._runs.take(~unanswered) if 0 < unanswered.mean() < 1 else self._runs
        self.add([watch_mix(runs, metric, dimension, self.incidents.history(metric.name))])

    def add(self, readings: Iterable[MonitorReading]) -> None:
        """Opens, updates and resolves alerts as these readings say."""
        # Open findings go first, earliest first, so that the others can find the alert to join.
        for reading in sorted(readings, key=_order):
            self.readings.append(reading)
            if reading.withdrawn:
                self.incidents = self.incidents.withdraw(reading.monitor, self._now_ns)
            if reading.finding:
                times = self._runs.time_ns
                self.incidents = self.incidents.record(reading.finding, self._now_ns, times)

    def state(self, reading: MonitorReading) -> MonitorState:
        """A monitor is "accepted" until it has had a full window of runs since the acceptance."""
        if holder := self.incidents.holder(reading.monitor):
            return "firing" if holder.accepted_ns is None else "accepted"
        accepted_ns = self.incidents.history(reading.monitor).accepted_ns
        if accepted_ns and (self._runs.time_ns >= accepted_ns).sum() < CURRENT_RUNS:
            return "accepted"
        return "learning" if reading.baseline is None else "quiet"

    def _watch(self, metric: MonitoredMetric, traffic: Traffic) -> Iterator[MonitorReading]:
        """The monitor's reading and, during its incident, that of a second rise on top of it."""
        reading, traffic = self._first_reading(metric, traffic)
        yield reading
        name = metric.name + WORSE_SUFFIX
        history, first = self.incidents.history(name), reading.finding
        if first and first.end_ns is None and not first.subject:
            since_ns = first.start_ns
        elif history.open:
            since_ns = self.incidents.latest_start(metric.name, history.open.start_ns)
        else:
            return
        second = watch(
            replace(traffic, values={name: traffic.values[metric.name]}),
            replace(metric, name=name, intolerable_rate=None),
            replace(history, since_ns=max(history.since_ns, since_ns)),
            self._threshold,
        )
        if second.finding or history.open:
            yield second

    def _watch_together(
        self, parts: Sequence[tuple[MonitoredMetric, Traffic]]
    ) -> Iterator[MonitorReading]:
        """Finds an outage in which some runs raise and others give no answer, too few of each."""
        own = self.incidents.history(EITHER_UNANSWERED)
        histories = [self.incidents.history(metric.name) for metric, _ in parts]
        if len(parts) < len(UNANSWERED) or any(each is not self._runs for _, each in parts):
            return
        failed = [traffic.values[metric.name] == 1 for metric, traffic in parts]
        if not own.open and (any(each.open for each in histories) or not all(map(np.any, failed))):
            return
        histories.append(own)
        history = History(
            own.open,
            max(each.since_ns for each in histories),
            max(each.accepted_ns for each in histories),
            tuple(span for each in histories for span in each.incidents),
        )
        reading = watch(
            replace(self._runs, values={EITHER_UNANSWERED: 1.0 * np.any(failed, axis=0)}),
            replace(parts[0][0], name=EITHER_UNANSWERED, by_slice=False, version="", rank=0),
            history,
            _TOGETHER_FACTOR * self._threshold,
        )
        if own.open or (reading.finding and reading.finding.outage):
            yield reading

    def _first_reading(
        self, metric: MonitoredMetric, traffic: Traffic
    ) -> tuple[MonitorReading, Traffic]:
        """Returns the reading, and the traffic with the column that it rests on.

        Where recovering from a failed call is routine, the share of runs with one can neither show
        an outage nor rise. The runs that did not recover are then watched as well.
        """
        name, history = metric.name, self.incidents.history(metric.name)
        unrecovered = traffic.values.get(name + UNRECOVERED_SUFFIX)
        if unrecovered is None:
            return watch(traffic, metric, history, self._threshold), traffic
        narrowed = replace(traffic, values={name: unrecovered})
        strict = replace(metric, version=UNRECOVERED_SUFFIX)
        if history.open and history.open.version == strict.version:
            return watch(narrowed, strict, history, self._threshold), narrowed
        recovered = (traffic.values[name] - unrecovered)[np.isfinite(unrecovered)][:_EARLIEST_RUNS]
        routine = recovered.sum() > _ROUTINE_RECOVERY * len(recovered)
        lenient = replace(metric, intolerable_rate=None) if routine else metric
        reading = watch(traffic, lenient, history, self._threshold)
        if routine and not reading.finding and not history.open:
            second = watch(narrowed, strict, history, self._threshold)
            return (second, narrowed) if second.finding else (reading, traffic)
        return reading, traffic

    def _without_outages(self, traffic: Traffic, name: str) -> Traffic:
        """Blanks a column for the runs that went unanswered in an outage."""
        unanswered = self._unanswered(traffic)
        if not unanswered.any():
            return traffic
        return replace(traffic, values={name: np.where(unanswered, np.nan, traffic.values[name])})

    def _unanswered(self, traffic: Traffic) -> Mask:
        """The runs that went unanswered in an outage.

        Such runs are fast and cheap, make no claim and call no tool. They would blame the outage
        on the tools that are no longer called, and in a baseline they would make the recovery look
        like a regression.
        """
        unanswered = np.zeros(len(traffic), dtype=np.bool_)
        for finding in self.incidents.outages():
            during = traffic.time_ns >= finding.start_ns
            if finding.end_ns is not None:
                during &= traffic.time_ns < finding.end_ns
            for name in UNANSWERED:
                if finding.monitor in (name, EITHER_UNANSWERED) and name in traffic.values:
                    unanswered |= during & (traffic.values[name] == 1)
        return unanswered


def _order(reading: MonitorReading) -> tuple[bool, int]:
    finding = reading.finding
    return (finding.end_ns is not None, finding.start_ns) if finding else (False, 0)
