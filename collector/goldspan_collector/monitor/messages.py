"""An alert as JSON, for the API and webhooks, and as a Slack message."""

from decimal import Decimal
from html import escape
from typing import Any

from goldspan_collector.monitor.evaluator import EVALUATOR_PREFIX
from goldspan_collector.monitor.meanings import meaning_of
from goldspan_collector.times import iso
from goldspan_stats.drift.incidents import WORSE_SUFFIX, Alert, Finding
from goldspan_stats.drift.metrics import UNRECOVERED_SUFFIX
from goldspan_stats.drift.traffic import Slice
from goldspan_text.quantities import dollars


def as_json(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "state": alert.state,
        "service": alert.service or None,
        "environment": alert.environment or None,
        **_finding(alert.lead),
        "culprits": _culprits(alert.culprits),
        "failure_modes": [rise._asdict() for rise in alert.modes],
        "started": iso(alert.start_ns),
        "ended": _moment(alert.end_ns),
        "opened": iso(alert.opened_ns),
        "updated": iso(alert.updated_ns),
        "resolved": _moment(alert.resolved_ns),
        "accepted": alert.accepted_ns is not None,
        "findings": [_finding(finding) for finding in alert.findings],
    }


def as_slack(alert: Alert, public_url: str | None, told_ns: int | None = None) -> dict[str, Any]:
    """`told_ns` is the alert's `updated_ns` in the last message, if this one follows another."""

    def plain(text: str) -> str:
        # Values come from traces, and Slack reads <!channel> or <address|text> as commands.
        return escape(" ".join(text.split()), quote=False)

    def link(key: str, kind: str = "runs") -> str:
        return f"<{public_url.rstrip('/')}/{kind}/{key}|{key}>" if public_url else key

    state = "Accepted" if alert.accepted_ns else "Withdrawn" if alert.withdrawn else alert.state
    heading = state.capitalize()
    news = [f for f in alert.findings if told_ns is not None and f.announced_ns > told_ns]
    if state == "firing" and news:
        heading = "Updated"
    stream = "/".join(filter(None, (alert.service, alert.environment))) or "unnamed service"
    lines = [f"*{heading}* in {plain(stream)}: {plain(summary(alert.lead))}"]
    lines.append(f"Started: {iso(alert.start_ns)}")
    if alert.culprits:
        named = ", ".join(f"{part.dimension} {part.value}" for part in alert.culprits[:5])
        lines.append(f"Likeliest culprits: {plain(named)}")
    for rise in alert.modes[:3]:
        before = "" if rise.baseline is None else f"{rise.baseline:.1%} to "
        share = f"{before}{rise.current:.1%} of runs"
        lines.append(f"Failure mode {link(rise.id, 'failures')}: {plain(rise.label)}, {share}")
    for finding in alert.findings:
        if finding is not alert.lead:
            label = "Ended" if finding.end_ns else "New" if finding in news else "Also"
            lines.append(f"{label}: {plain(summary(finding))}")
    if alert.lead.examples:
        lines.append(f"Examples: {', '.join(map(link, alert.lead.examples))}")
    lines.append(f"Alert {link(alert.id, 'alerts')}")
    return {"text": "\n".join(lines)}


def summary(finding: Finding) -> str:
    if finding.monitor.startswith(EVALUATOR_PREFIX):
        return finding.detail
    before, after = (_figure(value, finding.unit) for value in (finding.baseline, finding.current))
    learnt = finding.found_ns is not None
    change = f"went from {before} to {after}" if learnt else f"is at {after}, against {before}"
    if finding.monitor.endswith(WORSE_SUFFIX):
        change = f"rose again, from {before} to {after}"
    if not finding.has_baseline:
        change = f"is at {after}"
    figure = meaning_of(finding.monitor).figure  # "grounding went up" would read as good news.
    details = [finding.detail] if finding.detail else []
    if finding.version == UNRECOVERED_SUFFIX:
        details.append("counting only runs in which no retry worked")
    return f"{figure} {change}" + (f" ({'; '.join(details)})" if details else "")


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "monitor": finding.monitor,
        "summary": summary(finding),
        "baseline": finding.baseline,
        "current": finding.current,
        "unit": finding.unit or None,
        "started": iso(finding.start_ns),
        "ended": _moment(finding.end_ns),
        "culprits": _culprits(finding.culprits),
        "examples": list(finding.examples),
    }


def _culprits(parts: tuple[Slice, ...]) -> list[dict[str, str]]:
    return [part._asdict() for part in parts]


def _moment(time_ns: int | None) -> str | None:
    return None if time_ns is None else iso(time_ns)


def _figure(value: float, unit: str) -> str:
    if unit == "share":
        return f"{value:.1%}"
    if unit == "usd":
        # A third digit tells a small amount from the limit that it has just passed.
        return f"${Decimal(f'{value:.3g}'):f}" if 0 < value < 0.0999 else dollars(value)
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{number} {unit}".strip()
