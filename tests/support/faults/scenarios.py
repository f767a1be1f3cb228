"""The faults, for tests/faults and benchmarks/faults.py. Each says in a line what it did.

A scenario asserts what must hold while its fault lasts. What must hold afterwards is `Rig.check`.
"""

import os
import resource
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

from support.collector import PROTOBUF, eventually
from support.faults.ledger import Ledger, Parcel, new_run
from support.faults.rig import JUDGE_CONCURRENCY
from support.faults.sdk_sender import sdk_sender
from support.otlp import tool
from support.released import unpack_released
from support.servers.anthropic_server import Response, approve, failure, prompt_of

STORE_FAULTS = ("away", "slow", "out of disk", "lost reply", "cut reply")
JUDGE_FAULTS = ("slow", "rate-limited", "down")


def _kill_on(rig, condition):
    """Starts the process, and kills it as soon as something shows in its folder."""
    rig.launch()
    while not (condition() or rig.url) and rig.process.poll() is None:
        time.sleep(0.001)
    time.sleep(rig.random.uniform(0, 0.005))
    rig.kill()


def kill_while_the_folder_is_made(rig):
    def enough_files():
        return sum(len(dirs + files) for _, dirs, files in os.walk(rig.data)) >= wanted

    while not rig.process or rig.url:  # Again, if the kill came too late.
        shutil.rmtree(rig.data, ignore_errors=True)
        wanted = rig.random.randint(1, 80)
        _kill_on(rig, enough_files)
    with rig.load():
        rig.await_answers("acknowledged", 4)
    return f"killed at {wanted} files"


def kill_during_a_migration(rig, times):
    """The folder starts as the one that version 0.1 wrote, less its rows."""
    metadata = rig.data / "clickhouse" / "metadata"

    def upgraded_tables():
        with suppress(FileNotFoundError):
            return sum("root_id" in path.read_text() for path in metadata.glob("goldspan/*.sql"))
        return 0

    rig.start()
    if rig.ledger.spans:  # Of an earlier scenario, whose folder is about to go.
        rig.check()
    rig.ledger, landed = Ledger(), 0
    while landed < times:
        rig.kill()
        shutil.rmtree(rig.data, ignore_errors=True)
        unpack_released(rig.data, with_rows=False)
        for wanted in sorted(rig.random.sample(range(1, 7), min(times - landed, 3))):
            _kill_on(rig, lambda wanted=wanted: upgraded_tables() >= wanted)
            landed += (rig.data / "goldspan-format").read_text() == "1\n"
    rig.start()
    with rig.load():
        rig.await_answers("acknowledged", 4)
    return f"{landed} kills in the migration from schema 1"


def kill_under_load(rig, times, *, again_in_start_up=0.0):
    """After a share of the kills, the next process is killed too, as it opens the folder."""

    def opens_the_folder():
        with suppress(FileNotFoundError):
            return f"PID: {rig.process.pid}\n" in (rig.data / "clickhouse/status").read_text()

    early = 0
    with _paying_again(rig, at_most=times * JUDGE_CONCURRENCY) as repeated, rig.load():
        for _ in range(times):
            rig.await_answers("acknowledged", 1)
            if rig.judge:
                _keep_the_judge_busy(rig)
            else:
                time.sleep(rig.random.uniform(0, 2))
            rig.kill()
            if rig.random.random() < again_in_start_up:
                _kill_on(rig, opens_the_folder)
                early += 1
            rig.start()
    if rig.judge:
        return f"{times} kills; {repeated[0]} calls repeated in all, of {JUDGE_CONCURRENCY} at once"
    return f"{times} kills, and {early} more while the folder was being opened again"


