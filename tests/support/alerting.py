"""Stored runs for the monitors to read, and a webhook that records what it is sent."""

import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from goldspan_collector.monitor import AlertsConfig, Monitor, MonitorsConfig
from goldspan_collector.monitor.messages import as_json
from goldspan_collector.monitor.webhooks import deliver
from goldspan_collector.store import alerts
from goldspan_collector.store.monitors import ServiceStream
from goldspan_collector.store.rows import PendingRun, dimension_columns, run_columns
from goldspan_collector.store.schema.run_tables import RUNS, SCORES
from goldspan_stats.drift.traffic import LATEST_RUNS
from goldspan_traces.run import Run
from support.otlp import EPOCH_NS


def store_runs(store, numbers, *, seconds=1, errors=0.02, verdict=None, fields=None, **same):
    """Run n is at `n * seconds` and has the trace id n.

    `fields(n, rng)` gives more of its fields, and `verdict(n, rng)` columns of a score.
    """
    runs, scores = [], []
    for n in numbers:
        rng = random.Random(n)
        usual = {"service": "shop", "version": "1.0", "latency_ms": rng.lognormvariate(6, 0.5)}
        usual |= {"trace_id": f"{n:032x}", "error": rng.random() < errors}
        run = Run(**usual | same | (fields(n, rng) if fields else {}))
        time_ns = EPOCH_NS + round(n * seconds * 1e9)
        assembly = PendingRun(
            run=run, time_ns=time_ns, arrived_ns=time_ns + n, written=1, revision=1, upstream_rate=1
        )
        shared = dimension_columns(assembly)
        runs.append(shared | run_columns(assembly))
        if verdict and (columns := verdict(n, rng)):
            score = {"name": "polite", "scorer_version": "1", "status": "ok", "probability": 1.0}
            scores.append(shared | score | columns)
    store.insert(RUNS, runs)
    store.insert(SCORES, scores)


def check(store, *, changed=(("shop", None),), delivery=None, latest_runs=LATEST_RUNS, **monitors):
    """The alerts after one check by a new monitor, which is as good as a restart."""
    monitor = Monitor(MonitorsConfig(**monitors), store, latest_runs)
    monitor.check(
        [ServiceStream(service or "", environment or "") for service, environment in changed]
    )
    monitor.check_silence()
    if delivery:
        deliver(store, AlertsConfig(**delivery))
    return [as_json(alert) for alert in alerts.listed(store, limit=100)]


@contextmanager
def webhook(*statuses):
    """Answers with these statuses, then with 200. Yields its address and the bodies received."""
    bodies, answers = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(answers.pop(0) if answers else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-path", bodies
        server.shutdown()
