"""Messages, confirmations and progress bars. It loads in a base install."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from goldspan_traces import InputError


def plain(text: str) -> str:
    """Replaces control characters, so that text from traces cannot drive the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def one_line(text: str, limit: int = 200) -> str:
    from goldspan_replay.reports.table import shorten

    return shorten(plain(text[: 4 * limit]), limit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say(message: str) -> None:
    print(f"goldspan: {plain(' '.join(message.split()))}", file=sys.stderr, flush=True)


def confirm(question: str, *, unasked: str) -> None:
    """Returns on a yes. With nobody to ask, `unasked` says why the command stops."""
    import typer

    if not sys.stdin.isatty():
        raise InputError(f"Stopped because {unasked}. To go on, pass --yes.")
    typer.confirm(question, abort=True)


@contextmanager
def progress_bar(description: str, *, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes how many items are done and how many there are."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
