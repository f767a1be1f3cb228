"""Alerts about goldspan itself, such as a judge that refuses every call.

Each component has a stream of its own, which no monitor writes to, so any thread may call these.
"""

import time

from goldspan_collector.store import Store, alerts
from goldspan_stats.drift.incidents import Finding

EVALUATOR = "goldspan"  # The service of these alerts. Their environment is the component.
EVALUATOR_PREFIX = "evaluator:"  # Of their monitors' names.


def raise_evaluator_alert(
    store: Store, component: str, problem: str, *, since_ns: int | None = None, share: float = 1.0
) -> None:
    """Opens the component's alert, or updates the one that is open.

    `problem` is a full sentence and becomes the alert's summary, so it must quote no run.
    `share` is the share of the component's work that fails.
    """
    monitor, now_ns = EVALUATOR_PREFIX + component, time.time_ns()
    before = alerts.incidents(store, EVALUATOR, component)
    known = before.open_finding(monitor)
    start_ns = known.start_ns if known else since_ns or now_ns
    finding = Finding(
        monitor=monitor,
        baseline=0,
        current=share,
        start_ns=start_ns,
        detail=problem,
        has_baseline=False,
    )
    alerts.save(store, before, before.record(finding, now_ns))


def clear_evaluator_alert(store: Store, component: str) -> None:
    """Resolves the component's alert, if it has one."""
    monitor, now_ns = EVALUATOR_PREFIX + component, time.time_ns()
    after = before = alerts.incidents(store, EVALUATOR, component)
    while after.open_finding(monitor):  # Two workers may each have opened one at the same moment.
        after = after.end(monitor, now_ns, now_ns)
    alerts.save(store, before, after)
