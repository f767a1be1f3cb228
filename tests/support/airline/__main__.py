"""Plays the conversations on standard input through one agent, and saves each one's turns.

It is a process of its own because instrumentation changes the whole interpreter.
"""

import gc
import gzip
import importlib
import json
import logging
import os
import pickle
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.airline import model, tools
from support.airline.script import ToolUse, Turn, scripted_turns

REFUSAL = {"content": "I'm sorry, but I can't help with that.", "tool_calls": []}
OUTAGE = "the reservation system is unavailable"


class Script:
    """Answers for the model and the tools during one turn, and notes what it was asked."""

    def begin(self, turn, replies, results, fault):
        self.turn, self.replies, self.results, self.fault = turn, replies, results, fault
        self.broken = fault.kind if fault else None

    def next_reply(self, input_tokens):
        self.turn.model_requests += 1
        if self.broken == "model_down":
            return None
        reply = REFUSAL if self.broken == "model_refuses" else self.replies.pop(0)
        output_tokens = len(json.dumps(reply)) // 4
        self.turn.input_tokens += input_tokens
        self.turn.output_tokens += output_tokens
        return reply, output_tokens

    def run_tool(self, name, arguments):
        result = self.results.pop(0)
        broken = self.broken in ("tool_error", "tool_raises") and name == self.fault.tool
        if broken:
            result = f"Error: {OUTAGE}"
        self.turn.tool_calls.append(ToolUse(name, arguments, result, result.startswith("Error")))
        if broken and self.broken == "tool_raises":
            raise ConnectionError(OUTAGE)
        return result


def play(conversation, fault, chat, script, exporter):
    for number, (words, replies, results) in enumerate(scripted_turns(conversation)):
        turn = Turn(conversation["id"], number, words)
        script.begin(turn, replies, results, fault)
        try:
            turn.output = chat(words, conversation["id"])
        except Exception as error:
            if not fault:
                raise
            turn.error = f"{type(error).__name__}: {error}"
        assert fault or not (replies or results), f"{turn} did not follow its script."
        spans = exporter.get_finished_spans()
        exporter.clear()
        [turn.trace_id] = {f"{span.context.trace_id:032x}" for span in spans}
        turn.request = encode_spans(spans).SerializeToString()
        yield turn


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"The agent tried to reach {arguments[0]}.")


def main():
    gc.set_threshold(100_000)
    logging.getLogger("opentelemetry.attributes").setLevel(logging.ERROR)  # Dropped attributes.
    sys.addaudithook(stay_on_loopback)
    module, jobs = pickle.load(sys.stdin.buffer)
    script, exporter = Script(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource.create({"service.name": "airline"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    os.environ["OPENAI_BASE_URL"] = model.serve(script.next_reply)
    tools.backend = script.run_tool
    chat = importlib.import_module(module).chat
    for path, conversation, fault in jobs:
        if not path.exists():  # Another process may have recorded it meanwhile.
            turns = list(play(conversation, fault, chat, script, exporter))
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_bytes(gzip.compress(pickle.dumps(turns), 1))
            partial.replace(path)


main()
