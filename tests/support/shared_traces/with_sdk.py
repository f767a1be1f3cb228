"""A scripted agent with goldspan's decorators: `python -m ... COLLECTOR SERVICE VERSION`.

Each line of input is a command and its argument. The reply follows once the spans are delivered.
"""

import json
import sys
from contextlib import suppress

from opentelemetry import propagate, trace

import goldspan

endpoint, service, version = sys.argv[1:]
goldspan.init(service, version, endpoint=endpoint, api_key="not a key")
tracer = trace.get_tracer("application")
run_ids, open_spans = [], []


@goldspan.llm
def model(question):
    goldspan.record_usage(model="claude-haiku-4-5", input_tokens=100, output_tokens=10)
    return f"The answer to {question} is yes."


@goldspan.agent
def answer(question):
    run_ids.append(goldspan.run_id())
    reply = model(question)
    if "fail" in question or version == "broken":
        raise RuntimeError("The agent failed.")
    return reply


@goldspan.tool
def ask_back(question):
    """Notes the request's headers. The test carries them to the other service."""
    propagate.inject(headers := {})
    run_ids.append(headers)
    return "No answer in time."


@goldspan.agent
def front(question):
    ask_back(question)
    return model(question)


def job(size):
    with tracer.start_as_current_span("nightly job"):
        for number in range(size):
            with goldspan.session(f"chat-{number}", user=f"user-{number}"), suppress(RuntimeError):
                answer(f"question {number}" + ", which will fail" * (number % 2))


def turn(question):
    open_spans[:] = open_spans or [tracer.start_span("socket", attributes={"user.id": "kim"})]
    with trace.use_span(open_spans[0]), suppress(RuntimeError):
        answer(question)


def close(_):
    open_spans.pop().end()


def calls(count):
    for number in range(count):
        front(f"question {number}")


def serve(requests):
    for headers in requests:
        with goldspan.from_headers(headers), suppress(RuntimeError):
            answer("a question from front")


def rate(run_id):
    goldspan.feedback(run_id, False, comment="Wrong.")


for line in sys.stdin:
    command, _, argument = line.partition(" ")
    globals()[command](json.loads(argument))
    goldspan.flush()
    print(json.dumps(run_ids), flush=True)
    run_ids.clear()
