import gzip
import json
from dataclasses import replace

import pytest

from goldspan_replay import Benchmark, HotpotQA, evaluate
from goldspan_replay.config import Settings
from goldspan_replay.evaluation.runner import Journal, run_cases
from goldspan_replay.results.metrics import summarise, totals
from goldspan_replay.results.result import Outcome, Result
from goldspan_scorers import Case, Score
from goldspan_scorers.intent import IntentRouter
from goldspan_traces import InputError
from support import SHARED
from support.golden import cases, config, failed_checks, failing, scripted_model


def test_the_spending_cap_stops_the_evaluation_and_fails_the_gate():
    lenient = config(gate={"pass_rate": {"min": 0.5}})
    evaluation = evaluate(cases(10), scripted_model, config=lenient, max_cost=0.004)
    assert evaluation.passed == 3
    assert evaluation.metrics["evaluation_usd"].estimate == pytest.approx(0.0045)
    assert "7 of 10 cases" in failed_checks(evaluation)["not run"]


def test_a_resumed_run_repeats_only_what_is_missing_or_unscored(tmp_path):
    def attempt(case):
        asked.append(case.id)
        if len(asked) == 3:
            raise KeyboardInterrupt
        scores = (Score.error("outage"),) if asked == ["0", "1"] else ()
        return Outcome(status="unscored" if scores else "passed", output=case.id, scores=scores)

    asked, journal = [], Journal(tmp_path / "journal")
    with pytest.raises(KeyboardInterrupt):
        run_cases(cases(4), attempt, Settings(), journal=journal)
    with journal.path.open("a") as file:
        file.write('[1, "2", 0, {"sta')
    results = run_cases(cases(4), attempt, Settings(), journal=replace(journal, resume=True))

    assert asked == ["0", "1", "2", "1", "2", "3"]
    assert [(r.passed, r.outcome.output) for r in results] == [(True, n) for n in "0123"]


def test_a_journal_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"cannot be saved in .*taken: File exists. Remove it"):
        run_cases(cases(1), str, Settings(), journal=Journal(tmp_path / "taken" / "journal"))


def test_a_sample_is_seeded_and_keeps_its_cases_as_the_set_grows():
    def drawn(count, seed):
        return {r.id for r in evaluate(cases(count), failing(), sample=5, seed=seed).results}

    assert drawn(40, 1) == drawn(40, 1) != drawn(40, 2)
    assert len(drawn(40, 1) & drawn(41, 1)) >= 4


def test_a_split_is_chosen_and_a_case_seen_in_training_is_named(tmp_path):
    texts = ["where is my parcel", "parcel lost", "reset my password", "password forgotten"]
    IntentRouter.train(texts, ["parcel", "parcel", "login", "login"]).save(tmp_path / "model")
    rows = [("a", "Parcel lost!", "test"), ("b", "Hi", "test"), ("c", "hi", "train")]
    suite = [Case(id=i, input=text, split=s, expected_keywords=("x",)) for i, text, s in rows]

    evaluation = evaluate(
        suite, lambda text: "x", config=config(intent={"model": tmp_path / "model"}), split="test"
    )
    assert [result.id for result in evaluation.results] == ["a", "b"]
    assert evaluation.notes == (
        "Also in the training rows of model: a",
        "Also in the train split: b",
    )
    with pytest.raises(InputError, match="no cases in the split 'dev'; it has test, train"):
        evaluate(suite, str, split="dev")


def test_percentiles_say_when_the_runs_are_too_few_and_throughput_counts_overlap():
    runs = [Outcome(status="passed", latency_ms=n) for n in range(1, 101)]
    results = [Result(id=str(n), attempts=(run,)) for n, run in enumerate(runs)]
    metrics = summarise(results)
    found = [
        (m.low, m.estimate, m.high) for m in (metrics[f"latency_p{p}_ms"] for p in (50, 95, 99))
    ]
    assert found == [(40, 50, 61), (90, 95, 100), (97, 99, None)]
    assert totals(results)["throughput"].estimate == 1000


class Sums(Benchmark):
    def load(self):
        return {"train": [(1, 1)], "test": [(1, 2), (2, 2), (3, 4)]}

    def id(self, example):
        return "+".join(map(str, example))

    def label(self, example):
        return sum(example)

    def shape(self, example):
        return {"a": example[0], "b": example[1]}

    def extract(self, output):
        return int(output.split()[-1])

    def evaluate(self, prediction, label):
        return {"correct": prediction == label}


def test_a_benchmark_shapes_the_input_and_extracts_the_answer():
    evaluation = evaluate(Sums("."), lambda given: f"It is {given['a'] * given['b']}", workers=2)
    assert [result.id for result in evaluation.results if result.passed] == ["2+2"]
    assert evaluation.ok  # Nobody expects to solve all of a benchmark.
    with pytest.raises(InputError, match="no split 'dev'; it has train, test"):
        evaluate(Sums("."), str, split="dev")


@pytest.mark.parametrize(
    ("prediction", "label", "exact", "f1"),
    [
        ("The Eiffel Tower.", "eiffel tower", 1, 1),
        ("tower of Eiffel", "Eiffel", 0, 0.5),
        ("yes it is", "yes", 0, 0),
    ],
)
def test_hotpotqa_has_the_official_metrics(prediction, label, exact, f1):
    assert HotpotQA(".").evaluate(prediction, label) == {"exact_match": exact, "f1": f1}


@pytest.mark.shared
def test_the_hotpotqa_rows_load_and_score_in_the_official_format_too(tmp_path):
    sample = SHARED / "data/qa/hotpotqa.sample.jsonl.gz"
    rows = [json.loads(line) for line in gzip.decompress(sample.read_bytes()).splitlines()]
    (tmp_path / "hotpot_dev_distractor_v1.json").write_text(json.dumps(rows))
    known = {row["question"]: row for row in rows}

    def knows_bridges(question, context):
        row = known[question]
        assert row["context"][0][0] in context
        return row["answer"] if row["type"] == "bridge" else "zzz"

    quick = config(scorers={"grounding": {"enabled": False}})
    evaluation = evaluate(HotpotQA(sample), knows_bridges, config=quick)
    assert (len(evaluation.results), evaluation.passed) == (200, 173)
    assert evaluation.metrics["f1"].estimate == pytest.approx(173 / 200)
    official = evaluate(HotpotQA(tmp_path), knows_bridges, config=quick, split="dev", sample=10)
    assert {r.fingerprint for r in official.results} < {r.fingerprint for r in evaluation.results}
