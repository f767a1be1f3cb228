"""`goldspan import`"""

from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal.console import counted
from goldspan_cli.terminal.options import LOCAL_COLLECTOR, CollectorUrl
from goldspan_traces import InputError

app = typer.Typer()


@app.command("import")
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Traces in OTLP, or Jaeger's or Tempo's JSON."),
    ],
    collector: CollectorUrl = LOCAL_COLLECTOR,
) -> None:
    """Load trace files into a collector. Loading one twice changes nothing."""
    from goldspan_cli.collector_client import send_otlp
    from goldspan_traces.otlp.codec import encode_json
    from goldspan_traces.otlp.files import read_records

    # Read through once first, so that a broken file stops the command before anything is sent.
    traces = {record.trace_id for path in files for record in read_records(path)}
    if not traces:
        raise InputError(f"There are no spans in {', '.join(map(str, files))}.")
    for path in files:
        for line in encode_json(read_records(path)):
            route = "/v1/logs" if line.startswith('{"resourceLogs"') else "/v1/traces"
            send_otlp(collector, route, line)
    print(f"Imported {counted(len(traces), 'trace')}.")
