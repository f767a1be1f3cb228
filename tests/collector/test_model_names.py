"""A failed call, which names only the model that it asked for, counts with those that worked."""

import secrets

from support import otlp
from support.collector import running

SNAPSHOT = "gpt-4o-2024-08-06"


def call(asked, answered=None, start=0):
    named = {"gen_ai.response.model": answered} if answered else {"error.type": "APIError"}
    options = {"trace_id": secrets.token_hex(16), "start": start, "error": not answered}
    return otlp.chat("Hi", answered and "Hello", model=asked, attributes=named, **options)


def errors_by_model(collector):
    collector.drain()
    rows = collector.get("/api/breakdown", by="model")
    return {row["value"]: (row["errors"], row["runs"]) for row in rows}


def test_an_outage_counts_against_the_snapshot_also_after_a_restart(store):
    with running(store) as collector:
        collector.send(call("gpt-4o"), call("gpt-4o", SNAPSHOT))
        collector.send(call("auto", "claude-haiku-4-5"), call("auto"))
        before = errors_by_model(collector)
    with running(store) as collector:
        collector.send(call("gpt-4o", start=60), call("never-answered", start=60))
        after = errors_by_model(collector)

    assert before == {SNAPSHOT: (1, 2), "claude-haiku-4-5": (0, 1), "auto": (1, 1)}
    assert after == before | {SNAPSHOT: (2, 3), "never-answered": (1, 1)}
