import itertools
import json
import runpy
from dataclasses import replace

import pytest

import goldspan
from goldspan_replay import compare, evaluate
from goldspan_scorers import Case
from goldspan_traces import InputError
from support import ROOT
from support.golden import cases, config, failed_checks, failing, scripted_model
from support.servers.anthropic_server import AnthropicServer, failure, prompt_of, verdict

DESCRIBED = [Case(id="fraud", input="I was hacked", golden_output="Escalates to security")]


@pytest.fixture
def scorer(tmp_path, monkeypatch):
    """The name of a scorer that gives what the agent answered, as Python."""
    source = "from goldspan_scorers import Score\nnan = float('nan')\n"
    (tmp_path / "told.py").write_text(source + "def value(run): return eval(run.output)")
    monkeypatch.syspath_prepend(tmp_path)
    return "told:value"


def test_with_no_limits_every_case_must_pass():
    assert evaluate(cases(3), failing()).ok
    assert failed_checks(evaluate(cases(3), failing(1))) == {"every case": "2 of 3 passed; not 1"}


@pytest.mark.parametrize(
    ("gate", "failed"),
    [
        ({"keyword_precision": {"min": 0.7}}, []),
        ({"pass_rate": {"min": 0.71}}, ["pass_rate"]),
        ({"keyword_precision": {"min": 0.7, "each": True}}, ["keyword_precision"]),
        ({"latency_p95_ms": {"max": 60_000}}, ["every case"]),
        ({"pass_rate": {"min": 0.5}, "cache_hit_rate": {"min": 0}}, ["cache_hit_rate"]),
    ],
)
def test_a_limit_on_quality_takes_the_place_of_every_case(gate, failed):
    evaluation = evaluate(cases(10), failing(0, 1, 2), config=config(gate=gate))
    assert list(failed_checks(evaluation)) == failed


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"pas_rate": {"min": 0.5}}, "did you mean 'pass_rate'"),
        ({"pass_rate": {"min": 70}}, "0 to 1"),
    ],
)
def test_a_slip_in_a_limit_is_refused(gate, message):
    with pytest.raises(InputError, match=message):
        evaluate(cases(1), failing(), config=config(gate=gate))


def test_a_failed_critical_case_fails_any_gate():
    first, *others = cases(10)
    suite, lenient = (
        [replace(first, priority="critical"), *others],
        config(gate={"pass_rate": {"min": 0}}),
    )
    baseline = evaluate(suite, failing(0))
    evaluation = evaluate(suite, failing(0), config=lenient, baseline=baseline)
    assert list(failed_checks(evaluation)) == ["critical cases"]


def test_crashes_do_not_vanish_from_a_scorers_mean():
    gate = config(gate={"keyword_precision": {"min": 0.7}})
    evaluation = evaluate(cases(3), lambda n: ["yes"][int(n)], config=gate)
    assert list(failed_checks(evaluation)) == ["errors"]


@pytest.mark.parametrize(
    ("third", "skipped", "errors"), [("Score.skipped('no claim')", 1, 0), ("nan", 0, 1)]
)
def test_what_has_no_value_is_shown_beside_the_mean_and_not_in_it(scorer, third, skipped, errors):
    told = [Case(input=text) for text in ("1", "0", third)]
    metric = evaluate(told, lambda text: text, scorers=[scorer]).metrics[scorer]
    assert (metric.estimate, metric.n, metric.skipped, metric.errors) == (0.5, 2, skipped, errors)


def test_a_gate_that_scored_nothing_fails(scorer):
    gate = config(gate={scorer: {"min": 0}})
    evaluation = evaluate([Case(input="None")], lambda text: text, scorers=[scorer], config=gate)
    assert list(failed_checks(evaluation)) == [scorer, "unscored"]


def test_an_expectation_that_cannot_be_checked_does_not_pass():
    [result] = evaluate(cases(1, expected_intent="track"), failing()).results
    assert result.outcome.faults == {"expected_intent (not scored)": "the run reports no intent"}


