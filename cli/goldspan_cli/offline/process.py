"""Sharing the process with a user's agent or scorer, which may print, start threads or hang."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TextIO

import typer

from goldspan_cli.terminal.console import say
from goldspan_traces import InputError
from goldspan_user_code import deadline

for_good = ExitStack()  # Never closed: the agent's threads and exit handlers outlive the command.


@contextmanager
def own_stdout() -> Iterator[TextIO]:
    """Yields standard output, and redirects what the user's code prints to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as results:
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield results
        finally:
            sys.stdout.flush()
            os.dup2(results.fileno(), 1)


@contextmanager
def agent_process() -> Iterator[TextIO]:
    """Gives the real standard output, and ends the process even if the agent will not let it."""
    gc.freeze()  # Or each full pass, and the exit, would visit every module of ours.
    out = for_good.enter_context(own_stdout())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 0
    try:
        yield out
    except typer.Exit as verdict:
        status = verdict.exit_code
    except KeyboardInterrupt:
        status = 130
    except InputError as error:
        if not deadline.abandoned.is_set():
            raise
        status = 2
        say(str(error))
    if status == 130 or deadline.abandoned.is_set():
        out.flush()
        os._exit(status)  # Python would wait for any executor that the agent is stuck in.
    raise typer.Exit(status)
