"""`goldspan alerts`: list a running collector's alerts, and accept a lasting change."""

import json
from typing import Annotated, Any
from urllib.parse import quote

import typer

from goldspan_cli.terminal.console import plain
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, AsJson, CollectorUrl

app = typer.Typer(name="alerts", help="List alerts, or accept a change as the new baseline.")


@app.command("list")
def list_alerts(
    firing: Annotated[bool, typer.Option("--firing", help="Leave out resolved alerts.")] = False,
    service: Annotated[str | None, typer.Option(help="Only those of this service.")] = None,
    environment: Annotated[str | None, typer.Option(help="Only those of this environment.")] = None,
    collector: CollectorUrl = LOCAL_COLLECTOR,
    as_json: AsJson = False,
) -> None:
    """List alerts: those that fire first, then the latest first."""
    from goldspan_cli.collector_client import call

    params = {"state": "firing" if firing else None, "service": service, "environment": environment}
    alerts = call(collector, "GET", "/api/alerts", params=params).json()
    if as_json:
        print(json.dumps(alerts, indent=2))
    else:
        print("\n\n".join(map(_describe, alerts)) or "No alerts.")


@app.command()
def accept(
    alert_id: Annotated[str, typer.Argument(metavar="ID", help="As `alerts list` shows it.")],
    collector: CollectorUrl = LOCAL_COLLECTOR,
    as_json: AsJson = False,
) -> None:
    """Resolve an alert, and make the traffic since its start the baseline."""
    from goldspan_cli.collector_client import call

    alert = call(collector, "POST", f"/api/alerts/{quote(alert_id, safe='')}/accept").json()
    print(json.dumps(alert, indent=2) if as_json else _describe(alert))


def _describe(alert: dict[str, Any]) -> str:
    stream = "/".join(filter(None, (alert["service"], alert["environment"]))) or "unnamed service"
    state = "accepted" if alert["accepted"] else alert["state"]
    others = [each["summary"] for each in alert["findings"] if each["monitor"] != alert["monitor"]]
    modes = alert["failure_modes"][:3]
    facts = {
        "started": alert["started"],
        "ended": alert["ended"],
        "culprits": ", ".join(f"{each['dimension']} {each['value']}" for each in alert["culprits"]),
        "failures": "; ".join(f"{each['id']} {each.get('title', each['label'])}" for each in modes),
        "also": "; ".join(others),
        "examples": " ".join(alert["examples"]),
    }
    lines = [f"{alert['id']}  {state}  {stream}: {alert['summary']}"]
    lines += [f"  {name:<9} {text}" for name, text in facts.items() if text]
    return "\n".join(map(plain, lines))
