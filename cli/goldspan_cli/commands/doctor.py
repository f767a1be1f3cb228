"""`goldspan doctor`"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from goldspan_cli.terminal.options import LOCAL_COLLECTOR, AsJson, CollectorUrl

app = typer.Typer()


@app.command()
def doctor(
    collector: CollectorUrl = LOCAL_COLLECTOR,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="For the test span to become a run.")
    ] = 60,
    as_json: AsJson = False,
) -> None:
    """Check the collector, its store and judge, and a test span. Exits 1 if a check fails.

    It warns of what the last day's traces lack, and spends nothing.
    The span goes where the SDK would send it, by the OTEL_* variables.
    """
    from goldspan_cli.doctor_checks import examine

    checks = []
    for check in examine(collector, timeout):
        checks.append(check)
        if not as_json:
            print(f"{check.status:<8} {check.name:<10} {check.detail}", flush=True)
    all_passed = all(check.status != "failed" for check in checks)
    if as_json:
        print(
            json.dumps({"ok": all_passed, "checks": [asdict(check) for check in checks]}, indent=2)
        )
    raise typer.Exit(0 if all_passed else 1)
