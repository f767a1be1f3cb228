from dataclasses import replace

import numpy as np
import pytest

from goldspan_stats.drift.incidents import Finding, History, Incidents
from goldspan_stats.drift.mix import watch_topics
from goldspan_stats.drift.traffic import DAY_NS, MINUTE_NS, Slice, intent_strata
from support.drifting import RATES, SETTINGS, Fault, follow, look, simulate

RELEASE = Slice("version", "1.1")


def alerts_of(traffic, **options):
    return look(traffic, Incidents("simulated", ""), **options).alerts


def first_alert(traffic, first, **options):
    for seen, incidents in follow(traffic, first=first, **options):
        if incidents.alerts:
            return seen - first, incidents.alerts[0]
    return np.inf, None


def changed(traffic, **values):
    return replace(traffic, values={**traffic.values, **values})


def test_steady_traffic_with_a_daily_cycle_and_correlated_turns_raises_no_alarm():
    traffic = simulate(1, 30_000, per_day=10_000, cycle=True, correlated=True)
    *_, (_, incidents) = follow(traffic, every=750)
    assert incidents.alerts == ()


def test_a_lower_threshold_does_raise_false_alarms():
    checks = follow(simulate(1, 30_000), every=250, threshold=2.5, monitors=list(RATES))
    assert any(incidents.alerts for _, incidents in checks)


def test_the_same_cycle_would_be_an_incident_if_intents_were_not_compared_apart():
    traffic = simulate(1, 10_000, per_day=10_000, cycle=True)
    assert not alerts_of(traffic, monitors=["latency", "llm_fallback"])
    pooled = replace(traffic, intent=np.zeros_like(traffic.intent))
    assert alerts_of(pooled, monitors=["latency", "llm_fallback"])


def test_a_rise_from_5_to_10_per_cent_is_found_within_a_median_of_800_runs():
    fault = Fault(10_000, 2, RELEASE)
    delays = [
        first_alert(simulate(seed, 11_000, fault=fault), 10_000, every=100, monitors=["grounding"])[
            0
        ]
        for seed in range(41)
    ]
    assert np.median(delays) <= 800


@pytest.mark.parametrize(
    ("where", "share"),
    [
        (RELEASE, 1),
        (RELEASE, 0.2),
        (Slice("prompt_version", "b"), 1),
        (Slice("model", "large"), 1),
        (Slice("intent", "account"), 1),
        (Slice("tool", "lookup"), 1),
        (Slice("agent", "specialist"), 1),
        (Slice("region", "asia"), 1),
    ],
)
def test_the_slice_at_fault_is_named_first_and_the_examples_fail_within_it(where, share):
    traffic = simulate(2, 5_500, fault=Fault(4_000, 6, where, share=share))
    (alert,) = alerts_of(traffic, monitors=["grounding"])
    assert alert.culprits[0] == where
    rows = [int(run_id) for run_id in alert.lead.examples]
    assert len(rows) == 5
    assert traffic.inside(where)[rows].all()
    assert traffic.values["grounding"][rows].all()


def test_a_small_bad_canary_is_found_within_its_slice_and_resolves_when_it_is_pulled():
    traffic = simulate(20, 9_000, fault=Fault(4_000, 7, RELEASE, until=7_000, share=0.04))
    checks = dict(follow(traffic, every=1_000, monitors=["grounding"]))
    (alert,) = checks[7_000].alerts
    assert (alert.state, alert.lead.subject, alert.culprits[0]) == ("firing", RELEASE, RELEASE)
    assert alert.lead.current == pytest.approx(0.35, abs=0.12)
    assert [alert.state for alert in checks[9_000].alerts] == ["resolved"]


def sampled(traffic, every):
    sample = traffic.take(slice(None, None, every))
    return replace(sample, probability=np.full(len(sample), 1 / every))


def found_share(make, seeds=20):
    return np.mean([bool(alerts_of(make(seed), monitors=["grounding"])) for seed in range(seeds)])


