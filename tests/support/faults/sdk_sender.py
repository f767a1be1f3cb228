"""An agent that uses the SDK with default settings, in a process of its own, and its ledger."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

from support.collector import eventually
from support.faults.ledger import MODEL, Parcel

# It prints each run that it has finished. It never flushes: SIGTERM ends it.
_AGENT = f"""
import json, random, select, sys
import goldspan
from opentelemetry import trace

goldspan.init("support", endpoint=sys.argv[1])

def note(used=(0, 0)):
    ids = trace.get_current_span().get_span_context()
    spans.append([f"{{ids.trace_id:032x}}", f"{{ids.span_id:016x}}", used])

@goldspan.tool
def find_order(id):
    note()
    return {{"order": id, "status": "shipped"}}

@goldspan.llm(model="{MODEL}")
def model(prompt):
    note(used := (random.randint(900, 1100), random.randint(90, 110)))
    goldspan.record_usage(input_tokens=used[0], output_tokens=used[1])
    return "Order 7 has shipped."

@goldspan.agent
def answer(question):
    note()
    find_order(7)
    return model(question)

while not select.select([sys.stdin], [], [], 0.15)[0]:
    spans = []
    answer(f"Where is order 7? I am visitor {{random.random()}}.")
    print(json.dumps(spans), flush=True)
if goldspan.flush(180):  # Whatever is left of the outages, which an exit would not wait for.
    spans = []
    answer("Where is order 7? I am the last visitor.")
    print(json.dumps(spans), "last", sep="\\n", flush=True)
    select.select([], [], [])
"""


@contextmanager
def sdk_sender(rig):
    """Enters every run that the agent finishes in the ledger, whatever became of the collector.

    Gives a function that returns how many runs it has finished.
    """
    path = rig.folder / "sdk-runs.jsonl"
    with path.open("w") as output:
        command = [sys.executable, "-c", _AGENT, rig.url]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)

    def lines():
        return path.read_text().splitlines()

    try:
        eventually(lines)
        yield lambda: len(lines())
        process.stdin.close()
        eventually(lambda: lines()[-1] == "last" or process.poll() is not None, timeout=240)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    finally:
        process.kill()
        process.stdin.close()
        process.wait()
    for line in lines()[:-1]:
        spans = {(trace_id, span_id): tuple(used) for trace_id, span_id, used in json.loads(line)}
        rig.ledger.acknowledge(Parcel(b"", spans))
