"""`goldspan rescore`"""

from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import confirm, counted, progress_bar
from goldspan_cli.terminal.filters import Filters, with_filters

app = typer.Typer()


@app.command()
@with_filters
def rescore(
    filters: Filters,
    scorer: Annotated[str, typer.Option(metavar="NAME", help="One of the collector's scorers.")],
    yes: Annotated[bool, typer.Option("--yes", help="Spend money without asking.")] = False,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
) -> None:
    """Score stored runs with a new or changed scorer. If interrupted, run it again."""
    from goldspan_cli.collector_client import call

    params = {"scorer": scorer, **filters}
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