def test_the_judge_compares_a_golden_output_and_its_cost_is_counted(monkeypatch):
    with AnthropicServer(otherwise=lambda r: verdict(r, "will call" in prompt_of(r))) as judge:
        judge.install(monkeypatch)
        good = evaluate(DESCRIBED, lambda text: "Security will call you")
        bad = evaluate(DESCRIBED, lambda text: "Too bad")
    assert (good.ok, bad.results[0].outcome.status) == (True, "failed")
    assert good.metrics["evaluation_usd"].estimate == good.metrics["scoring_usd"].estimate > 0


def test_a_judge_outage_is_never_a_pass(monkeypatch):
    lenient = config(gate={"pass_rate": {"min": 0}}, judge={"retries": 0})
    with AnthropicServer(otherwise=failure(529)) as judge:
        judge.install(monkeypatch)
        evaluation = evaluate(DESCRIBED, lambda text: "Escalates to security", config=lenient)
    assert (evaluation.passed, list(failed_checks(evaluation))) == (0, ["unscored"])


def test_without_a_key_a_golden_output_says_what_to_do():
    case = [replace(DESCRIBED[0], expected_keywords=("security",))]
    evaluation = evaluate(case, lambda text: "Security will call you")
    assert "--scorer exact_match" in failed_checks(evaluation)["unscored"]
    assert "ANTHROPIC_API_KEY" in evaluation.notes[0]

    assert evaluate(case, lambda text: "escalates to  security").ok
    literal = evaluate(case, lambda text: "Escalates to security!", scorers=["exact_match"])
    assert (literal.ok, literal.notes) == (True, ())


def test_repeats_name_the_flaky_cases():
    answers = itertools.cycle(["yes", "yes", "no"])
    evaluation = evaluate(cases(2), lambda n: next(answers) if n == "1" else "yes", repeats=3)
    assert (evaluation.flaky, evaluation.passed) == (["1"], 1)
    assert evaluation.metrics["pass_rate"].estimate == pytest.approx(5 / 6)
    assert evaluation.metrics["pass_all"].estimate == 0.5


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "earlier.json"
    document = evaluate(cases(30), failing(0, 1)).to_json()
    path.write_text(json.dumps(document), encoding="utf-8-sig")  # As PowerShell writes it.
    return path


def test_noise_against_a_baseline_passes_and_says_what_it_could_have_shown(baseline):
    evaluation = evaluate(cases(30), failing(1, 2, 3), baseline=baseline)
    assert evaluation.ok
    assert (evaluation.change.broke, evaluation.change.fixed) == (("2", "3"), ("0",))
    assert evaluation.results[2].before.output == "yes"
    assert "30 cases would find a drop of" in evaluation.checks[0].detail


def test_a_real_drop_fails_against_a_baseline(baseline):
    evaluation = evaluate(cases(30), failing(*range(7)), baseline=baseline)
    assert list(failed_checks(evaluation)) == ["pass_rate against the baseline"]


def test_new_and_edited_cases_are_not_paired_and_must_pass(baseline):
    first, *others = cases(31)
    evaluation = evaluate(
        [replace(first, context="new"), *others], failing(1, 30), baseline=baseline
    )
    assert evaluation.change.unpaired == ("0", "30")
    assert list(failed_checks(evaluation)) == ["cases that the baseline lacks"]


def test_a_changed_scorer_is_named_beside_the_baseline(baseline):
    lenient = config(scorers={"keyword_precision": {"threshold": 0.5}})
    [note] = evaluate(cases(2), failing(), config=lenient, baseline=baseline).notes
    assert note.endswith("may explain a difference: keyword_precision")


def test_too_few_cases_for_a_test_fail_on_any_drop():
    assert not evaluate(cases(3), failing(0), baseline=evaluate(cases(3), failing())).ok


