"""The checked-in queries, as Grafana's plugin would send them, on embedded ClickHouse."""

import math
import re
import time

import pytest

from goldspan_collector.store import StoreError, panels
from goldspan_collector.store.schema.monitor_tables import READINGS
from goldspan_collector.store.schema.tables import INGEST, SPEND
from goldspan_collector.times import Period, iso
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.dimensions import BUILT_IN
from support import otlp
from support.collector import running
from support.demo import demo_store
from support.sampled import census
from support.servers import grafana
from support.stored import write_runs, write_scores

pytestmark = pytest.mark.slow  # These tests need the whole demo to have run.

PANELS = {panel.title: panel for board in DASHBOARDS for panel in board.panels}
HOUR_MS = 3_600_000
NUMBER = r"U?Int\d+|Float\d+"


@pytest.fixture(scope="module")
def window():
    now_ms = time.time_ns() // 10**6
    return now_ms - 24 * HOUR_MS, now_ms + HOUR_MS


@pytest.fixture(scope="module")
def collector():
    """The demo's data, and a little of everything that the demo lacks."""
    with demo_store() as store, running(store) as collector:
        now_ns = time.time_ns() - 60 * 10**9
        root = otlp.agent("Where is order 7?", "Lost.", error=True, epoch_ns=now_ns)
        within = {"parent": root, "epoch_ns": now_ns}
        calls = [
            otlp.chat(model="unheard-of", tokens=(9, 1), **within),
            otlp.chat(error=True, **within),
            *(otlp.tool("find_order", **within) for _ in range(3)),
        ]
        collector.send(root, *calls)
        collector.http.post(
            f"/api/runs/{otlp.TRACE_ID}/feedback", json={"name": "stars", "value": 2}
        )
        assert collector.post(b"not protobuf").status_code == 400
        collector.drain()
        collector.collector.ingest.store_counts()
        queued = collector.http.post("/api/labels/queue", params={"size": 6}).json()
        for run in queued:
            path = f"/api/runs/{run['trace_id']}/labels"
            collector.http.post(path, json={"passed": True}).raise_for_status()
        collector.http.post("/api/evaluations", json=evaluation(now_ns)).raise_for_status()
        store.insert(INGEST, [{"dropped": 7, "report_id": "a", "service": "support"}])
        store.insert(SPEND, [{"time": now_ns, "trace_id": "a", "name": "rubric", "cost_usd": 1.25}])
        topics = {"monitor": "topics", "baseline": 0.1, "current": 0.3}
        store.insert(READINGS, [topics | {"time": now_ns // 10**9}])
        times = [now_ns + number for number in range(4)]
        write_scores(store, census([1, 0, 0, 0]), name="conversation_success", time=times)
        write_scores(
            store, census([1, 0, 0, 0]), name="thumbs", scorer_version="feedback", time=times
        )
        yield collector


def evaluation(time_ns):
    statuses = ("passed", "failed", "unscored")
    return {
        **dict.fromkeys(("id", "agent", "service", "version", "cases_version"), "x"),
        "format": "goldspan.evaluation",
        "format_version": 1,
        "time": iso(time_ns),
        "gate": {"passed": False},
        "metrics": {},
        "results": [
            {"id": status, "fingerprint": "", "status": status, "passed": status == "passed"}
            for status in statuses
        ],
    }


@pytest.fixture(scope="module")
def shown(collector, window):
    queries = grafana.every_query(*window)
    return {title: collector.store.query(sql) for title, sql in queries.items()}


def column_types(store, sql):
    described = store.query(f"DESCRIBE ({sql})")
    return {c["name"]: re.sub(r"LowCardinality\(|Nullable\(|\)", "", c["type"]) for c in described}


def test_every_query_finds_something_and_no_figure_is_nan(shown):
    # The demo has no custom dimension, and its evaluator is well.
    assert {title for title, rows in shown.items() if not rows} == {
        "slice",
        "goldspan-evaluator",
    }
    values = [value for rows in shown.values() for row in rows for value in row.values()]
    assert all(math.isfinite(value) for value in values if isinstance(value, float))


def test_columns_have_the_shape_that_each_kind_of_panel_needs(collector, window, shown):
    queries = grafana.every_query(*window)
    for title, panel in PANELS.items():
        types, rows = column_types(collector.store, queries[title]), shown[title]
        assert list(types) == [column.name for column in panel.columns], title
        for column in panel.columns:
            wanted = {"text": r"String|Array\(Map", "time": "DateTime"}.get(column.unit, NUMBER)
            assert re.match(wanted, types[column.name]), (title, column.name)
            assert set(re.findall(r"\{(\w+)\}", column.link or "")) <= set(types), title
            if column.unit == "share":
                assert all(0 <= (row[column.name] or 0) <= 1 for row in rows), title
        labels = [column.name for column in panel.having("label")]
        assert all(row[name] for row in rows for name in labels), title
        if panel.kind == "stat":
            assert len(rows) == 1, title
        if panel.kind == "series":
            points = [(row["time"], *(row[name] for name in labels)) for row in rows]
            assert len(points) == len(set(points)), title
            assert points == sorted(points, key=lambda point: point[0]), title
            assert list(types)[: 1 + len(labels)] == ["time", *labels], title
            assert not labels or len(types) == 3, title


def test_annotations_and_rules_have_the_shape_that_grafana_needs(collector, window):
    queries = grafana.every_query(*window)
    assert list(column_types(collector.store, queries["Releases"])) == ["time", "text"]
    assert list(column_types(collector.store, queries["Alerts"])) == ["time", "timeEnd", "text"]
    for uid in grafana.rules():
        *labels, value = column_types(collector.store, queries[uid]).values()
        assert "$" not in queries[uid]
        assert (set(labels), value) == ({"String"}, "Float64")


def test_with_no_data_nothing_is_known_but_that_there_are_no_runs(store, window):
    found = {title: store.query(sql) for title, sql in grafana.every_query(*window).items()}
    for variable, offered in (("by", BUILT_IN), ("group_by", BUILT_IN), ("group", [" "])):
        assert {row["text"] for row in found.pop(variable)} == set(offered)

    known = {
        (title, name): value
        for title, rows in found.items()
        for row in rows
        for name, value in row.items()
        if value is not None
    }
    counts = [
        ("Runs", "received"),
        ("Runs", "unread"),
        ("Cost", "unpriced"),
        ("Cost", "incomplete"),
    ]
    assert known == dict.fromkeys([*counts, ("Backlog", "pending"), ("Backlog", "later")], 0)


def test_totals_and_rates_equal_those_of_the_api(collector, window, shown):
    summary = collector.get("/api/summary", since=window[0], until=window[1])
    figures = ("estimate", "low", "high", "n")

    assert shown["Runs"] == [
        {
            "received": summary["runs"],
            "error_rate": summary["errors"] / summary["runs"],
            "unread": 0,
        }
    ]
    cost = {"cost": summary["cost_usd"], "unpriced": 1, "incomplete": summary["incomplete_runs"]}
    assert shown["Cost"] == [pytest.approx(cost)]
    assert shown["Tokens"][0]["input"] == summary["input_tokens"]
    assert shown["Tokens"][0]["output"] == summary["output_tokens"]
    assert {row["name"] for row in shown["Scorers"]} == set(summary["rates"])
    for row in [*shown["Scorers"], shown["Hallucination rate"][0] | {"name": "hallucination"}]:
        rate = summary["rates"][row["name"]]
        assert [row[key] for key in figures] == pytest.approx([rate[key] for key in figures])
    for row in shown["Golden-case pass rate"]:
        rate = summary["rates"][row["name"]]
        assert (row["passing"], row["low"]) == pytest.approx(
            (1 - rate["estimate"], 1 - rate["high"])
        )
    for title, column, total in [
        ("Runs by version", "amount", "runs"),
        ("Cost over time", "cost", "cost_usd"),
        ("Cost by model", "amount", "cost_usd"),
        ("Cost by intent", "cost", "cost_usd"),
        ("Models", "cost", "cost_usd"),
        ("Models", "made", "llm_calls"),
        ("Models", "unpriced", "unpriced_calls"),
    ]:
        assert sum(row[column] or 0 for row in shown[title]) == pytest.approx(summary[total]), title


def test_each_version_has_the_figures_that_the_api_gives_it(collector, shown):
    named = [row for row in shown["Version against version"] if row["release"] != "(none)"]

    assert [row["release"] for row in named] == ["1.5.0", "1.4.0"]
    for row in named:
        summary = collector.get("/api/summary", version=row["release"])
        assert row["received"] == summary["runs"]
        assert row["cost_per_run"] == pytest.approx(summary["cost_usd"] / summary["runs"])
        assert row["hallucination"] == pytest.approx(summary["rates"]["hallucination"]["estimate"])


def test_the_rest_agrees_with_the_api_and_with_what_was_sent(collector, shown):
    spent = collector.get("/api/usage")["evaluator"]["cost_usd"]
    (day,) = shown["Judge spend against budget"]
    assert (day["cost"], day["used"]) == (spent, 0.25)
    agreement = shown["Agreement with people"]
    assert sum(row["labelled"] for row in agreement) == collector.get("/api/labels")["labels"]
    assert {(row["verdict"], row["agreed"]) for row in agreement} == {("pass", 3), ("fail", 0)}
    assert shown["Canaries and evaluations"][0]["passing"] == 0.5
    assert shown["Conversation success"][0]["passing"] == 0.75
    assert [(row["run_id"], row["made"]) for row in shown["Possible loops"]] == [(otlp.TRACE_ID, 3)]
    assert shown["Runs to read"][0]["run_id"] == otlp.TRACE_ID
    assert [(row["why"], row["requests"]) for row in shown["Refused"]] == [("undecodable", 1)]


def test_the_demos_alert_leads_to_its_release_and_to_an_example(collector, window, shown):
    (alert,) = collector.get("/api/alerts", state="firing")
    (row,), (relayed,) = shown["Firing alerts"], shown["goldspan-alerts"]
    assert row["id"] == relayed["id"] == alert["id"]
    assert row["culprit"].startswith(relayed["culprit"])
    assert relayed["culprit"] == "version = 1.5.0"
    assert [release["text"] for release in shown["Releases"]] == ["scripted-demo 1.5.0"]
    assert [mark["time"] for mark in shown["Alerts"]] == [row["started"]]

    example = collector.run(row["run_id"])
    queries = grafana.every_query(*window, trace=row["run_id"])
    top, *steps = collector.store.query(queries["One run's steps"])
    scores = collector.store.query(queries["That run's scores"])

    assert (top["traceID"], top["parentSpanID"]) == (alert["examples"][0], "")
    assert 1 + len(steps) == example["span_count"]
    assert {step["parentSpanID"] for step in steps} <= {s["spanID"] for s in (top, *steps)}
    assert window[0] < top["startTime"] < window[1]
    assert {s["name"]: s["value"] for s in scores} == {
        score["name"]: score["value"] for score in example["scores"]
    }


def test_the_page_and_grafana_get_the_same_rows(collector, window, shown):
    period = Period(window[0] * 10**6, window[1] * 10**6)
    for title in ("Firing alerts", "Latency", "Cost by version", "Judge spend against budget"):
        rows = panels.rows(collector.store, PANELS[title], period, {"budget": "5"})
        assert rows == [pytest.approx(row) if title == "Latency" else row for row in shown[title]]


def test_a_last_day_reads_no_history(store):
    start_ms = otlp.EPOCH_NS // 10**6
    write_runs(store, 10)
    for table in ("run_rows", "score_rows", "label_rows", "spend_rows", INGEST.name):
        store.execute(
            f"INSERT INTO {table} (time) "
            f"SELECT {start_ms // 1000 - 3 * 86_400} - number FROM numbers(60000)"
        )
    store.insert(INGEST, [{"time": start_ms // 1000, "accepted": 1}])

    def limited(sql):
        return store.query(f"SELECT * FROM ({sql}) SETTINGS max_rows_to_read = 50000")

    for sql in grafana.every_query(start_ms, start_ms + 24 * HOUR_MS).values():
        limited(sql)
    with pytest.raises(StoreError, match="max_rows_to_read"):
        limited(grafana.every_query(0, start_ms)["Runs"])
