"""Filters, time zones and the figures that a few made-up runs must give."""

import time
from datetime import UTC, datetime

import pytest

from goldspan_collector.store import panels, queue
from goldspan_collector.store.schema.tables import INGEST
from goldspan_collector.store.schema.trace_tables import RECEIPTS
from goldspan_collector.times import Period
from goldspan_dashboards import macros
from goldspan_dashboards.boards import DASHBOARDS
from support.otlp import EPOCH_NS
from support.sampled import census
from support.servers import grafana
from support.stored import write_runs, write_scores

PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}
OVERVIEW = grafana.dashboards()["overview"]
START_MS = EPOCH_NS // 10**6
WINDOW = START_MS, START_MS + 60_000
AWKWARD = [
    *("O'Brien", "ends in \\", "\\'", "a,b (c", "-- note", "100% {x:String}", "두 줄\n\0"),
    *("$__all", "$__toTime_ms", "${version:singlequote}"),
]


def as_sent(title, *window, **chosen):
    """The query of one of the overview's panels."""
    panel = grafana.by_title(OVERVIEW)[title]
    return grafana.as_sent(OVERVIEW, panel["targets"][0]["rawSql"], *window, **chosen)


def rows(store, panel, **filters):
    return panels.rows(store, PANELS[panel], Period(), filters)


def test_macros_expand_as_the_plugins_source_does():
    sql = "$__conditionalAll(f(a, b) IN (${v:singlequote}), $v) AND $__conditionalAll(c, ${w})"
    assert macros.expand_variables(sql, {"v": ["$__all"], "w": [""]}) == "1=1 AND 1=1"
    assert macros.expand_variables(sql, {"v": ["x", "it's"], "w": ["y"]}) == (
        r"f(a, b) IN ('x','it\'s') AND c"
    )
    sql = "$__timeInterval(t), $__interval_s, $__fromTime_ms, $__toTime_ms"
    assert macros.expand_times(sql, 1500, 2500, 0) == (
        "toStartOfInterval(toDateTime(t), INTERVAL 1 second), 1, "
        "fromUnixTimestamp64Milli(1500), fromUnixTimestamp64Milli(2500)"
    )


def test_grafanas_lines_break_where_there_were_no_runs(store):
    for first in (0, 50):
        write_runs(store, 10, first, latency_ms=100.0)
        write_scores(store, census([1, 0] * 5), first)
    quality = grafana.dashboards()["quality"]
    for board, title, value in (
        (OVERVIEW, "Errors", "failed"),
        (OVERVIEW, "Latency over time", "p95"),
        (quality, "Failures over time", "estimate"),
    ):
        panel = grafana.by_title(board)[title]
        points = store.query(grafana.as_sent(board, panel["targets"][0]["rawSql"], *WINDOW, 5))
        in_gap = [10 < row["time"].timestamp() - START_MS / 1000 < 50 for row in points]
        assert any(in_gap)
        assert [row[value] is None for row in points] == in_gap
        assert len({row.get("scorer") for row in points}) == 1


def test_the_overview_leads_with_the_runs_that_went_wrong_in_any_way(store):
    def only(*numbers):
        return [n in numbers for n in range(10)]

    def calls(*failed):
        return [[bad] for bad in only(*failed)]

    write_runs(store, 10, error=only(0), **{"tools.error": calls(1, 2), "calls.error": calls(2, 3)})
    assert rows(store, "went-wrong")[0]["unchecked"] == 1
    assert [row["share"] for row in rows(store, "problems")] == [0.1, None, 0.2, 0.2, None]

    write_scores(store, census(only(0, 4)), name="no_answer")
    write_scores(store, census(only(5)), name="loops")
    write_scores(store, census(only(9)), name="grounding")
    (whole,) = rows(store, DASHBOARDS[0].panels[0].id)
    assert (whole["estimate"], whole["unchecked"]) == (0.6, 0)
    assert whole["low"] < 0.4 < 0.8 < whole["high"]
    assert [row["share"] for row in rows(store, "problems")] == [0.1, 0.2, 0.2, 0.2, 0.1]


