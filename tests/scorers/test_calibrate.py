import json

import numpy as np
import pytest
from sklearn import metrics

from goldspan_scorers import Case, Run, Score
from goldspan_scorers.offline.calibrate import agreement
from goldspan_scorers.offline.labelled import Labelled, read_labelled
from goldspan_traces import Document, InputError, ToolCall


def measure(labels, values, sources=None):
    rows = [
        Labelled(
            id=str(index),
            run=Run(),
            case=Case(input=""),
            passed=bool(label),
            source_id=sources and sources[index],
            values={},
        )
        for index, label in enumerate(labels)
    ]
    scores = [
        Score.skipped("") if value is None else Score(value=value, passed=value >= 0.5)
        for value in values
    ]
    return agreement(rows, scores)


def noisy(seed, size):
    random = np.random.default_rng(seed)
    labels = random.random(size) < 0.7
    return labels, np.clip(random.normal(0.35 + 0.3 * labels, 0.2), 0, 1).round(1)


def test_the_figures_are_scikit_learns_also_with_ties():
    labels, values = noisy(1, 200)
    result = measure(labels, values)
    passed = values >= 0.5
    assert result.auroc == pytest.approx(metrics.roc_auc_score(labels, values))
    assert result.kappa == pytest.approx(metrics.cohen_kappa_score(labels, passed))
    assert result.sensitivity == pytest.approx(metrics.recall_score(~labels, ~passed))
    assert result.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(labels, passed)
    )


def test_copies_of_one_source_do_not_narrow_the_interval():
    labels, values = noisy(2, 60)
    alone = np.ptp(measure(labels, values).intervals["auroc"])
    copies = np.tile(labels, 9), np.tile(values, 9)
    by_source = measure(*copies, [str(index) for index in range(60)] * 9)
    assert np.ptp(by_source.intervals["auroc"]) == pytest.approx(alone, rel=0.2)
    assert np.ptp(measure(*copies).intervals["auroc"]) < alone / 2


def test_the_worst_disagreement_comes_first_and_unscored_rows_stay_out():
    result = measure([1, 0, 1, 0, 0], [0.4, 0.9, 0.95, None, 0.1])
    assert [each.id for each in result.disagreements] == ["1", "0"]
    assert result.confusion == {"caught": 1, "missed": 1, "false_alarms": 1, "cleared": 1}
    assert measure([0, 0, 1], [0.6, 0.7, 0.9]).best_threshold == pytest.approx(0.8)


@pytest.mark.parametrize("values", [[0.9, 0.2], [None, None]])
def test_one_label_or_no_verdict_gives_no_figure(values):
    result = measure([1, 1], values)
    assert (result.auroc, result.kappa, result.balanced_accuracy) == (None, None, None)


def rows_of(tmp_path, *rows):
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(json.dumps({"output": "A", **row}) for row in rows))
    return read_labelled(path)


def test_labels_in_their_usual_spellings(tmp_path):
    passes = [{"hallucinated": False}, {"Passed": "YES"}, {"label": 1}, {"label": "grounded"}]
    failures = [{"hallucinated": "TRUE"}, {"passed": 0}, {"label": "Fail"}]
    rows = rows_of(tmp_path, *passes, *failures, {"label": ""})
    assert [row.passed for row in rows] == [True] * 4 + [False] * 3 + [None]
    with pytest.raises(InputError, match=r"rows.jsonl:2: 'label' is 'maybe'"):
        rows_of(tmp_path, {}, {"label": "maybe"})


@pytest.mark.parametrize(
    ("context", "documents"),
    [
        ("Text.", [Document(text="Text.")]),
        (["A.", "B."], [Document(text="A."), Document(text="B.")]),
        ('["A."]', [Document(text="A.")]),
        ([{"id": 4, "text": "A."}], [Document(text="A.", id="4")]),
        ({"total": 3}, [Document(text='{"total": 3}')]),
        ([{"id": 4}], [Document(text='[{"id": 4}]')]),
        ("", []),
    ],
)
def test_context_becomes_documents(tmp_path, context, documents):
    assert list(rows_of(tmp_path, {"context": context})[0].run.documents) == documents


def test_a_row_is_a_run(tmp_path):
    calls = ["find", {"name": "pay", "arguments": '{"usd": 5}', "result": "ok"}]
    first, second = rows_of(
        tmp_path, {"id": 0, "question": "Q", "tool_calls": calls}, {"output": 4}
    )
    assert (first.id, first.run.input, second.id, second.run.output) == ("0", "Q", "2", "4")
    assert first.run.tool_calls[1] == ToolCall(name="pay", arguments={"usd": 5}, result="ok")


def test_a_latency_is_a_number_or_named_as_a_fault(tmp_path):
    assert rows_of(tmp_path, {"latency_ms": "1.20E+02"})[0].run.latency_ms == 120
    assert rows_of(tmp_path, {"latency_ms": "NaN"})[0].run.latency_ms is None
    with pytest.raises(InputError, match="'latency_ms' is 'slow'"):
        rows_of(tmp_path, {"latency_ms": "slow"})


def test_rows_as_pandas_saves_a_case_file_with_its_outputs(tmp_path):
    (tmp_path / "rows.csv").write_text("question,context,answer,output\nq,\"['a', 'b']\",gold,said")
    [row] = read_labelled(tmp_path / "rows.csv")
    assert [document.text for document in row.run.documents] == ["a", "b"]
    assert (row.run.output, row.case.golden_output) == ("said", "gold")


def test_a_row_of_totals_is_not_scored_as_a_run(tmp_path):
    (tmp_path / "rows.csv").write_text("id,output,latency_ms\na,Hi,10\nb,Ho,20\nTotal,,30")
    with pytest.raises(InputError, match=r"rows\.csv:4: This row holds totals"):
        read_labelled(tmp_path / "rows.csv")
