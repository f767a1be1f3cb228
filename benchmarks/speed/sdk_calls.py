"""Calls a function that one SDK traces: a round for each line on standard input.

It runs in that SDK's environment, and answers each line with the microseconds of CPU for a call:
in the calling thread, and in the process with its export.
"""

import os
import sys
import time

CALLS = 400
TEXT = "x" * 1024


def answer(question):
    return question


def exporting_provider(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    return provider


def opentelemetry(url):
    provider = exporting_provider(url)
    tracer = provider.get_tracer("bare")

    def traced(question):
        with tracer.start_as_current_span("answer") as span:
            span.set_attribute("input", question)
            span.set_attribute("output", result := answer(question))
            return result

    return traced, provider.force_flush


def goldspan(url):
    import goldspan

    goldspan.init("bench", endpoint=f"{url}/v1/traces")
    return goldspan.agent(answer), goldspan.flush


def goldspan_on_own_provider(url):
    from opentelemetry import trace

    import goldspan

    trace.set_tracer_provider(provider := exporting_provider(url))
    return goldspan.agent(answer), provider.force_flush


def goldspan_beside_own_provider(url):
    """Each span is exported twice: by the application without its text, and by goldspan."""
    traced, flush = goldspan_on_own_provider(f"{url}-copy")
    goldspan(url)
    return traced, flush


def traceloop(url):
    from opentelemetry import trace
    from traceloop.sdk import Traceloop
    from traceloop.sdk.decorators import task

    Traceloop.init("bench", api_endpoint=url, telemetry_enabled=False)
    return task()(answer), trace.get_tracer_provider().force_flush


def phoenix(url):
    from phoenix.otel import register

    provider = register(endpoint=f"{url}/v1/traces", batch=True, verbose=False)
    return provider.get_tracer("bench").chain(answer), provider.force_flush


def logfire(url):
    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{url}/v1/traces"
    import logfire

    logfire.configure(send_to_logfire=False, console=False)
    return logfire.instrument(record_return=True)(answer), logfire.force_flush


def langfuse(url):
    from langfuse import Langfuse, observe

    client = Langfuse(public_key="pk-bench", secret_key="sk-bench", base_url=url)
    return observe(answer), client.flush


def mlflow(url):
    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{url}/v1/traces"
    os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    os.environ["MLFLOW_TRACKING_URI"] = url  # Or it looks for a local store, and traces nothing.
    import mlflow
    from mlflow.tracing.provider import provider

    return mlflow.trace(answer), lambda: provider.get().force_flush()


def main():
    figures, sys.stdout = sys.stdout, sys.stderr  # Some print a banner.
    traced, flush = globals()[sys.argv[1]](sys.argv[2])
    for _ in sys.stdin:
        thread, process = time.thread_time(), time.process_time()
        for _ in range(CALLS):
            traced(TEXT)
        thread = time.thread_time() - thread
        flush()
        process = time.process_time() - process
        print(thread / CALLS * 1e6, process / CALLS * 1e6, file=figures, flush=True)


if __name__ == "__main__":
    main()
