"""The entry point. It loads in a base install too, where it can only name the missing extra."""

import gc
import importlib
import pkgutil
import sys
from typing import Annotated, NoReturn

from goldspan_cli import commands
from goldspan_traces import InputError

_EXTRAS = {
    "eval": "anthropic genai_prices httpx2 jinja2 jsonschema numpy orjson plotly pydantic rich"
    " scipy sklearn typer yaml",
    "collector": "clickhouse_connect fastapi grafana_client grpc prometheus_client starlette"
    " uvicorn",
    "all": "chdb",
    "neural": "huggingface_hub onnxruntime tokenizers",
}
_SERVER_COMMANDS = {"demo", "serve"}


def main() -> NoReturn:
    gc.set_threshold(50_000)  # Imports and batches make many objects, and few cycles.
    try:
        sys.exit(_run())
    except InputError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((name for name, needs in _EXTRAS.items() if package in needs.split()), None)
        if extra is None:
            raise
        if extra != "neural" and _SERVER_COMMANDS.intersection(sys.argv[1:2]):
            extra = "collector" if "--clickhouse" in sys.argv else "all"
        _fail(
            f"this command needs the extra goldspan[{extra}] ({package} is missing); "
            f'in a checkout: pip install ".[{extra}]"'
        )


def _run() -> int:
    import typer

    app = typer.Typer(
        help="Evaluate LLM agents from their OpenTelemetry traces.",
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    def show_version(asked: bool) -> None:
        if asked:
            from importlib.metadata import version

            print(f"goldspan {version('goldspan')}")
            raise typer.Exit

    flag = typer.Option("--version", callback=show_version, help="Show the version and exit.")

    @app.callback()
    def before_any_command(version: Annotated[bool, flag] = False) -> None:
        pass

    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="goldspan", standalone_mode=False)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        message, context = error.format_message(), getattr(error, "ctx", None)
        if context and message == "Missing command.":
            message = f"{context.info_name} needs one of: {', '.join(context.command.commands)}"
        _fail(message)
    return status if isinstance(status, int) else 0


def _fail(message: str) -> NoReturn:
    print(f"goldspan: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(2)