def test_the_overviews_lead_is_not_healthy_while_most_answers_are_unsupported(store):
    def lead():
        (row,) = rows(store, DASHBOARDS[0].panels[0].id)
        assert row["low"] <= row["estimate"] <= row["high"]
        return row["figure"], row["estimate"], row["unsupported"]

    write_runs(store, 20, error=[True] + 19 * [False])
    assert lead() == ("Went wrong", 0.05, None)
    write_scores(store, census([1] * 16 + [0] * 4), name="grounding")
    assert lead() == ("Suspect answers (classifier)", 0.8, 0.8)
    write_scores(store, census([1] * 2 + [0] * 18))
    assert lead() == ("Went wrong", 0.05, 0.1)
    write_scores(store, census([1] * 15 + [0] * 5), written=1)
    assert lead() == ("Hallucination rate", 0.75, 0.75)


def test_the_share_of_lost_verdicts_stands_beside_the_hallucination_rate(store):
    write_scores(store, census([0] * 14))
    write_scores(store, census([float("nan")] * 6), first=14, cause="cut_reply")
    for panel in ("headline", "scorers", "rates-by-version"):
        assert [row["lost"] for row in rows(store, panel)] == [0.3]


def test_the_runs_without_an_environment_can_be_chosen(store):
    write_runs(store, 3, environment=[None, "staging", None])
    assert rows(store, "volume", environment="(none)")[0]["received"] == 2


def test_any_value_can_be_chosen_alone_or_with_others(store):
    write_runs(store, len(AWKWARD), service=AWKWARD)
    offered = store.query(grafana.every_query(*WINDOW)["service"])
    values = [row["value"] for row in offered]

    def received(**chosen):
        return store.query(as_sent("Runs", *WINDOW, **chosen))[0]["received"]

    assert sorted(row["text"] for row in offered) == sorted(AWKWARD)
    assert received() == received(service=values) == len(AWKWARD)
    assert [received(service=[value]) for value in values] == [1] * len(AWKWARD)
    assert [rows(store, "volume", service=text)[0]["received"] for text in AWKWARD] == [1] * 10


def test_grafana_repeats_a_panel_for_each_group_and_shows_it_once_without_groups(store):
    write_runs(store, len(AWKWARD) + 1, version=[*AWKWARD, AWKWARD[0]])

    def repeated(**chosen):
        groups = store.query(grafana.every_query(*WINDOW, **chosen)["group"])
        sent = {g["text"]: as_sent("Runs", *WINDOW, **chosen, group=g["value"]) for g in groups}
        return {text: store.query(sql)[0]["received"] for text, sql in sent.items()}

    assert grafana.by_title(OVERVIEW)["Runs"]["repeat"] == "group"
    assert "repeat" not in grafana.by_title(OVERVIEW)["Firing alerts"]
    assert repeated() == {" ": 11}
    wanted = {f"version={text}": 1 + (text == AWKWARD[0]) for text in AWKWARD}
    assert repeated(group_by="version") == wanted
    assert repeated(group_by="version", version=AWKWARD[0]) == {"version=O'Brien": 2}


@pytest.mark.slow
def test_every_query_takes_several_awkward_values(store):
    values = [macros.escape(text) for text in AWKWARD]
    chosen = dict.fromkeys(("service", "environment", "version", "model", "intent"), values)
    write_runs(store, 3)
    write_scores(store, census([1, 0, 0]))

    queries = grafana.every_query(*WINDOW, **chosen, trace="it's", budget="five")
    found = {title for title, sql in queries.items() if store.query(sql)}

    # Only the figures that always have a row, and the list of services.
    assert found - {"service", "by", "group_by", "group"} == {
        "Runs",
        "Cost",
        "Latency",
        "Cost per run",
        "Tokens",
        "Backlog",
    }


def test_only_production_counts_and_a_period_leaves_out_its_end(store):
    write_runs(store, 4, origin=["production", "replay", "production", "production"])
    (row,) = store.query(as_sent("Runs", START_MS, START_MS + 3000))
    assert row["received"] == 2


def test_without_the_judge_the_headline_is_named_for_the_classifier(store):
    write_scores(store, census([1, 0, 0, 0]), name="grounding")
    write_scores(store, census([0] * 4), status="skipped", passed=None, probability=0.0)

    (row,) = rows(store, "headline")
    (point,) = rows(store, "hallucinations")

    assert (row["figure"], row["estimate"]) == ("Suspect answers (classifier)", 0.25)
    assert (point["hallucination"], point["low"], point["suspect"]) == (None, None, 0.25)


