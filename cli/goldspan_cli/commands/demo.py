"""`goldspan demo`"""

import gc
import os
import shlex
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from goldspan_cli.terminal.signals import stop_signal
from goldspan_traces import InputError

app = typer.Typer()


@app.command()
def demo(
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the data here.", show_default="a temporary folder"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the page and the API.")] = 4318,
    exit_: Annotated[bool, typer.Option("--exit", help="End after the summary.")] = False,
    real_judge: Annotated[
        bool, typer.Option("--real-judge", help="Judge with a real model, for up to $1 a day.")
    ] = False,
    collector_url: Annotated[
        str | None,
        # A variable that was set for production must not fill it with invented runs.
        typer.Option(
            "--collector",
            metavar="URL",
            help="Send to this collector, and start none. GOLDSPAN_URL is not read.",
        ),
    ] = None,
) -> None:
    """Watch a bad release of an example agent get caught. Its model is scripted."""
    from rich.console import Console

    from goldspan_cli.demo.config import demo_config
    from goldspan_cli.demo.show import show
    from goldspan_collector.access import Access
    from goldspan_collector.collector import Collector
    from goldspan_collector.server import refuse_busy_ports, serving
    from goldspan_collector.store.connect import open_folder

    if real_judge and not os.environ.get("ANTHROPIC_API_KEY"):
        raise InputError("--real-judge needs ANTHROPIC_API_KEY to be set.")
    gc.freeze()  # Or each full pass would visit every module.
    console = Console()
    if collector_url:
        if data or real_judge:
            raise InputError(
                "With --collector, that collector's own store and judge are used. Leave out "
                "--data and --real-judge."
            )
        show(collector_url, console)
        return
    access = Access.from_environment("127.0.0.1")
    refuse_busy_ports("127.0.0.1", port)
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="goldspan-")))
        store = stack.enter_context(closing(open_folder(folder)))
        collector = Collector(store, demo_config(real_judge=real_judge))
        url = stack.enter_context(serving(collector, host="127.0.0.1", port=port, access=access))
        if real_judge:
            console.print(collector.judge_notice(), markup=False)
        show(url, console)
        if not exit_ and sys.stdout.isatty():
            console.print(f"The page is at {url} (Ctrl-C stops it).")
            stack.enter_context(stop_signal()).wait()
        elif data:
            place = f"--data {shlex.quote(str(data))} --port {url.rpartition(':')[2]}"
            print(f"For the page at {url}: goldspan serve {place}")
        else:
            console.print(f"The page was at {url}; in a terminal the demo keeps serving it.")
