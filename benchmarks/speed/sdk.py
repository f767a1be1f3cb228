"""What tracing a call costs its host, beside a bare OpenTelemetry span and the peers' SDKs.

Each records 1 KB in and out, and exports over OTLP/HTTP to a sink in this process. They take
turns, and each figure is the median over rounds. Name some peers to leave out the others.
"""

import gzip
import statistics
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peers
import sdk_calls
from meter import header, require, row, scratch
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ROUNDS = 31
EXPORTER = "opentelemetry-exporter-otlp-proto-http"
PEERS = {
    "traceloop": "traceloop-sdk==0.62.4 httpx",
    "phoenix": "arize-phoenix-otel==0.17.2",
    "logfire": "logfire==6.2.0",
    "langfuse": "langfuse==5.3.0",
    "mlflow": f"mlflow-tracing==3.18.2 {EXPORTER}",
}
OURS = {
    "opentelemetry": "a bare OpenTelemetry span",
    "goldspan": "goldspan after `init`",
    "goldspan_on_own_provider": "goldspan on your own provider, without `init`",
    "goldspan_beside_own_provider": "goldspan after `init`, with your own exporter too",
}
received: Counter[str] = Counter()  # By the first part of the path.


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        if self.path.endswith("/traces"):
            resources = ExportTraceServiceRequest.FromString(body).resource_spans
            spans = sum(len(scope.spans) for each in resources for scope in each.scope_spans)
            received[self.path.split("/")[1]] += spans
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def calls(pythons: dict[str, Path], folder: Path) -> dict[str, list[list[float]]]:
    sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    callers = {
        name: subprocess.Popen(
            [python, sdk_calls.__file__, name, f"http://127.0.0.1:{sink.server_port}/{name}"],
            cwd=folder,
            env=peers.environment(),
            **pipes,
        )
        for name, python in pythons.items()
    }
    rounds: dict[str, list[list[float]]] = {name: [] for name in callers}
    for _ in range(ROUNDS + 1):
        for name, caller in callers.items():
            print(file=caller.stdin, flush=True)
            require(line := caller.stdout.readline(), f"{name} failed")
            rounds[name].append([float(figure) for figure in line.split()])
    for name, caller in callers.items():
        caller.communicate()
        sent = (ROUNDS + 1) * sdk_calls.CALLS
        require(received[name] == sent, f"{received[name]} of {name}'s {sent} spans arrived")
    return {name: each[1:] for name, each in rounds.items()}  # The first one warms up.


def import_ms(module: str, cache: Path) -> float:
    code = f"import time; t = time.process_time(); import {module}; print(time.process_time() - t)"
    # With compiled bytecode on both sides, as after an install.
    env = peers.environment() | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    return 1000 * float(subprocess.check_output([sys.executable, "-c", code], env=env))


def beside(figures: list[float], bare: list[float]) -> tuple[str, str]:
    ratios = (figure / other for figure, other in zip(figures, bare, strict=True))
    return f"{statistics.median(figures):.0f}", f"{statistics.median(ratios):.2f}"


def main() -> None:
    pythons = dict.fromkeys(OURS, Path(sys.executable))
    pythons |= {name: peers.installed(PEERS[name]) / "python" for name in sys.argv[1:] or PEERS}
    with scratch() as folder:
        rounds = calls(pythons, folder)
        modules = ("opentelemetry.sdk.trace", "goldspan")
        imports = [[import_ms(module, folder) for module in modules] for _ in range(ROUNDS + 1)]
    header("SDK", "calling thread, µs", "times bare", "with the export, µs", "times bare")
    bare = list(zip(*rounds["opentelemetry"], strict=True))
    for name, figures in rounds.items():
        thread, whole = map(beside, zip(*figures, strict=True), bare)
        row(OURS.get(name) or PEERS[name].split()[0].replace("==", " "), *thread, *whole)
    theirs, ours = zip(*imports[1:], strict=True)
    milliseconds, ratio = beside(ours, theirs)
    print(f"\nimport goldspan takes {milliseconds} ms, {ratio} times {modules[0]}.")


if __name__ == "__main__":
    main()