def test_a_slice_need_not_have_500_runs_of_its_own():
    fault = Fault(1_500, 10, Slice("intent", "billing"))
    assert found_share(lambda seed: simulate(seed, 2_200, fault=fault)) >= 0.75


def test_a_bad_release_shows_in_a_hundred_verdicts_and_a_harmless_one_does_not():
    def released(factor):
        fault = Fault(2_000, factor, RELEASE)
        return lambda seed: sampled(simulate(seed, 3_000, fault=fault), 10)

    assert found_share(released(6)) >= 0.9
    assert found_share(released(1), seeds=100) == 0


def test_an_alert_resolves_although_its_few_baseline_verdicts_were_lucky():
    traffic = sampled(simulate(22, 3_500), 10)
    place = np.arange(350)
    failed = np.where(place < 250, (place >= 150) & (place % 5 < 2), place % 20 == 10)
    failed[[40, 100]] = True
    traffic = replace(changed(traffic, grounding=1.0 * failed), intent=0 * traffic.intent)
    checks = dict(follow(traffic, every=50, monitors=["grounding"]))
    assert [alert.state for n in (250, 350) for alert in checks[n].alerts] == ["firing", "resolved"]


def test_new_words_that_keep_arriving_are_no_new_topic():
    *_, (_, incidents) = follow(
        simulate(23, 8_000, per_day=3_000), every=500, first=3_000, monitors=["topics"]
    )
    assert incidents.alerts == ()


def test_a_slice_that_has_always_been_worse_is_no_incident():
    assert not alerts_of(simulate(21, 12_000, fault=Fault(0, 6, Slice("tool", "lookup"))))


def test_a_rise_everywhere_with_no_release_blames_nothing():
    (alert,) = alerts_of(simulate(3, 4_000, fault=Fault(3_000, 5)), monitors=["grounding"])
    assert alert.culprits == ()


def test_a_harmless_release_long_before_is_not_blamed_for_a_broken_tool():
    tool = Slice("tool", "lookup")
    released = simulate(4, 6_000, fault=Fault(3_000, 1, RELEASE))
    broken = simulate(4, 6_000, fault=Fault(5_000, 6, tool))
    (alert,) = alerts_of(replace(broken, profile=released.profile), monitors=["grounding"])
    assert alert.culprits[0] == tool


@pytest.mark.parametrize("monitor", ["latency", "tokens", "cost", "confidence", "llm_fallback"])
def test_a_figure_that_worsens_is_an_incident_and_one_that_improves_is_not(monitor):
    worse, better = (Fault(2_000, factor, RELEASE, monitor) for factor in (2.2, 0.4))
    traffic = simulate(6, 3_000, fault=worse)
    (alert,) = alerts_of(traffic)
    values = traffic.values[monitor]
    assert (alert.lead.monitor, alert.culprits[0]) == (monitor, RELEASE)
    assert alert.lead.baseline == pytest.approx(values[:2_000].mean(), rel=0.1)
    assert alert.lead.current == pytest.approx(values[2_000:].mean(), rel=0.1)
    assert abs(np.searchsorted(traffic.time_ns, alert.start_ns) - 2_000) < 60
    assert not alerts_of(simulate(6, 3_000, fault=better))


def test_a_certain_but_small_change_is_no_incident():
    assert not alerts_of(simulate(6, 12_000, fault=Fault(6_000, 1.13, monitor="latency")))


def test_one_enormous_run_is_no_incident():
    traffic = simulate(6, 3_000)
    traffic.values["cost"][-3] = 1e6
    assert not alerts_of(traffic)


def test_a_young_service_is_watched_too():
    assert alerts_of(simulate(7, 200, fault=Fault(120, 15)))


