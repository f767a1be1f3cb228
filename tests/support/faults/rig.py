"""A `goldspan serve` process that can be killed and started again, with senders and a ledger."""

import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import grpc
import httpx2

from goldspan_collector.limits import Limits
from support.collector import PROTOBUF, Remote, eventually, free_port
from support.faults.ledger import INPUT_USD, MODEL, OUTPUT_USD, Ledger, Parcel, SharedTrace, new_run
from support.faults.proxy import FaultProxy
from support.servers.anthropic_server import AnthropicServer
from support.servers.clickhouse_server import ClickHouseServer

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
JUDGE_CONCURRENCY = 4
_GRPC_RETRIES = ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED")

_CONFIG = f"""
[runs]
settle_seconds = 0.5
[sampling]
rate = 1
daily_budget_usd = 1e6
[judge]
concurrency = {JUDGE_CONCURRENCY}
retries = 1
[prices.{MODEL}]
input = {INPUT_USD}
output = {OUTPUT_USD}
[scorers.fragile]
use = "fragile:check"
service = "fragile"
deadline_seconds = 1
[scorers.fragile_sampled]
use = "fragile:check"
service = "fragile"
deadline_seconds = 1
sampled = true
"""
_NO_JUDGE = '[scorers.hallucination]\nuse = "operator:truth"\n'
# A scorer that does what the run's input says.
_FRAGILE = """
import sys, time
from goldspan_scorers import Score

class Unprintable(Exception):
    def __str__(self):
        return None

def throw(error):
    raise error

def check(run):
    return eval(run.input)
"""
# No known input makes assembly fail, so a marked one does.
_POISON = """
import goldspan_traces.assembly.assemble as assembly
def assemble(*arguments, real=assembly.assemble, **options):
    run = real(*arguments, **options)
    return 1 / 0 if run and run.input == "poison" else run
assembly.assemble = assemble
"""
# The real command, whose collector is given the rig's limits.
_SERVE = """
import functools, goldspan_collector.server
from goldspan_cli.main import main
from goldspan_collector import collector
from goldspan_collector.limits import Limits
collector.Collector = functools.partial(collector.Collector, limits={limits!r})
main()
"""
_QUICK = Limits(judge_retry_seconds=(0.5, 2, 5, 9), retry_seconds=0.1, bytes_in_flight=4 * 2**20)


