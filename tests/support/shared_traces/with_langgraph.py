"""A LangGraph batch under one span, traced by OpenInference. The model is scripted."""

import json
import sys

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import goldspan

provider = TracerProvider(resource=Resource.create({"service.name": "graph"}))
exporter = OTLPSpanExporter(f"{sys.argv[1]}/v1/traces", timeout=60)
provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=64))
trace.set_tracer_provider(provider)
LangChainInstrumentor().instrument()
run_ids = {}


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, messages, *_, **__):
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        reply = AIMessage(f"The answer to {messages[-1].text} is yes.", usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def check(state):
    question = state["messages"][-1].text
    run_ids[question] = goldspan.run_id()
    if "fail" in question:
        raise RuntimeError("The graph failed before its model call.")


def respond(state):
    return {"messages": [Scripted().invoke(state["messages"])]}


graph = StateGraph(MessagesState).add_sequence([check, respond]).add_edge(START, "check").compile()

for line in sys.stdin:
    numbers = range(int(line))
    asked = [f"question {n}" + ", which will fail" * (n % 2) for n in numbers]
    with trace.get_tracer("application").start_as_current_span("nightly job"):
        graph.batch(
            [{"messages": [{"role": "user", "content": each}]} for each in asked],
            [{"metadata": {"user_id": f"user-{n}"}, "max_concurrency": 8} for n in numbers],
            return_exceptions=True,
        )
    provider.force_flush()
    print(json.dumps(run_ids), flush=True)
