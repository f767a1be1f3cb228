"""What each release stored still opens. Its folder holds what its commands wrote for runs of a
scripted agent, and in answers.json what its API then said. A sample is never edited.
"""

import json
import runpy
import shutil
import tarfile
from pathlib import Path

import pytest

from goldspan_replay import evaluate, replay
from goldspan_scorers.grounding import Grounding
from goldspan_scorers.intent import IntentRouter
from goldspan_traces import Document, Run
from support.collector import serve_process

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
KEEP_ALL = """
[retention]
content_days = "forever"
figures_days = "forever"
"""


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def limited_to(found, known):
    """Without the fields that were added since."""
    if isinstance(known, dict):
        return {key: limited_to(found[key], value) for key, value in known.items()}
    if isinstance(known, list):
        return [limited_to(*pair) for pair in zip(found, known, strict=True)]
    return pytest.approx(found) if isinstance(found, float) else found


def test_a_data_folder_gives_the_same_answers(sample):
    with tarfile.open(sample / "data.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(sample)
    known = json.loads((sample / "answers.json").read_text())

    with serve_process(sample, config=KEEP_ALL) as collector:
        found = {path: collector.get(path) for path in known}

    assert all(known.values())
    assert limited_to(found, known) == known


def test_a_capture_replays_and_cases_are_held_to_earlier_results(sample):
    agent = runpy.run_path(sample / "shop.py")["answer"]

    (replayed,) = replay(sample / "capture.jsonl", agent).to_json()["results"]
    evaluation = evaluate(sample / "cases.jsonl", agent, baseline=sample / "results.json")

    assert (replayed["status"], replayed["input_tokens"]) == ("same", 1000)
    assert (evaluation.passed, evaluation.ok, evaluation.change is None) == (1, True, False)


def test_models_load_and_predict(sample):
    router, grounding = (
        IntentRouter.load(sample / "intent.model"),
        Grounding(sample / "grounding.json"),
    )
    evidence = (Document(text="The order costs $40."),)

    assert router.predict("where is my parcel").intent == "tracking"
    assert grounding(Run(output="The order costs $40.", documents=evidence)).passed
    assert not grounding(Run(output="The order costs $95.", documents=evidence)).passed
