"""What the SDK costs its host, in CPU time, beside plain OpenTelemetry in the same run.

    python benchmarks/sdk_overhead.py

Both sides record 1 KB in and 1 KB out, and export over OTLP/HTTP to a sink in another process.
Rounds alternate between the two, and each figure is the median over rounds.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import goldspan

ROUNDS, CALLS = 41, 200
PAYLOADS = {"text": "x" * 1024, "dict of 16": {f"field_{n:02}": "x" * 50 for n in range(16)}}


def start_sink():
    received = multiprocessing.Value("q")

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                received.value += sum(len(scope.spans) for scope in resource.scope_spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Sink)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1/traces", received


def time_calls(function, payload, flush):
    """Microseconds for each call: in the calling thread, and in the process with its export."""
    thread, process = time.thread_time(), time.process_time()
    for _ in range(CALLS):
        function(payload)
    thread = time.thread_time() - thread
    flush()
    return thread / CALLS * 1e6, (time.process_time() - process) / CALLS * 1e6


def time_import(module, cache):
    code = f"import time; t = time.process_time(); import {module}; print(time.process_time() - t)"
    # With compiled bytecode on both sides, as after an install.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    return 1000 * float(subprocess.check_output([sys.executable, "-c", code], env=env))


def report(measure, pairs, unit):
    bare, ours = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(second / first for first, second in pairs)
    print(
        f"{measure:28} OpenTelemetry {bare:6.1f} {unit}  goldspan {ours:6.1f} {unit}  {ratio:.2f}x"
    )


def main():
    endpoint, received = start_sink()
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    tracer = provider.get_tracer("bare")
    goldspan.init("benchmark", endpoint=endpoint)

    def bare(value):
        with tracer.start_as_current_span("bare") as span:
            for name in ("input", "output"):
                span.set_attribute(name, value if isinstance(value, str) else json.dumps(value))
            return value

    @goldspan.tool
    def traced(value):
        return value

    for name, payload in PAYLOADS.items():
        rounds = [
            (
                time_calls(bare, payload, provider.force_flush),
                time_calls(traced, payload, goldspan.flush),
            )
            for _ in range(ROUNDS)
        ]
        for index, where in enumerate(("calling thread", "with export")):
            report(f"{name}, {where}", [(a[index], b[index]) for a, b in rounds], "us")
    if received.value != 2 * len(PAYLOADS) * ROUNDS * CALLS:
        sys.exit(f"Only {received.value} spans arrived, so these figures do not count")

    with tempfile.TemporaryDirectory() as cache:
        modules = ("opentelemetry.sdk.trace", "goldspan")
        pairs = [[time_import(module, cache) for module in modules] for _ in range(22)]
    report("import", pairs[1:], "ms")


if __name__ == "__main__":
    main()