@pytest.mark.parametrize("burst", [25, 400, 2_500])
def test_one_users_burst_is_no_incident_but_the_same_from_many_users_is(burst):
    traffic = simulate(8, 3_000 + burst)
    traffic.values["errors"][3_000:] = 1
    traffic.values["latency"][3_000:] *= 20
    user = np.where(np.arange(len(traffic)) < 3_000, traffic.user, 9_999)
    assert not alerts_of(replace(traffic, user=user))
    assert alerts_of(traffic)


@pytest.mark.parametrize("users", [1, 2, 5])
def test_a_service_with_few_users_is_still_watched(users):
    traffic = simulate(9, 3_000, fault=Fault(2_500, 6))
    assert alerts_of(replace(traffic, user=traffic.conversation % users))


def test_traffic_that_is_all_one_conversation_is_judged_run_by_run():
    traffic = simulate(9, 4_000, fault=Fault(3_500, 2, monitor="latency"))
    one = np.zeros_like(traffic.user)
    checks = dict(
        follow(replace(traffic, user=one, conversation=one), every=100, monitors=["latency"])
    )
    assert (len(checks[3_500].alerts), len(checks[4_000].alerts)) == (0, 1)


def test_crashes_before_routing_are_seen_although_they_have_no_intent():
    traffic = simulate(10, 3_000, fault=Fault(2_500, 25, monitor="errors"))
    errors = traffic.values["errors"]
    intents = [None if bad else str(code) for bad, code in zip(errors, traffic.intent, strict=True)]
    assert alerts_of(replace(traffic, intent=intent_strata(intents, errors)), monitors=["errors"])


def test_a_guided_sample_is_weighted_back_to_the_true_rates():
    traffic = simulate(11, 40_000, fault=Fault(25_000, 3, RELEASE, "hallucination"))
    (alert,) = alerts_of(traffic, monitors=["hallucination"])
    assert np.nanmean(traffic.values["hallucination"][:25_000]) > 0.1
    assert alert.lead.baseline == pytest.approx(0.05, abs=0.012)
    assert alert.lead.current == pytest.approx(0.15, abs=0.03)


def test_a_lasting_regression_fires_until_the_traffic_is_good_again():
    traffic = simulate(12, 43_000, fault=Fault(3_000, 3, RELEASE, until=40_000))
    checks = dict(follow(traffic, every=1_000, monitors=["grounding"]))
    assert {tuple(a.state for a in checks[n].alerts) for n in range(4_000, 40_001, 1_000)} == {
        ("firing",)
    }
    assert checks[40_000].alerts[0].lead.baseline == pytest.approx(0.05, abs=0.01)
    (alert,) = checks[43_000].alerts
    assert (alert.state, alert.culprits[0]) == ("resolved", RELEASE)
    assert abs(np.searchsorted(traffic.time_ns, alert.end_ns) - 40_000) < 200


def test_a_half_mended_regression_keeps_its_one_alert():
    traffic = simulate(13, 8_000, fault=Fault(3_000, 3))
    traffic.values["grounding"][3_000:3_500:2] = 1
    *_, (_, incidents) = follow(traffic, every=250, monitors=["grounding"])
    assert [alert.state for alert in incidents.alerts] == ["firing"]


def test_a_slow_creep_shows_against_the_day_before():
    traffic = simulate(14, 80_000, per_day=50_000)
    latency = traffic.values["latency"] * np.linspace(1, 2, len(traffic))
    assert alerts_of(changed(traffic, latency=latency), monitors=["latency"])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("fault", [None, Fault(2_200, 7, RELEASE)])
def test_runs_that_arrive_in_any_order_end_with_the_same_one_alert_or_none(seed, fault):
    traffic = simulate(seed, 3_000, fault=fault)
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.arange(3_000).reshape(-1, 1 if seed % 2 else 250)).ravel()
    incidents = Incidents("simulated", "")
    for arrived in range(500, 3_001, 500):
        part = traffic.take(np.sort(order[:arrived]))
        incidents = look(part, incidents, monitors=["grounding", "errors"])
    found = [(alert.state, alert.culprits[0]) for alert in incidents.alerts]
    assert found == ([("firing", RELEASE)] if fault else [])


