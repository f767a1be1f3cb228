from dataclasses import replace

import numpy as np
import pytest

from goldspan_collector.judging.sampling import Sampler, SamplingConfig
from goldspan_collector.store import sampling as stored
from goldspan_collector.times import Period
from goldspan_scorers.scorer import Scorer
from goldspan_traces import Run
from support.collector import new_store
from support.otlp import EPOCH_NS
from support.sampled import census, traffic
from support.stored import trace_id, write_runs, write_scores

FREE = Scorer(name="hallucination", version="1", function=print, sampled=True, guide="grounding")
PAID = replace(FREE, paid=True)
MIDNIGHT = 20_000 * 86_400


@pytest.fixture
def store():
    with new_store() as store:
        yield store


class Clock:
    now = MIDNIGHT

    def __call__(self):
        return self.now


def new_runs(n, first=0, **fields):
    return [Run(trace_id=trace_id(first + at), start_ns=EPOCH_NS, **fields) for at in range(n)]


def decide(sampler, scorer, runs):
    return sampler.decide(scorer, runs, [None] * len(runs))


def chances(decisions):
    return np.array([decision.probability for decision in decisions])


@pytest.mark.parametrize("rate", [0, 0.25, 1])
def test_the_first_batch_is_drawn_at_the_rate(store, rate):
    decisions = Sampler(SamplingConfig(rate=rate), store).decide(
        PAID, new_runs(2000), np.linspace(0, 1, 2000).tolist()
    )
    assert set(chances(decisions)) == {rate}
    drawn = np.mean([decision.drawn for decision in decisions])
    assert drawn == pytest.approx(rate, abs=0.1 * rate * (rate < 1))
    assert all(f"sampling.rate is {rate}" in decision.reason for decision in decisions)


def test_it_learns_from_verdicts_within_a_burst(store):
    sampler = Sampler(SamplingConfig(rate=0.2), store, clock=Clock())
    runs = traffic(np.random.default_rng(0), 2000, 0.2)
    first, later = runs.guide_values[:1000], runs.guide_values[1000:]
    sampler.decide(FREE, new_runs(1000, service="support"), first.tolist())
    write_scores(store, census(runs.failed[:200]), guide_value=first[:200])

    *decisions, unguided = sampler.decide(
        FREE, new_runs(1001, 1000, service="support"), [*later, None]
    )
    probability = chances(decisions)
    assert probability.mean() == pytest.approx(0.2, abs=0.01)
    assert probability[abs(later - 0.5) < 0.2].mean() > 2 * probability[later > 0.99].mean()
    assert "by grounding, the run fails with a chance of" in decisions[0].reason
    assert (unguided.probability, unguided.prediction) == (0.2, None)


def test_a_service_has_its_own_calibration_and_an_old_judge_none(store):
    for at, (service, share) in enumerate([("calm", 20), ("wild", 2)]):
        failed = np.arange(400) % share == 0
        write_scores(store, census(failed), first=400 * at, service=service, guide_value=0.5)
    sampler = Sampler(SamplingConfig(), store)
    runs = [new_runs(1, service=service)[0] for service in ("calm", "wild", "new")]
    predictions = [decision.prediction for decision in sampler.decide(FREE, runs, [0.5] * 3)]
    assert predictions == pytest.approx([0.05, 0.5, 0.275])

    changed = Sampler(SamplingConfig(), store).decide(replace(FREE, version="2"), runs, [0.5] * 3)
    assert {decision.prediction for decision in changed} == {None}


def test_a_conversation_is_drawn_whole(store):
    runs = [replace(run, session_id=f"chat-{at // 5}") for at, run in enumerate(new_runs(500))]
    scorer = replace(FREE, per_conversation=True)
    decisions = decide(Sampler(SamplingConfig(rate=0.5), store), scorer, runs)
    drawn = np.array([decision.drawn for decision in decisions]).reshape(-1, 5)
    assert set(drawn.sum(axis=1)) == {0, 5}


