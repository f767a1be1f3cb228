import json
import random

from support import run_goldspan
from support.alerting import check, store_runs
from support.collector import running
from support.otlp import agent


def test_a_backdated_burst_with_a_bad_release_gives_one_alert_that_names_it():
    rng = random.Random(0)
    failing = {n for n in range(1, 1_001) if rng.random() < (0.03 if n <= 750 else 0.35)}
    batches = [range(first, first + 250) for first in (751, 1, 501, 251)]
    with running() as collector:
        for batch in batches:
            spans = [agent(trace_id=f"{n:032x}", start=n, error=n in failing) for n in batch]
            collector.send(*spans, resource={"service.version": "2" if batch[0] > 750 else "1"})
        collector.drain()
        (alert,) = collector.get("/api/alerts")
        assert (alert["monitor"], alert["state"]) == ("errors", "firing")
        assert alert["culprits"][0] == {"dimension": "version", "value": "2"}
        assert alert["baseline"] < 0.06 < 0.25 < alert["current"]
        examples = [collector.run(trace_id) for trace_id in alert["examples"]]
        assert {(run["version"], run["error"]) for run in examples} == {("2", True)}
        assert collector.get(f"/api/alerts/{alert['id']}") == alert | {"deliveries": []}
        assert collector.get("/api/alerts", state="resolved") == []
        assert collector.get("/api/alerts", service="another") == []
        assert collector.http.get("/api/alerts/none").status_code == 404


def test_an_accepted_change_is_the_baseline_from_which_the_next_is_measured():
    with running(role="receiver") as collector:  # Alerts have one writer, and here it is `check`.
        store, at = collector.store, ("--collector", collector.url)
        store_runs(store, range(700))
        store_runs(store, range(700, 1_000), errors=0.25, version="1.1\x1b[2J")
        (alert,) = check(store)
        assert "culprits  version 1.1 [2J" in run_goldspan("alerts", "list", *at).stdout

        accepted = json.loads(run_goldspan("alerts", "accept", alert["id"], "--json", *at).stdout)
        assert (accepted["state"], accepted["accepted"]) == ("resolved", True)
        store_runs(store, range(1_000, 1_600), errors=0.25)
        assert [each["state"] for each in check(store)] == ["resolved"]

        store_runs(store, range(1_600, 1_800), errors=0.8, version="1.2")
        worse, _ = check(store)
        assert (worse["state"], round(worse["baseline"] * 4)) == ("firing", 1)
        store_runs(store, range(1_800, 2_100), errors=0.25)
        assert [each["state"] for each in check(store)] == ["resolved", "resolved"]
        assert collector.http.post(f"/api/alerts/{worse['id']}/accept").status_code == 409