def test_a_doubled_cost_is_a_regression():
    earlier = evaluate(cases(12), scripted_model)
    later = evaluate(cases(12), lambda n: scripted_model(scripted_model(n)), baseline=earlier)
    assert "cost_usd against the baseline" in failed_checks(later)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer goldspan"),
        ({"format": None}, "not the output of"),
        ({"results": [{"id": "0"}]}, "A result is damaged"),
        ({"results": [3]}, "not a list of objects"),
        ({"results": []}, "none of these cases"),
        ({"results": [{"id": "0", "attempts": []}]}, "A result is damaged: attempts"),
    ],
)
def test_an_unusable_baseline_is_refused(baseline, tmp_path, change, message):
    (tmp_path / "b.json").write_text(json.dumps(json.loads(baseline.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        evaluate(cases(1), failing(), baseline=tmp_path / "b.json")


def test_the_gate_is_quiet_on_noise_and_catches_a_drop():
    failure_rate = runpy.run_path(str(ROOT / "benchmarks/gate.py"))["failure_rate"]
    assert failure_rate(0.8, 0.8, cases=40, trials=80) <= 0.05
    assert failure_rate(0.98, 0.8, cases=100, trials=30) >= 0.95


def test_a_comparison_measures_the_saving():
    def hybrid(question):
        goldspan.record(llm_fallback=int(question) < 3)
        return scripted_model(question) if int(question) < 3 else "yes"

    comparison = compare(
        cases(12), {"llm": scripted_model, "hybrid": hybrid, "bad": lambda n: "no"}
    )
    verdicts = {
        agent: comparison.verdict("pass_rate", change.metrics["pass_rate"])
        for agent, change in comparison.changes.items()
    }
    assert verdicts == {"hybrid": "within noise", "bad": "worse"}
    assert comparison.saving("hybrid") == pytest.approx(0.75)
    assert comparison.saving("bad") is None  # No call of its was traced, so its cost is unknown.
    assert comparison.evaluations[1].metrics["model_call_rate"].estimate == 0.25


def test_a_comparison_does_not_call_a_hair_worse(scorer):
    agents = {"first": lambda n: "0.9", "hair": lambda n: "0.8999", "lower": lambda n: "0.85"}
    comparison = compare(cases(12, expected_keywords=()), agents, scorers=[scorer])
    hair, lower = (change.metrics[scorer] for change in comparison.changes.values())
    assert [comparison.verdict(scorer, each) for each in (hair, lower)] == ["slight", "worse"]
    assert lower.high < 0  # The interval agrees with the verdict.


def test_a_configured_scorer_gives_a_bare_case_something_to_check(scorer, tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("id,input,expected_keywords\na,True,\nb,False,\nc,True,true")
    evaluation = evaluate(path, lambda text: text, config=config(scorers={"mine": {"use": scorer}}))
    assert [result.passed for result in evaluation.results] == [True, False, True]
    assert evaluation.notes[0].endswith("no expectation of their own: a, b")


def test_checks_that_saw_no_tool_and_verdicts_with_no_price_are_pointed_out(monkeypatch):
    [note] = evaluate(cases(1, forbidden_tools=("refund",)), failing()).notes
    assert "@goldspan.tool" in note
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        [note] = evaluate(DESCRIBED, lambda text: text, config=config(judge={"model": "own"})).notes
    assert "1 model calls with no price" in note


def test_slips_in_a_limit_or_an_address_get_their_remedy(tmp_path):
    (tmp_path / "gate.toml").write_text("[gate]\npass_rate = 0.9")
    with pytest.raises(
        InputError, match=r"gate.pass_rate: Say which kind of limit this is: { min = 0.9 }"
    ):
        evaluate(cases(1), failing(), config=tmp_path / "gate.toml")
    with pytest.raises(InputError, match="as in http://localhost:8000/chat"):
        evaluate(cases(1), "localhost:8000/chat")
