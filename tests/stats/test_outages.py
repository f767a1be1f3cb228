"""Outages, young services, and what an alert says as its incident goes on."""

from dataclasses import replace

import numpy as np
import pytest

from goldspan_stats.drift.incidents import Finding, History, Incidents
from goldspan_stats.drift.metrics import Sensitivity
from goldspan_stats.drift.monitoring import ServiceCheck
from goldspan_stats.drift.traffic import MINUTE_NS, Profiles, Slice
from goldspan_stats.drift.watch import watch
from support.drifting import METRICS, Fault, follow, look, simulate
from support.outages import (
    OUTAGES,
    broken,
    first_false_alarm,
    in_conversations,
    rise_before_release,
    runs_until_alert,
    small_service,
)

RELEASE = Slice("version", "1.1")
NONE = Incidents("simulated", "")


def service(runs, seed=0, **options):
    return simulate(seed, runs, per_day=200, **options)


def with_values(traffic, **values):
    return replace(traffic, values={**traffic.values, **values})


def accepted(incidents, traffic):
    at = int(traffic.time_ns[-1]) + 1
    done = (replace(alert, accepted_ns=at, resolved_ns=at) for alert in incidents.alerts)
    return replace(incidents, alerts=tuple(done))


@pytest.mark.parametrize("good", [50, 1_000])
@pytest.mark.parametrize("kind", list(OUTAGES)[:5])
def test_an_outage_is_caught_within_15_bad_runs(kind, good):
    traffic = broken(service(good + 15, correlated=True), kind, good)
    (alert,) = look(traffic, NONE).alerts
    assert OUTAGES[kind][alert.lead.monitor] == 1
    assert abs(np.searchsorted(traffic.time_ns, alert.start_ns) - good) <= 2


@pytest.mark.parametrize("kind", list(OUTAGES)[5:])
def test_a_symptom_that_becomes_the_rule_is_caught_within_30_runs(kind):
    (alert,) = look(broken(service(130), kind, 100), NONE).alerts
    assert OUTAGES[kind][alert.lead.monitor] == 1


def test_an_outage_in_long_conversations_is_caught_in_the_second_of_them():
    traffic = service(71, rates={"errors": 0})
    turns = np.arange(71) // 8
    traffic = broken(replace(traffic, conversation=turns, user=turns), "every run raises", 56)
    assert runs_until_alert(traffic, 56, ["errors"])[0] <= 15


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.2])
def test_an_outage_is_caught_within_15_runs_although_the_baseline_has_clustered_failures(rate):
    for seed in range(10):
        traffic = service(65, seed, correlated=True, rates={"errors": rate})
        assert look(broken(traffic, "every run raises", 50), NONE, ["errors"]).alerts


@pytest.mark.parametrize(
    ("conversations", "per_day", "alerts"), [(2, 200, 1), (2, 10**6, 1), (1, 200, 1), (1, 10**6, 0)]
)
def test_one_conversation_is_an_outage_once_nobody_is_served_for_long(
    conversations, per_day, alerts
):
    traffic = in_conversations(simulate(0, 65, per_day=per_day), 50, conversations)
    assert len(look(broken(traffic, "every run raises", 50), NONE, ["errors"]).alerts) == alerts


def test_three_failed_conversations_in_a_row_are_no_outage_where_one_in_four_always_fails():
    turns = np.arange(115) // 5
    traffic = replace(service(115), conversation=turns, user=turns)
    traffic = with_values(traffic, errors=1.0 * ((turns % 4 == 1) | (turns >= 20)))
    assert not look(traffic, NONE, ["errors"]).alerts


def test_a_moderate_rise_right_after_the_first_50_runs_is_found_and_keeps_firing():
    place = np.arange(2_500)
    failed = np.where(place < 50, place % 25 == 10, place % 10 % 3 == 1)
    traffic = with_values(service(2_500), errors=1.0 * failed)
    checks = dict(follow(traffic, every=250, monitors=["errors"]))
    assert {tuple(a.state for a in checks[n].alerts) for n in checks if n >= 500} == {("firing",)}
    assert checks[2_500].alerts[0].lead.baseline < 0.06


