"""`goldspan reprice`"""

from collections import defaultdict

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.console import progress_bar
from goldspan_cli.terminal.filters import Filters, with_filters

app = typer.Typer()


@app.command()
@with_filters
def reprice(
    filters: Filters,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
) -> None:
    """Apply the collector's current prices to stored runs. If interrupted, run it again."""
    from goldspan_cli.collector_client import call

    params = dict(filters)
    sums: dict[str, float] = defaultdict(int)
    with progress_bar("Pricing") as advance:
        while (page := call(collector, "POST", "/api/reprice", params=params).json())["next"]:
            params["after"] = page.pop("next")
            for name, value in page.items():
                sums[name] += value or 0
            advance(int(sums["runs"]), int(sums["total"]))
    added = sums["added_usd"]
    change = f"{'fell' if added < 0 else 'rose'} by ${abs(added):,.4f}"
    if sums["changed"]:
        print(f"The cost of {sums['changed']:,} of {sums['runs']:,} runs changed, and {change}.")
    else:
        print(
            f"The cost of none of {sums['runs']:,} runs changed. If you have edited [prices], "
            "check in the collector's log that it has read the new configuration."
        )
    if sums["unpriced_calls"]:
        print(f"{sums['unpriced_calls']:,} model calls still have no price or no token counts.")
    if sums["skipped"]:
        print(
            f"{sums['skipped']:,} runs from version 0.1 keep their cost: their spans have expired."
        )