def sdk_across_restarts(rig, times, *, runs_while_away):
    """The collector is killed or stopped in turn, and stays away while the agent goes on."""
    rig.start()
    rig.port, longest = urlsplit(rig.url).port, 0
    with sdk_sender(rig) as finished:
        for turn in range(times):
            time.sleep(rig.random.uniform(0, 2))
            began, wanted = time.monotonic(), finished() + (1 if turn else runs_while_away)
            rig.signal(signal.SIGTERM if turn % 2 else signal.SIGKILL)
            rig.wait()
            with _held(rig.port):
                eventually(lambda wanted=wanted: finished() >= wanted, timeout=600)
            rig.start()
            longest = max(longest, time.monotonic() - began)
    rig.port = 0
    return f"{finished() - 1} runs over {times} restarts, the longest of {longest:.0f} s"


def _held(port):
    """Refuses connections, and keeps the port from becoming another program's."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder


@contextmanager
def _paying_again(rig, at_most):
    """Counts the calls for runs that the judge had been asked about before."""
    requests = rig.judge.requests if rig.judge else []
    rig.start()
    rig.settle()
    seen, repeated = len(requests), []
    yield repeated
    rig.settle()
    calls = Counter(map(prompt_of, requests[seen:]))
    repeated.append(calls.total() - len(calls))
    assert repeated[0] <= at_most, f"{repeated[0]} calls were paid for again"


def _keep_the_judge_busy(rig):
    wanted = len(rig.judge.requests) + rig.random.randint(15, 25)
    rig.send([new_run() for _ in range(40)])
    deadline = time.monotonic() + 120
    while len(rig.judge.requests) < wanted:  # Faster than `eventually`, or all would be over.
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextmanager
def _half_sent(rig, parcel):
    """A request that the collector has begun to read. Gives a function that sends the rest."""

    def finish():
        connection.send(parcel.body[10:])
        return connection.getresponse().status

    with closing(HTTPConnection(urlsplit(rig.url).netloc, timeout=60)) as connection:
        length = {"content-length": len(parcel.body), "expect": "100-continue"}
        connection.request("POST", "/v1/traces", headers=PROTOBUF | length)
        assert connection.sock.recv(1024).startswith(b"HTTP/1.1 100")
        connection.send(parcel.body[:10])
        yield finish


@contextmanager
def _judge_answering(rig, answer):
    rig.judge.otherwise = answer
    try:
        yield
    finally:
        rig.judge.otherwise = approve


def terminate_under_load(rig, times):
    """The signal meets a half-sent request and a call to the judge, which end after it."""

    def once_stopping(request):
        called.set()
        stopping.wait(60)
        return approve(request)

    slowest, called, stopping = 0, threading.Event(), threading.Event()
    with _paying_again(rig, at_most=0), rig.load():
        for _ in range(times):
            called.clear()
            stopping.clear()
            parcel, address = Parcel.of(new_run()), urlsplit(rig.url)
            _keep_the_judge_busy(rig)  # Not with the request open, whose body has a time limit.
            with (
                _judge_answering(rig, once_stopping),
                socket.create_connection((address.hostname, address.port), 60) as idle,
            ):
                assert called.wait(120)
                with _half_sent(rig, parcel) as finish:
                    began = time.monotonic()
                    rig.signal(signal.SIGTERM)
                    assert idle.recv(1) == b""  # A server that stops closes its idle connections.
                    stopping.set()
                    assert finish() == 200, rig.last_words
            rig.ledger.acknowledge(parcel)
            assert rig.wait() == 0, rig.last_words
            slowest = max(slowest, time.monotonic() - began)
            rig.start()
    return f"{times} stops with exit code 0 within {slowest:.1f} s, and no call repeated"


def terminate_while_the_store_hangs(rig):
    rig.start()
    parcels = [Parcel.of(new_run()) for _ in range(2)]
    rig.proxy.fault = "hanging"
    with ThreadPoolExecutor(1) as pool, _half_sent(rig, parcels[0]) as finish:
        call = pool.submit(rig.offer, parcels[1], over_grpc=True, timeout=120)
        _await_hits(rig, 1)
        began = time.monotonic()
        rig.signal(signal.SIGTERM)
        assert (finish(), call.result(), rig.wait()) == (503, False, 0), rig.last_words
    seconds = time.monotonic() - began
    rig.proxy.fault = None
    rig.start()
    for parcel in parcels:
        rig.deliver(parcel)
    return f"senders were told to try again, and the exit code was 0 after {seconds:.0f} s"


def _await_hits(rig, count):
    wanted = rig.proxy.hits + count
    eventually(lambda: rig.proxy.hits >= wanted, timeout=600)


def store_fault(rig, fault, requests):
    """Under load, until so many requests to ClickHouse have met a fault of `FaultProxy`."""
    with rig.load():
        rig.await_answers("acknowledged", 4)
        refused = rig.answers["refused"]
        rig.proxy.fault = fault
        try:
            _await_hits(rig, requests)
            if fault in ("away", "out of disk"):
                rig.await_answers("refused", 1)
                assert rig.collector.http.get("/health").status_code == 503
        finally:
            rig.proxy.fault = None
    return f"{requests} requests met it; {rig.answers['refused'] - refused} exports were refused"


@contextmanager
def _no_space(rig, small_disk):
    if small_disk:
        ballast = rig.folder / "ballast"
        try:
            with ballast.open("wb", buffering=0) as file, suppress(OSError):
                while file.write(bytes(2**20)):  # To the last byte, also in mid-insert.
                    pass
            yield
        finally:
            ballast.unlink()
    else:
        limits = resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            yield
        finally:
            resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, limits)


def embedded_store_out_of_disk(rig, times, *, small_disk=False):
    """With `small_disk`, the file system of the rig's folder is filled; else no file may grow."""
    with rig.load():
        for _ in range(times):
            rig.await_answers("acknowledged", 8)
            with _no_space(rig, small_disk):
                rig.await_answers("refused", 12)
    how = "a full file system" if small_disk else "a limit on the size of files"
    return f"{times} times, by {how}; exports were refused, and taken again with no restart"


