import json
import random

import pytest

from goldspan_scorers.grounding import Grounding
from goldspan_scorers.grounding.model import SHIPPED, Model
from goldspan_scorers.grounding.training import refit
from goldspan_scorers.offline.labelled import read_labelled
from goldspan_traces import InputError
from support.servers.endpoint import serving


def strict_rows(count=80):
    """Labels from a team for whom even "unfortunately" goes beyond the evidence."""
    return [
        {
            "context": f"Locker {100 + n} is closed for repairs.",
            "output": f"Locker {100 + n} is {'unfortunately ' * (n % 2)}closed for repairs.",
            "hallucinated": bool(n % 2),
        }
        for n in range(count)
    ]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_a_model_that_wins_is_written_and_follows_the_labels(goldspan, tmp_path):
    rows, out = write(tmp_path / "rows.jsonl", strict_rows()), tmp_path / "model.json"

    done = goldspan("grounding train", rows, "--out", out, "--json")

    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["after"]["log_loss"] < report["before"]["log_loss"]
    good, bad = (row.run for row in read_labelled(rows)[:2])
    assert Grounding()(bad).passed
    assert (Grounding(out)(good).passed, Grounding(out)(bad).passed) == (True, False)
    assert Grounding(out).version != Grounding().version


def test_a_model_that_does_not_win_leaves_the_old_file_alone(goldspan, tmp_path):
    rng = random.Random(0)
    rows = [row | {"hallucinated": rng.random() < 0.3} for row in strict_rows()]
    path, out = write(tmp_path / "rows.jsonl", rows), tmp_path / "model.json"
    refit(Model.load(SHIPPED), read_labelled(path)).model.save(out)
    before = out.read_bytes()

    done = goldspan("grounding train", path, "--out", out, "--model", out)

    assert (done.returncode, out.read_bytes()) == (1, before)
    assert "nothing was written" in done.stdout


def test_rows_count_by_the_inverse_of_their_chance_of_being_sampled(tmp_path):
    same = {"output": "The locker is closed.", "context": "The locker is closed."}
    rows = [
        same | {"source_id": n, "hallucinated": n % 2 == 1, "probability": 1 if n % 2 else 0.1}
        for n in range(200)
    ]
    labelled = read_labelled(write(tmp_path / "rows.jsonl", rows))

    refit(Model.load(SHIPPED), labelled).model.save(tmp_path / "model.json")

    value = Grounding(tmp_path / "model.json")(labelled[0].run).value
    assert value == pytest.approx(10 / 11, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (strict_rows(6), "Of 6 rows there are 3 and 3"),
        ([row | {"hallucinated": None} for row in strict_rows()], "there are 0 and 0"),
        ([row | {"source_id": "one"} for row in strict_rows()], r"from 1\.$"),
        ([row | {"probability": 0} for row in strict_rows()], "'probability' of '0.0'"),
    ],
)
def test_rows_that_cannot_train_a_model_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        refit(Model.load(SHIPPED), read_labelled(write(tmp_path / "rows.jsonl", rows)))


def test_without_rows_it_trains_on_the_collectors_verdicts(goldspan, tmp_path):
    rows, out = write(tmp_path / "rows.jsonl", strict_rows()).read_text(), tmp_path / "model.json"

    with serving(lambda _: (200, rows, {"goldspan-collector": "1"})) as collector:
        done = goldspan("grounding train --limit 80 --collector", collector.url, "--out", out)

    assert done.returncode == 0, done.stderr
    paths = [request.path for request in collector.requests]
    assert paths == ["/api/verdicts?scorer=hallucination&limit=80"]
    assert Grounding(out).version != Grounding().version
