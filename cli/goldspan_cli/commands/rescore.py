"""`goldspan rescore`"""

from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import confirm, counted, progress_bar

app = typer.Typer()


@app.command()
def rescore(
    context: typer.Context,
    scorer: Annotated[str, typer.Option(metavar="NAME", help="One of the collector's scorers.")],
    since: options.Since = None,
    until: options.Until = None,
    service: options.Service = None,
    environment: options.Environment = None,
    version: options.Version = None,
    model: options.Model = None,
    intent: options.Intent = None,
    user: options.User = None,
    slice: options.Slices = None,
    yes: Annotated[bool, typer.Option("--yes", help="Spend money without asking.")] = False,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
) -> None:
    """Score stored runs with a new or changed scorer. If interrupted, run it again."""
    from goldspan_cli.collector_client import call

    params = {"scorer": scorer, **options.filters_of(context)}
    plan = call(collector, "GET", "/api/rescore", params=params).json()
    if not plan["runs"]:
        print(f"No run in this range lacks the current version of {scorer}, unless it has expired.")
        return
    cost = f"an estimated ${plan['cost_usd']:,.4f}" if plan["cost_usd"] else "no cost"
    print(f"This score is missing on {counted(plan['runs'], 'run')} that it applies to.")
    print(f"{scorer} will see about {plan['judged']:,} of them, at {cost}.")
    if plan["cost_usd"] and not yes:
        confirm("Spend that from the daily budget?", unasked="this spends from the daily budget")

    done = 0
    with progress_bar("Scoring") as advance:
        while (page := call(collector, "POST", "/api/rescore", params=params).json())["next"]:
            done += page["runs"]
            advance(min(done, plan["runs"]), plan["runs"])
            params["after"] = page["next"]
    print("Done. The collector works off sampled runs in the background.")