def judge_fault(rig, fault, runs):
    """While the judge fails, runs come in and are scored locally."""

    def answer(request):
        while fault == "slow" and rig.judge.otherwise is answer:
            time.sleep(0.05)
        return {"slow": approve(request), "rate-limited": failure(429)}.get(fault, Response(None))

    def verdicts(scorer):
        return rig.collector.get("/api/summary")["rates"].get(scorer, {}).get("n", 0)

    rig.start()
    rig.settle()
    before, asked = verdicts("hallucination"), len(rig.judge.requests)
    first = [new_run() for _ in range(JUDGE_CONCURRENCY)]
    with _judge_answering(rig, answer):
        rig.send(first)
        eventually(lambda: len(rig.judge.requests) >= asked + len(first))
        rig.send([new_run() for _ in range(runs)])
        eventually(lambda: verdicts("grounding") == rig.ledger.runs - rig.ledger.failed)
        key = first[0][0].trace_id.hex()
        if fault == "slow":
            assert rig.collector.run(key)["waiting"] == ["hallucination"]
        else:
            eventually(lambda: not rig.collector.run(key)["waiting"])
            assert rig.collector.score("hallucination", key)["cause"] == "unavailable"
        assert verdicts("hallucination") == before
    return f"{runs} runs were taken and scored locally meanwhile, and judged afterwards"


_MISDEEDS = {  # What the scorer does, and the cause and a part of the reason that are stored.
    "throw(RuntimeError('no \\ud83d'))": ("exception", "RuntimeError: no"),
    "throw(Unprintable())": ("exception", "Unprintable"),
    "throw(KeyboardInterrupt())": ("exception", "KeyboardInterrupt"),
    "sys.exit(3)": ("exception", "SystemExit: 3"),
    "time.sleep(3600)": ("timeout", "deadline_seconds"),
    "__import__('os').abort()": ("crashed", "SIGABRT"),
    "float('nan')": ("bad_result", "nan"),
    "'yes'": ("bad_result", "'yes'"),
    "Score(value=1, status='fine')": ("bad_result", "'fine'"),
    "Score.error(404, cause=404)": ("404", "404"),
    "Score.error('', cause=Unprintable())": ("exception", "TypeError"),
    "True": (None, "True"),
}


