"""`goldspan reprice` applies added and changed prices to the runs that are already stored."""

import time

import pytest

from goldspan_collector.store import retention
from support.collector import running
from support.otlp import agent, chat

EXTRAS = {
    "gen_ai.usage.cache_write.input_tokens": 200_000,
    "anthropic.usage.server_tool_use.web_search_requests": 100,
}
PRICES = {"own": {"input": 1, "output": 2, "cache_write": 6, "web_search": 5}}
COST = 0.8 + 1.2 + 1.0 + 0.5  # Fresh input, cache writes, output and searches.


def store_runs(store):
    """Returns the summary of one run without a price and one with the catalogue's."""
    with running(store) as collector:
        root = agent("Hi", "Hello")
        own = chat(model="own", tokens=(10**6, 500_000), parent=root, attributes=EXTRAS)
        collector.send(root, own, chat("Hi", "Hello", tokens=(10**6, 0), trace_id="1" * 32))
        return collector.settle()


@pytest.mark.parametrize(
    "state",
    ["expired", *(pytest.param(s, marks=pytest.mark.slow) for s in ("whole", "stored by 0.1"))],
)
def test_a_new_price_reaches_stored_runs_and_changes_nothing_else(store, goldspan, state):
    before = store_runs(store)
    if state == "expired":
        retention.expire_content(store, int(time.time()) + 120)
    elif state == "stored by 0.1":
        store.execute(
            """INSERT INTO run_rows SELECT * REPLACE (written + 1 AS written,
            arrayMap(each -> '', calls.pricing) AS `calls.pricing`) FROM run_rows FINAL"""
        )

    with running(store, prices=PRICES) as collector:
        run = collector.run()
        first = goldspan("reprice --collector", collector.url).stdout
        again = goldspan("reprice --collector", collector.url).stdout
        after = collector.settle()

        priced = {"cost_usd": pytest.approx(COST), "unpriced_calls": 0}
        assert collector.run() == run | priced | {"total": run["total"] | priced}
        assert "goldspan reprice" in collector.http.get("/dashboards/cost").text
    assert (before["cost_usd"], before["unpriced_calls"]) == (1, 1)
    assert after == before | {"cost_usd": pytest.approx(1 + COST), "unpriced_calls": 0}
    assert "1 of 2 runs changed, and rose by $3.5000" in first
    assert "none of 2 runs changed" in again
