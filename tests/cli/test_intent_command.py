import json
from contextlib import chdir

import pytest
from typer.testing import CliRunner

from goldspan_cli.commands.intent import app
from goldspan_traces import InputError
from support.intents import INTENTS, OFF_TOPIC, TEXTS, UNSEEN


def intent_command(*arguments, cwd):
    """In this process, which saves importing scikit-learn each time."""
    with chdir(cwd):
        return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intent")
    rows = [f"{text};{intent}" for text, intent in zip(TEXTS, INTENTS, strict=True)]
    (folder / "train.csv").write_text("\r\n".join(["Utterance;Label", *rows]), "utf-8-sig")
    dev = UNSEEN | dict.fromkeys(OFF_TOPIC, "oos") | {TEXTS[0]: "[red]lost[/red]"}
    lines = [json.dumps({"text": text, "intent": intent}) for text, intent in dev.items()]
    (folder / "dev.jsonl").write_text("\n".join(lines))
    (folder / "blank.csv").write_text("text,intent\nhello,greeting\nbye,\n")
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    done = intent_command("train", "train.csv", "--out", "new/model", "--json", cwd=folder)
    return json.loads(done.stdout)


def test_train_writes_the_model_and_reports_held_out_figures(folder, trained):
    assert [path.name for path in (folder / "new").iterdir()] == ["model"]
    assert (trained["intents"], trained["rows"], len(trained["curve"])) == (4, 32, 100)
    assert 0.7 < trained["accuracy"] <= 1


def test_eval_prints_accuracy_the_curve_and_what_to_beware_of(folder, trained):
    options = (
        "--json",
        "--baseline-from",
        "train.csv",
        "--call-cost",
        "0.01",
        "--report",
        "c.html",
    )
    done = intent_command("eval", "new/model", "dev.jsonl", *options, cwd=folder)
    found = json.loads(done.stdout)
    assert (found["accuracy"], found["version"]) == (4 / 5, trained["version"])
    assert found["out_of_scope"]["recall"] == 1
    assert (found["seen_in_training"], found["unknown_intents"]) == (1, ["[red]lost[/red]"])
    assert found["curve"][70]["cost_per_1000_usd"] == 10 * 3 / 8
    assert "naive Bayes" in found["baseline"]["name"]
    assert "Answered without a model" in (folder / "c.html").read_text(encoding="utf-8")


def test_eval_advises_in_words(folder, trained):
    done = intent_command("eval", "new/model", "dev.jsonl", "--accuracy", "0.8", cwd=folder)
    assert "For 80% accuracy, use a threshold of" in done.stdout
    assert "1 of the rows were trained on" in done.stdout
    assert "counted as wrong: '[red]lost[/red]'" in done.stdout


def test_a_row_without_an_intent_is_named(folder):
    with pytest.raises(InputError, match=r"blank\.csv:3: 'intent' is empty"):
        intent_command("train", "blank.csv", "--out", "m", cwd=folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train train.csv --out train.csv", "would be overwritten"),
        ("eval m dev.jsonl --accuracy nan", "--accuracy"),
    ],
)
def test_bad_input_exits_2_with_one_line(goldspan, arguments, message):
    done = goldspan(f"intent {arguments}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