@pytest.mark.parametrize("good", [0, 3, 20])
def test_a_service_that_fails_from_the_start_alerts_until_it_works(good):
    traffic = broken(service(800), "model down, handled", good, 600)
    checks = dict(follow(traffic.take(slice(40)), every=20))
    incidents = checks[40]
    for seen in (100, 600, 650, 800):
        incidents = look(traffic.take(slice(seen)), incidents)
        assert [alert.state for alert in incidents.alerts] == [
            "firing" if seen <= 600 else "resolved"
        ]


def test_a_service_that_fails_two_runs_in_three_needs_no_baseline():
    traffic = with_values(service(60), errors=1.0 * (np.arange(60) % 3 > 0))
    (alert,) = look(traffic, NONE).alerts
    assert (alert.lead.monitor, alert.lead.has_baseline) == ("errors", False)


def test_an_outage_in_which_some_runs_raise_and_others_apologise_is_one_until_it_is_accepted():
    kind = np.arange(200) % 3
    no_answer = np.array([np.nan, 1, 0])[kind]
    traffic = with_values(service(200), errors=1.0 * (kind == 0), no_answer=no_answer)
    first = traffic.take(slice(90))
    incidents = look(first, NONE)
    assert [alert.lead.monitor for alert in incidents.alerts] == ["unanswered"]
    assert [a.state for a in look(traffic, incidents).alerts] == ["firing"]
    assert [a.state for a in look(traffic, accepted(incidents, first)).alerts] == ["resolved"]


def test_a_young_baseline_does_not_absorb_a_long_incident():
    traffic = service(2_000, rates={"errors": 0})
    traffic.values["errors"][60:] = np.random.default_rng(0).random(1_940) < 0.45
    checks = dict(follow(traffic, every=100, monitors=["errors"]))
    assert {tuple(a.state for a in checks[n].alerts) for n in checks if n >= 600} == {("firing",)}
    assert checks[2_000].alerts[0].lead.baseline < 0.1


def test_a_second_outage_is_caught_as_fast_as_the_first():
    traffic = broken(broken(service(715), "loops", 50, 300), "loops", 700)
    *_, (_, incidents) = follow(traffic.take(slice(700)), every=50, monitors=["loops"])
    assert [alert.state for alert in look(traffic, incidents).alerts] == ["resolved", "firing"]


def test_an_agent_that_always_recovers_from_some_failed_call_alerts_only_when_it_cannot():
    unrecovered = 1.0 * (np.arange(115) >= 100)
    traffic = with_values(
        service(115), tool_errors=np.ones(115), tool_errors_unrecovered=unrecovered
    )
    assert not look(traffic.take(slice(100)), NONE).alerts
    incidents = look(traffic, look(traffic, NONE))
    assert [(a.state, a.lead.monitor) for a in incidents.alerts] == [("firing", "tool_errors")]


def test_small_steady_services_raise_no_alarm_and_a_broken_one_would():
    assert not any(first_false_alarm(small_service(seed, 200)) for seed in range(6))
    assert first_false_alarm(broken(service(140), "loops", 110, 125))


@pytest.mark.parametrize("late", [5, 40, 150])
@pytest.mark.parametrize("monitor", ["errors", "latency"])
def test_a_version_is_not_blamed_for_what_began_before_its_first_run(monitor, late):
    released = service(1_600, fault=Fault(1_000 + late, 1, RELEASE))
    bad = service(1_600, fault=Fault(1_000, 80 if monitor == "errors" else 12, monitor=monitor))
    (alert,) = look(replace(bad, profile=released.profile), NONE, [monitor]).alerts
    assert RELEASE not in alert.culprits


