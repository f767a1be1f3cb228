"""Traffic with known failures, as spans."""

from support import otlp
from support.stored import trace_id


def turn(number, *, error=None, tool="book", answer="It is done.", user=None, attributes=None):
    """The spans of one run, `number` seconds into the test. `error` is what its tool returns."""
    who = {"user.id": user or f"user-{number}", "session.id": f"chat-{number}"}
    root = otlp.agent(
        f"Please book trip {number}.",
        answer,
        trace_id=trace_id(number),
        start=number,
        attributes=who | (attributes or {}),
    )
    result = f"Error: {error}" if error else "done"
    return [root, otlp.tool(tool, {"trip": number}, result, parent=root, start=number)]


def send(collector, numbers, errors=lambda number: None, version="1.0", **options):
    spans = [span for n in numbers for span in turn(n, error=errors(n), **options)]
    collector.send(*spans, resource={"service.version": version} if version else None)
    collector.drain()
