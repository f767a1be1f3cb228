"""Simulated runs, a ledger of those that were acknowledged, and the check that follows a fault."""

import math
import random
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass

import orjson

from support.otlp import agent, chat, request, span, tool

MODEL = "fault-model"
INPUT_USD, OUTPUT_USD = 2.0, 10.0  # For a million tokens.


def new_run(question=None, *, skew_seconds=0, padding=0, error=False, **place):
    """Three spans, the root last. Runs differ in their tokens, so no two errors cancel out."""
    key = secrets.token_hex(16)
    when = {"epoch_ns": time.time_ns() + skew_seconds * 10**9}
    asked = question or f"Where is order 7? I am visitor {key}."
    place = place or {"trace_id": key}
    root = agent(asked, "Order 7 has shipped.", error=error, **when, **place)
    notes = {"app.notes": "lorem ipsum " * (padding // 12)}
    found = {"order": 7, "status": "shipped"}
    tokens = (random.randint(900, 1100), random.randint(90, 110))
    return [
        tool("find_order", {"id": 7}, found, parent=root, attributes=notes, **when),
        chat(model=MODEL, tokens=tokens, parent=root, **when),
        root,
    ]


class SharedTrace:
    """A long-lived trace with many runs. Its own span comes when the caller chooses."""

    def __init__(self, ledger):
        self._ledger = ledger
        self.span = span("socket", {"user.id": "kim"}, trace_id=secrets.token_hex(16))
        ledger.shared.add(self.span.trace_id.hex())

    def new_run(self):
        """The root last, as ever. Until it comes, a sub-agent looks like a run itself."""
        *children, root = new_run(parent=self.span)
        self._ledger.roots.add((root.trace_id.hex(), root.span_id.hex()))
        helper = new_run(parent=root, name="helper") if random.random() < 0.5 else []
        return [*helper, *children[bool(helper) :], root]


@dataclass(frozen=True)
class Parcel:
    """A request's body, and the input and output tokens of each span in it."""

    body: bytes
    spans: dict

    @classmethod
    def of(cls, spans, service="support"):
        body = request(*spans, resource={"service.name": service}).SerializeToString()
        return cls(body, {(s.trace_id.hex(), s.span_id.hex()): _tokens(s) for s in spans})


def _tokens(span):
    given = {each.key: each.value.int_value for each in span.attributes}
    return tuple(given.get(f"gen_ai.usage.{side}_tokens", 0) for side in ("input", "output"))


class Ledger:
    def __init__(self):
        self.spans = {}
        self.poisonous = set()  # Traces whose spans must be kept, but which make no run.
        self.shared = set()  # Traces with several runs, whose root spans are in `roots`.
        self.roots = set()
        self.failed = 0  # Runs that ended in an error, which `grounding` skips.
        self._lock = threading.Lock()

    def acknowledge(self, parcel):
        with self._lock:
            self.spans |= parcel.spans

    @property
    def runs(self):
        with self._lock:
            alone = {trace_id for trace_id, _ in self.spans} - self.poisonous - self.shared
            return len(alone) + len(self.spans.keys() & self.roots.copy())

    def discrepancies(self, collector):
        """What the collector has wrong, by name, as (expected, found). Its work must be done."""
        summary = collector.get("/api/summary")
        sound = {key: used for key, used in self.spans.items() if key[0] not in self.poisonous}
        read, written = (sum(used[side] for used in sound.values()) for side in (0, 1))
        exported = Counter(_exported_spans(collector))
        figures = {
            "spans": (len(self.spans), summary["spans"]),
            "lost spans": ([], sorted(sound.keys() - exported.keys())[:5]),
            "surplus spans": ([], sorted(exported - Counter(sound.keys()))[:5]),
            "runs": (self.runs, summary["runs"]),
            "input tokens": (read, summary["input_tokens"]),
            "output tokens": (written, summary["output_tokens"]),
        }
        scorers = {"grounding": self.runs - self.failed, "hallucination": self.runs}
        for name, verdicts in scorers.items():
            figures[name] = verdicts, summary["rates"].get(name, {}).get("n")
        wrong = {name: pair for name, pair in figures.items() if pair[0] != pair[1]}
        cost = (read * INPUT_USD + written * OUTPUT_USD) / 1e6
        if not math.isclose(summary["cost_usd"] or 0, cost, rel_tol=0, abs_tol=1e-7):
            wrong["cost"] = cost, summary["cost_usd"]  # One token costs twenty times that margin.
        return wrong


def _exported_spans(collector):
    with collector.http.stream("GET", "/api/export") as reply:
        for line in reply.raise_for_status().iter_lines():
            for resource in orjson.loads(line)["resourceSpans"]:
                for scope in resource["scopeSpans"]:
                    yield from ((span["traceId"], span["spanId"]) for span in scope["spans"])
