"""What is to happen in each conversation, and the record of what did."""

import functools
import gzip
import json
import os
from dataclasses import dataclass, field, replace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import SHARED

CLOSING = "A colleague will take it from here."


@dataclass(frozen=True)
class Fault:
    """Breaks every conversation from position `start` of those asked for.

    model_down: each request gets a 500, so the run fails after the client's retries.
    model_refuses: the model apologises, and calls no tool.
    tool_error: `tool` returns "Error: ...", and the model goes on with its script.
    tool_raises: `tool` raises, and the framework decides whether the run fails.
    """

    kind: str
    start: int = 0
    tool: str = "get_reservation_details"

    def __post_init__(self):
        assert self.kind in ("model_down", "model_refuses", "tool_error", "tool_raises")


@dataclass
class ToolUse:
    name: str
    arguments: dict
    result: str
    failed: bool


@dataclass
class Turn:
    """One turn as the model server, the tools and the caller saw it, and the spans that it made."""

    conversation: str  # Also the session id.
    number: int
    input: str
    output: str | None = None
    error: str | None = None
    tool_calls: list[ToolUse] = field(default_factory=list)
    model_requests: int = 0  # The client's retries count.
    input_tokens: int = 0
    output_tokens: int = 0
    trace_id: str = ""
    request: bytes = field(default=b"", repr=False)  # A protobuf body for POST /v1/traces.

    @property
    def tool_errors(self):
        return sum(call.failed for call in self.tool_calls)

    def at(self, start):
        """Returns a copy that begins at this Unix time, under a new trace id."""
        request = ExportTraceServiceRequest.FromString(self.request)
        spans = [s for r in request.resource_spans for c in r.scope_spans for s in c.spans]
        shift = int(start * 1e9) - min(span.start_time_unix_nano for span in spans)
        trace_id = os.urandom(16)
        for span in spans:
            span.trace_id = trace_id
            span.start_time_unix_nano += shift
            span.end_time_unix_nano += shift
            for event in span.events:
                event.time_unix_nano += shift
        return replace(self, trace_id=trace_id.hex(), request=request.SerializeToString())


@functools.cache
def conversations():
    """Returns the 200 conversations, each with an `id` and `messages` in OpenAI's chat format."""
    with gzip.open(SHARED / "data/trajectories/tau_airline.jsonl.gz", "rt") as lines:
        return [json.loads(line) for line in lines]


def scripted_turns(conversation):
    """Yields the user's words, the model's replies and the tools' results of each turn.

    The user's last message is left out if nobody answered it. A conversation that ends with a
    tool's result gets a closing line. The data repeats call ids, which an API never does.
    """
    turns = []
    for position, message in enumerate(conversation["messages"]):
        if message["role"] == "user":
            turns.append((message["content"], [], []))
        elif message["role"] == "assistant":
            calls = [c | {"id": f"{c['id']}{position}"} for c in message.get("tool_calls") or []]
            turns[-1][1].append({"content": message.get("content"), "tool_calls": calls})
        elif message["role"] == "tool":
            turns[-1][2].append(message["content"])
    for words, replies, results in turns:
        if replies and replies[-1]["tool_calls"]:
            replies.append({"content": CLOSING, "tool_calls": []})
        if replies:
            yield words, replies, results
