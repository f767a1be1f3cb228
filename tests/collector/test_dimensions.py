"""Filtering and grouping by any dimension, through the API and the panels."""

import pytest

from goldspan_collector.store import panels
from goldspan_collector.store.filters import with_slices
from goldspan_collector.times import Period
from goldspan_dashboards.boards import DASHBOARDS
from support.tenants import AWKWARD, tenants

PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}


@pytest.fixture(scope="module")
def collector():
    with tenants() as running:
        yield running


def rows(collector, panel, *slices, **filters):
    return panels.rows(collector.store, PANELS[panel], Period(), with_slices(filters, slices))


@pytest.mark.parametrize(
    ("slices", "runs"),
    [
        (["tenant=acme"], 40),
        (["tenant=acme", "tenant=tiny"], 41),
        (["tenant=acme", "plan=pro"], 20),
        (["tenant=(none)"], 3),
        ([f"tenant={AWKWARD}"], 2),
        (["tenat=acme"], 0),
        (["tool=refund"], 40),
        (["user=1042"], 40),
    ],
)
def test_a_slice_narrows_the_api_and_the_panels_alike(collector, slices, runs):
    assert collector.get("/api/runs", slice=slices, limit=1)["total"] == runs
    assert collector.get("/api/panels/volume", slice=slices)[0]["received"] == runs


def test_the_user_filter_is_exact_and_filters_narrow_the_scores_too(collector):
    summary = collector.get("/api/summary", user="1042", slice=["plan=pro", "tool=refund"])
    assert summary["runs"] == summary["rates"]["no_answer"]["runs"] == 20
    assert collector.get("/api/runs", user="104")["total"] == 0
    assert rows(collector, "volume", user="10427")[0]["received"] == 60


@pytest.mark.parametrize(
    ("address", "named"),
    [
        ("/api/summary?servce=shop", "'servce' is unknown. Did you mean service?"),
        ("/api/runs?tenant=acme", "slice=NAME=VALUE"),
        ("/api/alerts?version=a1", "'version'"),
        ("/api/summary?service=shop&service=billing", "'service' takes one value"),
        ("/api/summary?service=shop&slice=service=billing", "'service' takes one value"),
        ("/api/summary?slice=acme", "DIMENSION=VALUE"),
        ("/api/breakdown?by=tenat", "'tenat'. The dimensions are plan, tenant, service"),
        ("/api/panels/monitors?by=tenant", "cannot be grouped"),
        ("/metrics?service=shop", "'service' is unknown"),
        ("/?servce=shop", "Did you mean service?"),
    ],
)
def test_what_would_be_ignored_is_refused_by_name(collector, address, named):
    reply = collector.http.get(address)
    assert reply.status_code == 400
    assert named in reply.text


def test_calls_tokens_and_cost_follow_each_calls_own_model(collector):
    """Each of acme's runs calls the dear model first and the cheap one last."""
    by_model = {row["value"]: row for row in collector.get("/api/breakdown", by="model")}
    wanted = {"runs": 40, "llm_calls": 40, "input_tokens": 40_000, "cost_usd": pytest.approx(0.4)}
    for found in (
        collector.get("/api/summary", slice="model=dear"),
        collector.get("/api/breakdown", by="tenant", model="dear")[0],
        *collector.get("/api/breakdown", by="model", model="dear"),
        by_model["dear"],
    ):
        assert {key: found[key] for key in wanted} == wanted
        assert found["rates"]["no_answer"]["runs"] == 40
    whole = collector.get("/api/summary")["cost_usd"]
    assert sum(row["cost_usd"] or 0 for row in by_model.values()) == pytest.approx(whole)
    assert collector.get("/api/usage", model="dear")["traffic"]["cost_usd"] == pytest.approx(0.4)
    for panel in ("cost", "cost-over-time", "models", "cost-by-version"):
        found = rows(collector, panel, model="dear")
        assert sum(row["cost"] for row in found) == pytest.approx(0.4), panel
    assert rows(collector, "tokens", model="dear")[0]["input"] == 40_000


def test_a_breakdown_has_each_slices_summary_and_no_tiny_slice_first(collector):
    found = collector.get("/api/breakdown", by="tenant")
    by_value = {row["value"]: row for row in found}
    assert by_value.keys() == {"acme", "globex", "tiny", AWKWARD, "(none)"}
    assert by_value["tiny"]["went_wrong"]["low"] > by_value["acme"]["went_wrong"]["low"]
    assert found[0]["value"] == "acme"
    for value in ("acme", "(none)"):
        summary = collector.get("/api/summary", slice=f"tenant={value}")
        for key in ("runs", "errors", "cost_usd", "input_tokens"):
            assert by_value[value][key] == pytest.approx(summary[key])
        assert by_value[value]["rates"].keys() == summary["rates"].keys()
        for name, rate in summary["rates"].items():
            assert by_value[value]["rates"][name] == pytest.approx(rate)
    shown = rows(collector, "breakdown", by="tenant")
    assert [row["value"] for row in shown] == list(by_value)
    assert collector.get("/api/breakdown", by="tenant", limit=1) == found[:1]


def test_the_choices_are_those_of_the_chosen_service(collector):
    def choices(variable, **filters):
        return panels.choices(collector.store, variable, Period(), filters)

    assert choices("service", service="billing") == ["billing", "shop"]
    assert choices("version") == ["(none)", "a1", "a2"]
    assert choices("version", service="shop") == ["a1", "a2"]
    assert choices("model", service="shop") == ["cheap", "dear"]
    assert {"tenant=acme", "tenant=(none)", "plan=pro"} <= set(choices("slice"))
    assert "tenant=(none)" not in choices("slice", service="shop")
    assert choices("slice", service="billing") == []
    assert {"tenant", "user"} <= set(choices("by"))


def test_any_panel_of_runs_is_given_for_each_group(collector):
    reply = collector.http.get("/api/panels/cost?by=model&limit=2")
    costs = [(row["group"], round(row["cost"], 4)) for row in reply.json()]
    assert costs == [("cheap", 0.0103), ("dear", 0.4)]
    assert reply.headers["goldspan-groups-left-out"] == "1"
    found = collector.get(
        "/api/panels/went-wrong", by="tenant", slice=["tenant=acme", "tenant=tiny"]
    )
    assert [(row["group"], row["estimate"]) for row in found] == [("acme", 0.25), ("tiny", 1)]


def test_a_panel_names_the_filters_that_it_cannot_obey(collector):
    assert PANELS["monitors"].ignored_filters == ["version", "model", "intent", "user", "slice"]
    reply = collector.http.get("/api/panels/monitors?service=shop&version=a1")
    assert reply.headers["goldspan-ignored-filters"] == "version"
