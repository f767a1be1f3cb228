"""Puts the commands together, and runs the one that is asked for."""

import importlib
import pkgutil
from typing import Annotated

import typer

from goldspan_cli import commands
from goldspan_traces import InputError


def build(only: str | None = None) -> typer.Typer:
    """Builds the Typer app with every command, or with `only` one, which starts faster."""
    app = typer.Typer(
        help="Evaluate LLM agents from their OpenTelemetry traces.",
        add_completion=False,
        rich_markup_mode=None,  # Its tables would show every flag as taking a <bool>.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version and exit.")
        ] = False,
    ) -> None:
        """For the help alone: `main` answers --version, since a base install has no Typer."""

    found = pkgutil.iter_modules(commands.__path__)
    modules = {module.name.removesuffix("_"): module.name for module in found}
    for module in [modules[only]] if only in modules else modules.values():
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module}").app)
    _keep_summaries_whole(app)
    return app


def _keep_summaries_whole(app: typer.Typer) -> None:
    """A list of commands wraps a summary that is given, but cuts one that it has to derive."""
    for command in app.registered_commands:
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]
    for group in app.registered_groups:
        assert group.typer_instance
        _keep_summaries_whole(group.typer_instance)


def run(arguments: list[str]) -> int:
    """Runs the command and returns its exit status. Bad usage is an InputError."""
    try:
        status = build(arguments[0])(arguments, prog_name="goldspan", standalone_mode=False)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        message, context = error.format_message(), getattr(error, "ctx", None)
        if context and message == "Missing command.":
            message = f"{context.info_name} needs one of: {', '.join(context.command.commands)}"
        elif context:
            message = f"{message.rstrip('.')} (see `{context.command_path} --help`)"
        raise InputError(message) from error
    return status if isinstance(status, int) else 0