def test_unit_costs_leave_out_what_is_only_partly_priced(store):
    write_runs(
        store,
        5,
        cost_usd=[1.0, 3.0, 8.0, 0.5, None],
        unpriced_calls=[0, 0, 0, 1, 0],
        session_id=["a", "a", "b", "b", None],
        llm_fallback=[False, True, True, True, False],
        **{"calls.model": [["m"]] * 4 + [[]]},
    )

    assert rows(store, "cost") == [{"cost": 12.5, "unpriced": 1, "incomplete": 0}]
    assert rows(store, "unit-cost") == [{"per_run": 4, "per_conversation": 4}]
    # Two runs at a mean of 0.5, one of them with no model call, against a mean of 5.5.
    assert rows(store, "router-savings") == [{"saved": 10, "cheap_runs": 2}]


def test_confidence_has_a_bar_for_every_tenth(store):
    write_runs(store, 5, confidence=[0.0, 0.3, 0.95, 1.0, None])

    bars = rows(store, "confidence")

    assert [bar["reported"] for bar in bars] == [1, 0, 0, 1, 0, 0, 0, 0, 0, 2]
    assert [bar["band"] for bar in bars[7:]] == ["0.7 to 0.8", "0.8 to 0.9", "0.9 to 1.0"]


def test_a_scorers_new_version_starts_a_new_line(store):
    write_scores(store, census([0, 1]), scorer_version=["old", "new"])
    write_scores(store, census([0]), name="grounding")
    period = Period(EPOCH_NS, EPOCH_NS + 2 * 10**9)

    lines = [row["scorer"] for row in panels.rows(store, PANELS["scorers-over-time"], period, {})]

    assert lines == ["grounding", "hallucination old", "hallucination new"]


def test_a_chart_keeps_eight_slices_and_loses_no_run(store):
    write_runs(store, 30, intent=[f"intent {n}" for n in range(12)] + [None] * 18)

    shares = {row["slice"]: row["share"] for row in rows(store, "intent-mix")}

    assert len(shares) == 9
    assert (shares["(none)"], shares["(other)"]) == pytest.approx((18 / 30, 5 / 30))


def test_a_point_stands_in_the_middle_of_its_interval_and_inside_the_period(store):
    write_runs(store, 25)
    sql = as_sent("Runs by version", START_MS, START_MS + 22_000, 10)

    points = [
        (row["time"].timestamp() - START_MS / 1000, row["amount"]) for row in store.query(sql)
    ]

    assert points == [(5, 10), (15, 10), (22, 2)]


def test_a_series_has_at_most_its_points():
    day, errors = Period(EPOCH_NS, EPOCH_NS + 86_400 * 10**9), PANELS["errors"]
    assert panels.interval_seconds(errors, day) == 1800
    assert panels.interval_seconds(errors, Period.parse("59m")) == 60
    assert panels.interval_seconds(errors, Period()) == 365 * 86_400


def test_the_rule_fires_for_a_silent_or_lagging_evaluator(store):
    sql, now = grafana.every_query(*WINDOW)["goldspan-evaluator"], int(time.time())

    def problems():
        return {row["problem"]: row["minutes"] for row in store.query(sql)}

    def receipt(trace_id, arrived, stage="received", due=0):
        times = {"arrived": (now + arrived) * 10**9, "due": due and (now + due) * 10**9}
        store.insert(RECEIPTS, [{"trace_id": trace_id, "stage": stage, **times}])

    store.insert(INGEST, [{"time": now - 2400, "accepted": 5}, {"time": now, "accepted": 0}])
    assert problems() == {"silent": 40}
    store.insert(INGEST, [{"time": now, "accepted": 1}])
    receipt("still growing", -3000)
    receipt("still growing", -1)
    receipt("put off", -3000, "judging", due=600)
    receipt("finished", -3000, "done")
    assert problems() == {}
    receipt("stuck", -900)
    assert problems() == {"lagging": 15}

    (shown,), backlog = rows(store, "backlog"), queue.backlog(store)
    assert (shown["pending"], shown["later"]) == (backlog.pending, backlog.deferred) == (2, 1)


def test_a_release_is_a_version_that_follows_another(store):
    write_runs(store, 4, version=["1", "2", "1", "2"])
    write_runs(store, 1, first=4, service="new", version="9")

    def marks(from_ms):
        return store.query(grafana.every_query(from_ms, WINDOW[1])["Releases"])

    second = datetime.fromtimestamp(START_MS / 1000 + 1, UTC)
    assert marks(START_MS) == [{"time": second, "text": "support 2"}]
    assert marks(START_MS + 2000) == []
