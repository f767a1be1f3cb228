"""The period and the filters, which every command that reads a collector's runs takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Filters = dict[str, Any]  # By the names of the API's parameters.

_TIME = "2026-03-18T09:00Z, or an age such as 6h."


def _text(metavar: str, help_text: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=help_text)]


_OPTIONS = {
    "since": _text("TIME", f"From {_TIME}"),
    "until": _text("TIME", f"Up to {_TIME}"),
    "service": _text("NAME", "Only this service's runs."),
    "environment": _text("NAME", "Only this environment's runs."),
    "version": _text("NAME", "Only this version's runs."),
    "model": _text("NAME", "Only runs that called this model."),
    "intent": _text("NAME", "Only runs with this intent."),
    "user": _text("ID", "Only this user's runs."),
    "slice": Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIMENSION=VALUE", help="Only such runs: tenant=acme. May be repeated."
        ),
    ],
}


def with_filters(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options to a command, whose first parameter then gets those that were given.

    A name that the command has for a parameter of its own keeps that meaning.
    """
    _, *own = inspect.signature(command).parameters.values()
    taken = {each.name for each in own}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
        if name not in taken
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        given = {each.name: arguments.pop(each.name) for each in added}
        return command({name: value for name, value in given.items() if value}, **arguments)

    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return run
