"""Serves a collector over HTTP and gRPC."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from goldspan_collector.access import Access
from goldspan_collector.collector import Collector
from goldspan_collector.http.app import create_app
from goldspan_collector.ingest.grpc_receiver import receiving_grpc
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

_REPLY_SECONDS = 3  # To tell the senders whose requests were cancelled to try again.


class _Server(uvicorn.Server):
    """Waits for its stop. Checking ten times a second takes a third of an idle collector's CPU."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = threading.Event()

    async def main_loop(self) -> None:
        while not self.stopping.is_set():
            await self.on_tick(0)  # It renews the Date header.
            await asyncio.to_thread(self.stopping.wait, 2)


@contextmanager
def serving(
    collector: Collector, *, host: str, port: int, grpc_port: int = 0, access: Access
) -> Iterator[str]:
    """Runs the collector in the background, and gives its URL.

    HTTP port 0 takes any free port; gRPC port 0 turns gRPC off. On leaving, requests under way
    are answered before the work stops.
    """
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, "--port"))
        collector.start()
        stack.callback(_finish, collector)
        stop_grpc = None
        if grpc_port:
            _listen(host, grpc_port, "--grpc-port").close()  # gRPC's own error names no cause.
            receiver = receiving_grpc(collector.ingest, _address(host, grpc_port), access)
            stop_grpc = stack.enter_context(receiver).stop

        config = uvicorn.Config(
            create_app(collector, access),
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            headers=[("goldspan-collector", "1")],  # By which commands know it from other servers.
            timeout_keep_alive=75,  # Longer than exporters pause between batches.
            timeout_graceful_shutdown=collector.limits.drain_seconds,
        )
        server = _Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        url = f"http://{_address(host, listener.getsockname()[1])}"
        thread.start()
        try:
            yield url
        finally:
            server.stopping.set()
            if stop_grpc:
                stop_grpc(collector.limits.drain_seconds).wait()
            # A query that hangs cannot be cancelled, and must not hold up the exit.
            thread.join(collector.limits.drain_seconds + _REPLY_SECONDS)


def refuse_busy_ports(host: str, port: int, grpc_port: int = 0) -> None:
    """Checks the ports early: opening a store takes seconds, and may create a data folder."""
    _listen(host, port, "--port").close()
    _listen(host, grpc_port, "--grpc-port").close()


def _finish(collector: Collector) -> None:
    """A store or a scorer that hangs does not hold up the exit: the queue keeps the work."""
    stopping = threading.Thread(target=collector.stop, name="stop", daemon=True)
    stopping.start()
    stopping.join(collector.limits.finish_seconds)
    if stopping.is_alive():
        logger.warning("Stopped before all work was finished. The next start will process it.")


def _listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        where = _address(host, port)
        flag = flag if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise InputError(
            f"The collector cannot listen on {where}: {cause}. Choose another {flag}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
