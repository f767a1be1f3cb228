"""Records two turns of each recipe of docs/replay.md, with its usual instrumentation.

Run it in a folder that holds the recipes' modules.
"""

import importlib
import sys
from contextlib import contextmanager
from pathlib import Path

from openinference.instrumentation import using_session
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent

from goldspan_traces.otlp.codec import encode_json, from_sdk

QUESTIONS = ("Refund 7", "Refund 8")
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
sys.path[0] = str(Path.cwd())


@contextmanager
def recording(module, instrumentor=None):
    if instrumentor:
        instrumentor.instrument()
    with using_session("chat-1"):
        yield importlib.import_module(module)
    if instrumentor:
        instrumentor.uninstrument()
    lines = encode_json(from_sdk(exporter.get_finished_spans()))
    Path(f"{module.removeprefix('with_')}.jsonl").write_text("\n".join(lines))
    exporter.clear()


for name, library in (
    ("with_langgraph", LangChainInstrumentor()),
    ("with_agents_sdk", OpenAIAgentsInstrumentor()),
):
    with recording(name, library) as recipe:
        for question in QUESTIONS:
            recipe.chat(question, "chat-1")

Agent.instrument_all()
with recording("with_pydantic_ai") as recipe:
    recipe.chat(QUESTIONS[1], recipe.agent.run_sync(QUESTIONS[0]).all_messages())
with recording("with_mcp") as recipe:
    for question in QUESTIONS:
        recipe.chat(question)

with recording("by_hand", OpenAIInstrumentor()) as recipe:
    messages = []
    for question in QUESTIONS:
        with provider.get_tracer("web").start_as_current_span("POST /chat"):
            messages.append({"role": "user", "content": question})
            recipe.chat(messages)
