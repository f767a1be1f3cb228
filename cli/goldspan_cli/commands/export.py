"""`goldspan export`"""

from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal import options
from goldspan_cli.terminal.filters import Filters, with_filters
from goldspan_cli.terminal.paths import check_outputs, whole_output
from goldspan_traces import InputError

app = typer.Typer()


@app.command()
@with_filters
def export(
    filters: Filters,
    trace_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="These runs or traces. Or search with the options."),
    ] = None,
    alert: Annotated[str | None, typer.Option(metavar="ID", help="This alert's examples.")] = None,
    failed: Annotated[
        str | None, typer.Option(metavar="SCORER", help="Runs that failed this scorer.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many, the latest.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Instead of standard output; may end in .gz."),
    ] = None,
    collector: options.CollectorUrl = options.LOCAL_COLLECTOR,
) -> None:
    """Write runs from a collector as OTLP/JSON lines."""
    from goldspan_cli.collector_client import stream

    check_outputs(out)
    search = {"failed": failed, **filters}
    if (trace_ids or alert) and any(search.values()):
        raise InputError("Give ids or --alert, or search with the other options, but not both.")
    params = {"trace_id": trace_ids or None, "alert": alert, "limit": limit, **search}
    with stream(collector, "GET", "/api/export", params=params) as response:
        chunks = response.iter_bytes()
        if not (first := next(chunks, None)):
            hint = f"; is {failed!r} a scorer's name, as on a run's page?" if failed else ""
            raise InputError(f"No run matches, so nothing was exported{hint}.")
        with whole_output(out) as output:
            output.write(first)
            output.writelines(chunks)
