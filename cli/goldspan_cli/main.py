"""The entry point. It loads in a base install too, where it can only name the missing extra."""

import gc
import os
import sys
from typing import NoReturn

from goldspan_cli.terminal.console import say
from goldspan_traces import InputError

_EXTRAS = {
    "eval": "anthropic genai_prices httpx2 jinja2 jsonschema numpy openai openpyxl orjson plotly"
    " markupsafe psutil pydantic rich scipy sklearn typer yaml",
    "collector": "clickhouse_connect fastapi grafana_client grpc joblib prometheus_client"
    " pyarrow starlette uvicorn",
    "all": "chdb",
    "neural": "huggingface_hub onnxruntime tokenizers",
}


def main() -> NoReturn:
    gc.set_threshold(50_000)  # Imports and batches make many objects, and few cycles.
    arguments = sys.argv[1:] or ["--help"]
    if arguments[0] == "--version":
        from importlib.metadata import version

        print(f"goldspan {version('goldspan')}")
        sys.exit(0)
    try:
        from goldspan_cli.app import run

        sys.exit(run(arguments))
    except InputError as error:
        say(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = _extra_for(package, arguments)
        if extra is None:
            raise
        say(
            f"This command needs the extra goldspan[{extra}], since {package} is missing. "
            f'In a checkout: pip install ".[{extra}]".'
        )
    sys.exit(2)


def _extra_for(package: str, arguments: list[str]) -> str | None:
    """The extra with all that the command needs, so that one install is enough."""
    extra = next((name for name, needs in _EXTRAS.items() if package in needs.split()), None)
    if extra in (None, "neural", "all"):
        return extra
    flags = {each.partition("=")[0] for each in arguments}
    has_server = "--clickhouse" in flags or os.environ.get("GOLDSPAN_CLICKHOUSE")
    if arguments[:2] == ["dashboards", "push"] or (arguments[0] == "serve" and has_server):
        return "collector"
    return "all" if arguments[0] in ("demo", "serve", "store") else extra
