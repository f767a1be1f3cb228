"""`goldspan serve`"""

import gc
import logging
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from goldspan_cli.terminal.options import DATA_FOLDER, ConfigFile
from goldspan_cli.terminal.signals import stop_signal
from goldspan_traces import InputError

app = typer.Typer()
logger = logging.getLogger("goldspan_collector")


@app.command()
def serve(
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The embedded store's folder.", show_default=str(DATA_FOLDER)
        ),
    ] = None,
    clickhouse: Annotated[
        str | None,
        typer.Option(
            metavar="DSN",
            envvar="GOLDSPAN_CLICKHOUSE",
            help="A ClickHouse server instead: http://user:password@host:8123/goldspan, "
            "with ?cluster=NAME for a cluster.",
        ),
    ] = None,
    role: Annotated[
        Literal["all", "receiver", "worker"],
        typer.Option(
            envvar="GOLDSPAN_ROLE",
            help="A receiver stores traces, and a worker scores them. Needs --clickhouse.",
        ),
    ] = "all",
    shard: Annotated[
        str,
        typer.Option(
            metavar="I/N",
            envvar="GOLDSPAN_SHARD",
            help="The share of traces that this worker takes. Three are 0/3, 1/3 and 2/3.",
        ),
    ] = "0/1",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="OTLP/HTTP, API and page.")] = 4318,
    grpc_port: Annotated[int, typer.Option(min=0, max=65535, help="OTLP/gRPC; 0 is off.")] = 4317,
    config: ConfigFile = None,
    judge: Annotated[
        bool,
        typer.Option(
            "--judge",
            envvar="GOLDSPAN_JUDGE",
            help="Send a sample of the runs to the judge model, which may cost money. "
            "A configuration with a judge or sampling table, or a judged scorer, does the same.",
        ),
    ] = False,
    no_key: Annotated[
        bool, typer.Option("--no-key", help="Let other machines in without GOLDSPAN_API_KEY.")
    ] = False,
    log_format: Annotated[
        Literal["text", "json"],
        typer.Option(envvar="GOLDSPAN_LOG_FORMAT", help="json writes one object a line."),
    ] = "text",
) -> None:
    """Receive traces, score them, and serve the API and the web page."""
    from goldspan_collector.access import Access
    from goldspan_collector.collector import Collector
    from goldspan_collector.config import Config
    from goldspan_collector.runtime.config_watch import ConfigWatch
    from goldspan_collector.runtime.logs import start_logging
    from goldspan_collector.server import refuse_busy_ports, serving
    from goldspan_collector.store import StoreError
    from goldspan_collector.store.connect import open_folder, open_server
    from goldspan_collector.store.live_backup import BackupService
    from goldspan_collector.store.queue import Shard
    from goldspan_files.config import load_config

    if data and clickhouse:
        raise InputError("Give --data or --clickhouse, not both.")
    share = Shard(*_shard(shard))
    if not clickhouse and (role != "all" or share.count > 1):
        raise InputError(
            "--role and --shard need --clickhouse, because only one process can open a data folder."
        )
    if role == "receiver" and share.count > 1:
        raise InputError(
            "A receiver takes any trace, so it has no --shard. Give that option to the workers."
        )
    if role == "worker":
        grpc_port = 0
    access = Access.from_environment(host, no_key=no_key)

    def read_settings() -> Config:
        read = load_config(config, Config)
        # The flag stands for an empty [judge] table, where the file has none.
        return read.model_copy(update={"judge": read.judge}) if judge else read

    watch = ConfigWatch(config) if config else None
    settings = read_settings()
    refuse_busy_ports(host, port, grpc_port)
    start_logging(log_format)
    store = open_server(clickhouse) if clickhouse else open_folder(data or DATA_FOLDER)
    with closing(store), stop_signal() as stop:
        try:
            collector = Collector(store, settings, share, role)
            if watch:
                collector.follow(watch, read_settings)
            if not clickhouse:
                collector.add_loop("backup writer", BackupService(store, data or DATA_FOLDER).step)
        except StoreError as error:
            raise InputError(f"The store cannot be used: {error}") from error
        with serving(collector, host=host, port=port, grpc_port=grpc_port, access=access) as url:
            gc.freeze()  # Or each full pass would visit every module.
            sys.setswitchinterval(0.001)  # A busy worker keeps other threads waiting this long.
            logger.info(
                "Listening on %s%s", url, f", gRPC on port {grpc_port}" if grpc_port else ""
            )
            logger.info("%s", collector.judge_notice())
            stop.wait()


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,3})/([0-9]{1,3})", text)
    if not found or int(found[1]) >= int(found[2]):
        raise InputError(
            f"--shard takes I/N with I from 0 to N-1, such as 0/2 and 1/2, not {text!r}."
        )
    return int(found[1]), int(found[2])