def test_an_alert_that_rested_on_part_of_the_runs_is_withdrawn():
    traffic = simulate(15, 4_000)
    failures_first = (np.arange(4_000) < 2_000) | (traffic.values["grounding"] == 1)
    incidents = look(traffic.take(failures_first), Incidents("simulated", ""), ["grounding"])
    assert incidents.alerts[0].state == "firing"
    assert [alert.withdrawn for alert in look(traffic, incidents, ["grounding"]).alerts] == [True]


def test_monitors_that_see_one_incident_share_an_alert_and_a_later_incident_has_its_own():
    traffic = simulate(16, 9_000, per_day=20_000, fault=Fault(3_000, 5, RELEASE))
    traffic.values["latency"][3_000:] *= 3
    traffic.values["errors"][8_000:] = traffic.inside(Slice("tool", "lookup"))[8_000:]
    *_, (_, incidents) = follow(traffic, every=1_500, monitors=["grounding", "latency", "errors"])
    first, second = incidents.alerts
    assert [finding.monitor for finding in first.findings] == ["grounding", "latency"]
    assert first.lead.monitor == "grounding"
    assert (second.lead.monitor, second.culprits[0]) == ("errors", Slice("tool", "lookup"))


def test_an_alert_resolves_only_when_all_its_findings_have_ended():
    incidents = Incidents("simulated", "")
    for monitor in ("canary", "errors"):
        finding = Finding(monitor=monitor, baseline=0.1, current=0.5, start_ns=MINUTE_NS)
        incidents = incidents.record(finding, 1)
    incidents = incidents.end("canary", DAY_NS, 2)
    assert [(a.state, a.lead.monitor) for a in incidents.alerts] == [("firing", "errors")]
    assert [a.state for a in incidents.end("errors", DAY_NS, 3).alerts] == ["resolved"]


def with_one_tool(traffic, start, end):
    """Runs from start to end take the slices of a run that calls "calculate"."""
    pool = traffic.profile[traffic.inside(Slice("tool", "calculate"))]
    profile = traffic.profile.copy()
    profile[start:end] = np.resize(pool, end - start)
    return replace(traffic, profile=profile)


def test_a_change_of_mix_waits_for_a_day_of_history():
    young = with_one_tool(simulate(17, 4_000, per_day=5_000), 3_500, 4_000)
    assert not alerts_of(young, monitors=["tool_mix"])
    (alert,) = alerts_of(with_one_tool(simulate(17, 4_000, per_day=2_500), 3_500, 4_000))
    assert (alert.lead.monitor, alert.culprits[0]) == ("tool_mix", Slice("tool", "calculate"))
    assert alert.lead.baseline == pytest.approx(1 / 3, abs=0.1)
    assert alert.lead.current > 0.95


def test_a_changed_mix_fires_for_days_and_its_end_is_no_second_incident():
    traffic = with_one_tool(simulate(18, 12_000, per_day=2_000), 3_000, 8_000)
    checks = dict(follow(traffic, every=500, monitors=["tool_mix"]))
    assert [alert.state for alert in checks[8_000].alerts] == ["firing"]
    assert [alert.state for alert in checks[12_000].alerts] == ["resolved"]


def test_new_kinds_of_question_are_found_and_named():
    traffic = simulate(19, 3_000, per_day=2_000)
    usual = ["Where is my order {}?", "I want a refund for order {}", "Change the address on {}"]
    texts = [usual[n % 3].format(n) for n in range(3_000)]

    def finding():
        metric = SETTINGS.mix_metric("topics")
        return watch_topics(
            traffic, metric, lambda rows: [texts[r] for r in rows], History()
        ).finding

    assert finding() is None
    texts[2_700::3] = ["Is the battery recall dangerous?"] * 100
    assert "battery" in finding().detail
    assert {texts[int(run_id)] for run_id in finding().examples} == {texts[2_700]}
