"""Hours of simulated customers in a few seconds: real runs of the agent, dated back."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

import goldspan
from goldspan import attributes
from goldspan.calls.capture import capture
from goldspan_cli.collector_client import send_otlp
from goldspan_cli.demo import shop
from goldspan_cli.demo.agent import INSTRUCTIONS, Support
from goldspan_cli.demo.scripted_model import REASSURING, answer_key
from goldspan_traces import Run

SERVICE = "scripted-demo"
HOURS = 6
_BATCH = 250  # Runs in a request.
_SECONDS = {"llm": 0.7, "tool": 0.09, "retriever": 0.04}  # What each would typically take.


@dataclass(frozen=True)
class Release:
    version: str
    instructions: str
    runs: int


RELEASES = (Release("1.4.0", INSTRUCTIONS, 1300), Release("1.5.0", REASSURING, 700))
RUNS = sum(release.runs for release in RELEASES)


@dataclass(frozen=True)
class Turn:
    version: str
    invented: bool
    spans: list[ReadableSpan]


def simulate() -> Iterator[Turn]:
    chance = random.Random(7)
    gap_ns = HOURS * 3600 * 10**9 // RUNS
    start_ns = time.time_ns() - (RUNS + 1) * gap_ns
    customer = 0
    for release in RELEASES:
        support = Support(release.instructions)
        resource = Resource({"service.name": SERVICE, "service.version": release.version})
        for _ in range(release.runs):
            customer += chance.random() < 0.75  # The others ask a second question.
            with capture() as run, goldspan.session(f"chat-{customer}", user=f"user-{customer}"):
                answer = support.answer(shop.question(chance))
            start_ns += gap_ns
            invented = not answer_key(Run(output=answer)).passed
            yield Turn(release.version, invented, _dated(run.spans, resource, start_ns, chance))


def send(turns: Sequence[Turn], url: str) -> None:
    """Exports the turns' spans over OTLP/HTTP."""
    for start in range(0, len(turns), _BATCH):
        spans = [span for turn in turns[start : start + _BATCH] for span in turn.spans]
        send_otlp(url, "/v1/traces", encode_spans(spans).SerializeToString())


def _dated(
    spans: Sequence[ReadableSpan], resource: Resource, start_ns: int, chance: random.Random
) -> list[ReadableSpan]:
    """The spans moved to `start_ns`, with the waits that a real model and database would add."""
    waits = [
        (span.end_time or 0, int(seconds * chance.lognormvariate(0, 0.35) * 1e9))
        for span in spans
        if (seconds := _SECONDS.get(str((span.attributes or {}).get(attributes.KIND))))
    ]
    first = min(span.start_time or 0 for span in spans)

    def moved(moment: int | None) -> int:
        # The real durations are shrunk away, so that a busy machine is no latency incident.
        moment = moment or first
        return start_ns + (moment - first) // 100 + sum(wait for at, wait in waits if at <= moment)

    return [
        ReadableSpan(
            name=span.name,
            context=span.context,
            parent=span.parent,
            resource=resource,
            attributes=span.attributes,
            kind=span.kind,
            status=span.status,
            start_time=moved(span.start_time),
            end_time=moved(span.end_time),
            instrumentation_scope=span.instrumentation_scope,
        )
        for span in spans
    ]