def test_a_budget_lasts_the_day_at_twenty_times_the_demand(store, monkeypatch):
    monkeypatch.setattr(stored, "add_spend", lambda *call: None)  # 500 durable writes are slow.
    clock = Clock()
    sampler = Sampler(SamplingConfig(rate=1, daily_budget_usd=5), store, clock=clock)
    calls = np.zeros(24)
    for minute in range(1440):
        clock.now = MIDNIGHT + 60 * minute
        runs = new_runs(7, 7 * minute)
        for run, decision in zip(runs, decide(sampler, PAID, runs), strict=True):
            if decision.drawn and sampler.may_spend(PAID):
                sampler.charge(PAID, run.trace_id, 0.01)
                calls[minute // 60] += 1
    assert 490 <= calls.sum() <= 500
    assert calls.min() >= 8


@pytest.mark.parametrize(("spent", "chance"), [(1, 0.02), (0.5, 1)])
def test_a_day_starts_at_the_pace_of_one_that_used_up_its_budget(store, spent, chance):
    clock, config = Clock(), SamplingConfig(rate=1, daily_budget_usd=1)
    clock.now = EPOCH_NS // 10**9
    write_scores(store, census([0] * 10), probability=0.02, sampling_reason="the budget")
    for at in range(10):
        Sampler(config, store, clock=clock).charge(PAID, trace_id(at), spent / 10)
    clock.now += 86_400 - clock.now % 86_400
    (decision,) = decide(Sampler(config, store, clock=clock), PAID, new_runs(1))
    assert decision.probability == pytest.approx(chance, rel=0.05)


def test_runs_drawn_but_not_yet_paid_for_hold_their_money_for_a_while(store):
    clock = Clock()
    sampler = Sampler(SamplingConfig(rate=1, daily_budget_usd=1), store, clock=clock)
    sampler.charge(PAID, trace_id(0), 0.01)
    decisions = decide(sampler, PAID, new_runs(2000))
    assert 25 < sum(decision.drawn for decision in decisions) < 60
    assert len(set(chances(decisions))) == 1  # Unequal chances would only widen the interval.
    assert "to make the daily budget last" in decisions[100].reason
    clock.now += 3600
    assert decide(sampler, PAID, new_runs(1, 2000))[0].probability == 1


def test_a_spent_budget_holds_across_a_restart_until_midnight(store):
    clock, config = Clock(), SamplingConfig(rate=1, daily_budget_usd=1)
    sampler = Sampler(config, store, clock=clock)
    for at in range(10):
        assert sampler.may_spend(PAID)
        sampler.charge(PAID, trace_id(at), 0.1)

    clock.now += 86_399
    for each in (sampler, Sampler(config, store, clock=clock)):
        assert not each.may_spend(PAID)
        (decision,) = decide(each, PAID, new_runs(1))
        assert (decision.probability, decision.drawn) == (0, False)
        assert "daily_budget_usd" in decision.reason
        assert decide(each, FREE, new_runs(1))[0].drawn
    clock.now += 1
    assert sampler.may_spend(PAID)


def test_each_shard_has_its_share(store):
    config, clock = SamplingConfig(daily_budget_usd=1), Clock()
    own = store.query("SELECT cityHash64({id:String}) % 2 AS shard", id=trace_id(0))[0]["shard"]
    Sampler(config, store, 2, own, clock).charge(PAID, trace_id(0), 0.5)
    assert not Sampler(config, store, 2, own, clock).may_spend(PAID)
    assert Sampler(config, store, 2, 1 - own, clock).may_spend(PAID)


def test_a_budget_of_nothing_buys_nothing(store):
    sampler = Sampler(SamplingConfig(rate=1, daily_budget_usd=0), store)
    assert not sampler.may_spend(PAID)
    assert not decide(sampler, PAID, new_runs(1))[0].drawn


def test_traffic_sampled_upstream_is_scaled_and_marked(store):
    write_runs(store, 4, service="whole", cost_usd=0.5)
    write_runs(store, 3, first=4, upstream_rate=0.1, cost_usd=0.5, input_tokens=10)
    both = stored.traffic(store, Period(), {})
    assert (both["runs_received"], both["runs"], both["cost_usd"]) == (7, 34, 17)
    assert (both["input_tokens"], both["output_tokens"], both["estimated"]) == (300, None, True)
    assert stored.traffic(store, Period(), {"service": "whole"})["estimated"] is False
