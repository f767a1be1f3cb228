"""`goldspan demo`"""

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from goldspan_cli.signals import stop_signal
from goldspan_traces import InputError

app = typer.Typer()

_ANSWER_KEY = {
    "use": "goldspan_cli.demo.scripted_model:answer_key",
    "version": "scripted-answer-key",
}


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
) -> None:
    """Watch a bad release of an example agent get caught. Its model is scripted."""
    from rich.console import Console

    from goldspan_collector.access import key_from_environment
    from goldspan_collector.collector import Collector
    from goldspan_collector.config import Config
    from goldspan_collector.server import serving
    from goldspan_collector.store.connect import open_folder

    if real_judge and not os.environ.get("ANTHROPIC_API_KEY"):
        raise InputError("--real-judge needs ANTHROPIC_API_KEY")
    console = Console()
    key = key_from_environment()
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="goldspan-")))
        store = stack.enter_context(closing(open_folder(folder)))
        collector = Collector(store, Config.model_validate(_tables(real_judge)))
        url = stack.enter_context(serving(collector, host="127.0.0.1", port=port, key=key))
        if real_judge:
            console.print(collector.judge_notice(), markup=False)

        from goldspan_cli.demo.show import show  # Trains the router, so only once all is well.

        show(url, key, console, real_judge=real_judge)
        if not exit_ and sys.stdout.isatty():
            console.print(f"The page is at {url} (Ctrl-C stops it).")
            stack.enter_context(stop_signal()).wait()
        elif data:
            console.print(f"For the page at {url}: goldspan serve --data {data}", markup=False)
        else:
            console.print(f"The page was at {url}; in a terminal the demo keeps serving it.")


def _tables(real_judge: bool) -> dict[str, Any]:
    unasked = {"enabled": False}  # Whatever key is set, the demo spends nothing unless asked.
    return {
        "runs": {"settle_seconds": 0, "conversation_quiet_seconds": 3},
        "sampling": {"rate": 0.2, "daily_budget_usd": 1},
        "cases": {"path": Path(__file__).parents[1] / "demo" / "golden.jsonl"},
        "scorers": {"golden_output": unasked, "rubric": unasked}
        | ({} if real_judge else {"hallucination": _ANSWER_KEY}),
    }