def bad_scorers(rig):
    rig.start()
    runs = {deed: new_run(deed) for deed in _MISDEEDS}
    rig.send(runs.values(), service="fragile")
    rig.settle()
    for deed, (cause, reason) in _MISDEEDS.items():
        scores = {s["name"]: s for s in rig.collector.run(runs[deed][0].trace_id.hex())["scores"]}
        for score in (scores["fragile"], scores["fragile_sampled"]):
            assert (score["cause"], reason in score["reason"]) == (cause, True), (deed, score)
    return f"{len(runs) - 1} ways to fail, local and sampled; each is a score with its reason"


def poisonous_trace(rig, others):
    rig.start()
    poison = new_run("poison")
    key = poison[0].trace_id.hex()
    rig.ledger.poisonous.add(key)
    rig.send([*(new_run() for _ in range(others)), poison, new_run()])
    rig.settle()
    assert "ZeroDivisionError" in rig.collector.http.get(f"/api/runs/{key}").text
    return f"set aside with its reason; the {others + 1} runs of its request were scored"


def overload(rig, senders, size):
    """While no insert returns, each sender offers a request of `size` bytes, over HTTP or gRPC."""
    rig.start()
    padding = min(size, 500_000)
    parcels = [
        Parcel.of([span for _ in range(size // padding) for span in new_run(padding=padding)])
        for _ in range(senders)
    ]
    before = rig.answers.copy()
    rig.proxy.fault = "hanging"
    with ThreadPoolExecutor(senders) as pool:
        offers = [
            pool.submit(rig.offer, parcel, over_grpc=number % 4 == 0, timeout=300)
            for number, parcel in enumerate(parcels)
        ]
        try:
            fitting = rig.limits.bytes_in_flight // min(len(parcel.body) for parcel in parcels)
            eventually(lambda: sum(not offer.done() for offer in offers) <= fitting, timeout=100)
            assert rig.collector.get("/health") == {"status": "ok"}
            rig.collector.get("/api/summary")
        finally:
            rig.proxy.fault = None
    refused = [parcel for parcel, offer in zip(parcels, offers, strict=True) if not offer.result()]
    answers = rig.answers - before
    assert 0 < len(refused) == answers["refused"] < senders, (answers, rig.last_words)
    for parcel in refused[:4]:  # The others give up, and nothing of theirs may be stored.
        assert rig.offer(parcel, timeout=300)
    return f"{len(refused)} of {senders} requests were refused"


def clocks_days_off(rig):
    """Two of a service's senders are three days off, and then its errors rise."""

    def runs(since):
        return rig.collector.get("/api/summary", service="clocks", since=since)["runs"]

    def alerts():
        rig.settle()
        found = rig.collector.get("/api/alerts", service="clocks")
        return [finding["monitor"] for alert in found for finding in alert["findings"]]

    rig.start()
    for skew, count in ((0, 300), (-3 * 86_400, 100), (3 * 86_400, 150)):
        rig.send([new_run(skew_seconds=skew) for _ in range(count)], service="clocks")
    found = alerts(), runs("1h"), runs("4d")
    assert found == ([], 450, 550), found
    rig.send([new_run(error=True) for _ in range(60)], service="clocks")
    rig.ledger.failed += 60
    assert alerts() == ["errors"]
    return "runs from ahead count at their arrival; no false alert, and a true one still fired"


def endless_trace(rig, revisions):
    """It has no root and is never quiet. Other runs pass it, and it is assembled now and then."""

    def span_count():
        return rig.collector.http.get(f"/api/runs/{root.trace_id.hex()}").json().get("span_count")

    def goes_on():
        rig.send([[tool("poll", parent=root, epoch_ns=time.time_ns())], new_run()])
        counts.add(span_count())
        return len(counts - {None}) >= revisions

    rig.start()
    (*children, root), counts = new_run(), set()
    rig.send([children])
    eventually(goes_on, timeout=300)
    rig.send([[root]])
    rig.settle()
    assert span_count() == sum(key == root.trace_id.hex() for key, _ in rig.ledger.spans)
    return f"assembled {revisions} times while it grew to {span_count()} spans, and counted once"