def test_a_release_is_seldom_blamed_for_a_moderate_rise_that_began_20_runs_before_it():
    def blamed(early):
        found = (
            look(rise_before_release(seed, early, 0.05, 0.25), NONE, ["errors"]).alerts[0]
            for seed in range(20)
        )
        return sum(RELEASE in alert.culprits for alert in found)

    assert blamed(20) <= 6
    assert blamed(0) >= 17


def test_a_release_that_makes_a_firing_figure_worse_is_news():
    traffic = service(1_500, fault=Fault(1_300, 1, RELEASE))
    traffic.values["errors"][1_000::4] = 1
    traffic.values["errors"][1_300:] = 1
    before = look(traffic.take(slice(1_300)), NONE, ["errors"])
    after = look(traffic, before, ["errors"])
    (news,) = [alert for alert in after.alerts if alert.updated_ns > before.alerts[0].updated_ns]
    assert RELEASE in news.culprits


def test_an_alert_is_updated_by_another_kind_of_finding_or_a_new_culprit_and_by_nothing_else():
    silence = Finding(monitor="silence", baseline=1, current=2, start_ns=MINUTE_NS)
    cost = replace(silence, monitor="daily_cost_limit")
    incidents, updates = NONE, []
    for now, finding in enumerate(
        [silence, replace(silence, current=3), cost, replace(cost, culprits=(RELEASE,)), cost], 1
    ):
        incidents = incidents.record(finding, now)
        updates += [alert.updated_ns for alert in incidents.alerts]
    assert updates == [1, 1, 3, 4, 4]


def test_accepting_an_alert_moves_only_its_own_baseline():
    traffic = broken(service(415), "every tool returns an error", 400)
    traffic.values["latency"][300:] *= 6
    slow = traffic.take(slice(400))
    incidents = accepted(look(slow, NONE), slow)

    check = ServiceCheck(traffic, incidents, int(traffic.time_ns[-1]))
    check.watch([(METRICS[name], traffic) for name in ("latency", "errors", "tool_errors")])
    states = {reading.monitor: check.state(reading) for reading in check.readings}
    assert states == {"latency": "accepted", "errors": "quiet", "tool_errors": "firing"}
    assert [alert.lead.monitor for alert in check.incidents.alerts] == ["latency", "tool_errors"]


def test_an_accepted_rate_can_still_rise_to_an_outage():
    traffic = broken(service(520), "every run raises", 500)
    traffic.values["errors"][300::4] = 1
    incidents = accepted(look(traffic.take(slice(500)), NONE), traffic.take(slice(500)))
    assert [a.state for a in look(traffic, incidents, ["errors"]).alerts] == ["resolved", "firing"]


@pytest.mark.parametrize("bad", range(16, 31))
def test_one_tools_outage_is_found_however_many_runs_have_called_it_since(bad):
    tool, traffic = Slice("tool", "lookup"), simulate(1, 6 * (23 + bad))
    place = np.arange(len(traffic))
    calls_it = place % 6 == 0
    failed = np.where(calls_it, place >= 6 * 23, place % 6 == 3)
    traffic = replace(
        traffic,
        conversation=place,
        user=place,
        intent=0 * place,
        profile=calls_it.astype(np.int64),
        profiles=Profiles([[], [tool]]),
        values={"tool_errors": 1.0 * failed},
    )
    finding = watch(traffic, Sensitivity().rate_metric("tool_errors"), History()).finding
    assert finding.culprits[0] == tool


def test_two_long_conversations_without_a_tool_call_are_no_outage():
    name, place = "tool_errors_skipped", np.arange(128)
    conversation = np.where(place < 86, place // 8, 11 + (place >= 104))
    values = {name: np.where(place < 86, place % 2, 1.0)}
    traffic = simulate(1, 128, per_day=200)
    traffic = replace(traffic, conversation=conversation, user=conversation, values=values)
    metric = Sensitivity().symptom_metric(name, rank=3)
    assert not any(watch(traffic.take(place <= n), metric, History()).finding for n in place[86:])