class Rig:
    def __init__(self, folder, seed):
        self.folder, self.data = folder, folder / "data"
        self.random = random.Random(seed)
        self.ledger = Ledger()
        self.answers = Counter()  # What senders were told: "acknowledged", "refused", "no answer".
        self.pause = 0.2  # Between a sender's requests, on average.
        self.log = []
        self.port = 0  # A sender that outlives the process needs a fixed one.
        self.prelude = ""  # Python that the process runs before the command.
        self.limits = Limits()
        self.proxy = self.judge = self.process = self.collector = None
        self._http = httpx2.Client(limits=httpx2.Limits(max_connections=None))

    def launch(self):
        store = ["--clickhouse", self.proxy.dsn] if self.proxy else ["--data", self.data]
        self._grpc_port = free_port()
        ports = ["--port", str(self.port), "--grpc-port", str(self._grpc_port)]
        program = self.prelude + _SERVE.format(limits=self.limits)
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, "serve", *store, *ports, "--config", "goldspan.toml"],
            cwd=self.folder,
            env=os.environ | (self.judge.env if self.judge else {}),
            stdout=subprocess.PIPE,  # Not a file, which a full disk would cut short.
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._log_start = len(self.log)
        self._reader = threading.Thread(target=self._read, args=(self.process.stdout,), daemon=True)
        self._reader.start()

    def _read(self, output):
        with output:
            for line in output:
                self.log.append(line)

    @property
    def url(self):
        """None until the latest process has said that it listens."""
        found = re.search(r"Listening on (http://[\d.:]+)", "".join(self.log[self._log_start :]))
        return found and found[1]

    @property
    def last_words(self):
        return "".join(self.log[-30:])

    def start(self):
        """Unless it runs already."""
        if not self.collector:
            self.launch()
            eventually(lambda: self.url or self.process.poll() is not None, timeout=120)
            assert self.url, self.last_words
            self.collector = Remote(self.url)

    def signal(self, number):
        """From here on senders start no request, since the ports may become another program's."""
        if collector := self.collector:
            self.collector = None
            collector.http.close()
        self.process.send_signal(number)

    def wait(self):
        code = self.process.wait(60)
        self._reader.join()
        return code

    def kill(self):
        self.signal(9)
        assert self.wait() == -9, "It had ended by itself:\n" + self.last_words

    def offer(self, parcel, *, over_grpc=False, timeout=10):
        """One attempt. An answer after which an exporter would drop the batch is a failure."""
        if not (collector := self.collector):
            return False
        answer = (self._call if over_grpc else self._post)(collector, parcel.body, timeout)
        if answer == "acknowledged":
            self.ledger.acknowledge(parcel)
        self.answers.update([answer])
        return answer == "acknowledged"

    def _post(self, collector, body, timeout):
        url = f"{collector.url}/v1/traces"
        try:
            reply = self._http.post(url, content=body, headers=PROTOBUF, timeout=timeout)
        except httpx2.TransportError:
            return "no answer"
        answer = reply.status_code, reply.headers.get("retry-after")
        assert answer in ((200, None), (503, "1")), (answer, reply.text, self.last_words)
        return "acknowledged" if reply.status_code == 200 else "refused"

    def _call(self, _, body, timeout):
        with grpc.insecure_channel(f"127.0.0.1:{self._grpc_port}") as channel:
            call = channel.unary_unary(EXPORT).future(body, timeout)
            code, details = call.code().name, call.details()
        assert code in ("OK", *_GRPC_RETRIES), (code, details, self.last_words)
        if code == "OK":
            return "acknowledged"
        return "refused" if re.search("send .* again", details) else "no answer"

    def deliver(self, parcel, **options):
        """Sends until it is acknowledged, and never after that, which would hide a loss."""
        eventually(lambda: self.offer(parcel, **options), timeout=180)

    def send(self, runs, service="support"):
        self.deliver(Parcel.of([span for run in runs for span in run], service))

    @contextmanager
    def load(self):
        """Three senders over HTTP and one over gRPC. A root comes a request after its children.

        Two of them put all their runs in one trace: under a span that comes first, and last.
        """
        over = threading.Event()

        def keep_sending(number):
            over_grpc, shared = number == 0, SharedTrace(self.ledger) if number > 1 else None
            roots = [shared.span, *shared.new_run()] if shared else []
            last = [roots.pop(0)] if number == 3 else []
            roots += shared.new_run() if shared else []
            while not over.wait(random.uniform(0, 2 * self.pause)):
                runs = [shared.new_run() if shared else new_run() for _ in range(2)]
                children = [span for run in runs for span in run[:-1]]
                self.deliver(Parcel.of(roots + children), over_grpc=over_grpc)
                roots = [run[-1] for run in runs]
            self.deliver(Parcel.of(roots + last), over_grpc=over_grpc)

        self.start()
        with ThreadPoolExecutor(4) as pool:
            senders = [pool.submit(keep_sending, number) for number in range(4)]
            try:
                yield
            finally:
                over.set()
        for sender in senders:
            sender.result()

    def await_answers(self, answer, count):
        wanted = self.answers[answer] + count
        eventually(lambda: self.answers[answer] >= wanted)

    def settle(self, timeout=240):
        def idle():
            backlog = self.collector.get("/api/backlog")
            return backlog["pending"] + backlog["deferred"] == 0

        try:
            eventually(idle, timeout)
        except AssertionError:
            raise AssertionError(f"The backlog did not clear:\n{self.last_words}") from None

    def check(self):
        """Every acknowledged span is there once, every run is scored once, and totals are exact."""
        self.settle()
        wrong = self.ledger.discrepancies(self.collector)
        assert not wrong, f"{wrong}\n{self.last_words}"


@contextmanager
def new_rig(folder, *, seed=0, server=False, judge=False, quick=False, scripted=False):
    """With `server`, the store is the stand-in behind a proxy. The judge is scripted."""
    rig = Rig(folder, seed)
    if quick:
        rig.limits, rig.pause = _QUICK, 0.8
    if scripted:
        rig.prelude += _POISON
        rig.limits = replace(rig.limits, open_trace_seconds=2)
    (folder / "fragile.py").write_text(_FRAGILE)
    (folder / "goldspan.toml").write_text(_CONFIG + ("" if judge else _NO_JUDGE))
    with ExitStack() as stack:
        stack.enter_context(rig._http)
        if server:
            dsn = stack.enter_context(ClickHouseServer()).dsn
            rig.proxy = stack.enter_context(FaultProxy(dsn, seed))
        if judge:
            rig.judge = stack.enter_context(AnthropicServer())
        try:
            yield rig
        finally:
            if rig.process:
                rig.signal(9)
                rig.wait()
