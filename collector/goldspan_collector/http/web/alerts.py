"""An alert's page: what broke, since when, for whom, and examples."""

import time
from dataclasses import replace

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.http.web.alert_chart import PANELS, chart_of, watched_by
from goldspan_collector.http.web.claims import exchange
from goldspan_collector.http.web.drawing import draw
from goldspan_collector.http.web.pages import page_router, render
from goldspan_collector.http.web.scope import (
    MINUTE_NS,
    PageScope,
    choices,
    is_scripted,
    stamp,
    whole_minutes,
)
from goldspan_collector.monitor.config import NEW_FAILURE, REGRESSED_FAILURE
from goldspan_collector.monitor.evaluator import EVALUATOR_PREFIX
from goldspan_collector.monitor.meanings import meaning_of
from goldspan_collector.monitor.messages import summary
from goldspan_collector.queries.alerts import accept_alert, find_alert, list_alerts, mode_titles
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.store import Store, alerts, browse, monitors, selection
from goldspan_collector.store.filters import dimensions_of, with_slices
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period
from goldspan_dashboards.sql import NONE
from goldspan_stats.drift.incidents import Alert
from goldspan_stats.drift.traffic import Slice

router = page_router()

_MAX_CULPRITS = 6
_MAX_EXAMPLES = 4


@router.get("/alerts")
def alert_list(
    request: Request, collector: CollectorDep, period: PeriodDep, filters: FiltersDep
) -> Response:
    store = collector.store
    stream = {name: value for name, value in filters.items() if name in ("service", "environment")}
    listed = list_alerts(store, period, stream)
    services = {alert["service"] for alert in listed} - {None}
    return render(
        request,
        "alerts",
        alerts=listed,
        choices=choices(store, period, filters),
        ignored=[name for name in dimensions_of(filters) if name not in stream],
        scripted=any(is_scripted(store, Period(), {"service": each}) for each in services),
    )


@router.get("/alerts/{alert_id}")
def alert_page(request: Request, collector: CollectorDep, alert_id: str) -> Response:
    store = collector.store
    alert = find_alert(store, alert_id)
    monitor = watched_by(alert.lead)
    stream = {"service": alert.service or NONE, "environment": alert.environment or NONE}
    if monitor.startswith("canary:"):  # Its environment is one that no run has.
        del stream["environment"]
    elif monitor.startswith(EVALUATOR_PREFIX):  # It concerns every service.
        stream = {}
    scope = PageScope(_around(store, alert), stream)
    during = Period(alert.start_ns, alert.end_ns + 1 if alert.end_ns else Period().until_ns)
    query = {**stream, "since": stamp(during.since_ns)}
    if alert.end_ns:
        query["until"] = stamp(during.until_ns + 10**6)

    meaning = meaning_of(alert.lead.monitor)
    scorers = browse.scorers(store, during)
    shown = [chart_of(alert.lead, scorers), PANELS["volume-by-version"]]
    examples = alert.lead.examples[:_MAX_EXAMPLES]
    found = look_up(store, collector.prices, examples)
    traffic, culprits = Selection(period=during, filters=stream), alert.culprits[:_MAX_CULPRITS]
    others = [each for each in alert.findings if each is not alert.lead]
    return render(
        request,
        "alert",
        alert=alert,
        findings=[summary(each) for each in (alert.lead, *others)],
        meaning=meaning.sentence,
        titles=mode_titles(store, [alert]),
        scope=scope,
        drawn=draw(store, shown, scope),
        traffic=selection.count(store, traffic),
        culprits=[(part, selection.count(store, _within(traffic, part))) for part in culprits],
        examples=[(found[k].row, exchange(found[k])) for k in examples if k in found],
        during=query,
        symptom=_symptom(monitor, scorers),
        deliveries=alerts.deliveries(store, [alert.id]),
        scripted=is_scripted(store, scope.period, stream),
    )


@router.post("/alerts/{alert_id}/accept")
def accept(collector: CollectorDep, alert_id: str) -> Response:
    return RedirectResponse(f"/alerts/{accept_alert(collector.store, alert_id)['id']}", 303)


def _within(traffic: Selection, part: Slice) -> Selection:
    return replace(traffic, filters=with_slices(traffic.filters, ["=".join(part)]))


def _around(store: Store, alert: Alert) -> Period:
    """The incident, with twice as long before it for comparison, as far as there are runs."""
    # A silence, or a failing canary, starts after the newest run.
    stream = monitors.ServiceStream(alert.service, alert.environment)
    latest = monitors.last_windows(store, {stream: [Period()]}, 1).get(stream)
    newest_ns = latest[0].period.since_ns if latest else 0
    end_ns = alert.end_ns or (newest_ns if newest_ns > alert.start_ns else time.time_ns())
    length_ns = max(end_ns - alert.start_ns, 10 * MINUTE_NS)
    wide = whole_minutes(alert.start_ns - 2 * length_ns, end_ns)
    after_ns = length_ns // 2 if alert.end_ns else 0
    return whole_minutes(browse.oldest(store, wide) or wide.since_ns, end_ns + after_ns)


def _symptom(monitor: str, scorers: list[str]) -> dict[str, str]:
    """The filter of the run list that leaves the runs which the monitor counts as bad."""
    name, _, mode_id = monitor.partition(":")
    if name in (NEW_FAILURE, REGRESSED_FAILURE):
        return {"failure": mode_id}
    if monitor == "errors":
        return {"raised": "true"}
    if (scorer := monitor.removesuffix("_scorer")) in scorers:
        return {"failed": scorer}
    return {"errors": "true"} if monitor == "tool_errors" else {}
