"""What is done only for speed changes no score."""

import random
import re
from dataclasses import replace

import pytest

from goldspan_scorers.checks import wordings
from goldspan_scorers.grounding import Grounding, evidence, procedure
from goldspan_scorers.grounding.sources import pasted_into_prompts
from goldspan_traces import Message, ModelCall, Run, ToolCall
from goldspan_traces.redaction.prefilter import quick_search

SENTENCES = [
    " please don't hesitate to ask",
    " do hesitate",
    " sorry, unable to do that",
    " i can't wait, and i do not know that",
    " thanks, let me check",
    "something went wrong",
    "there was an error.",
    "i can't help with that.\n",
    "an id such as zfa04y",
    "the code i'd like abc-1",
    "algo salió mal",
]


@pytest.mark.parametrize(
    "pattern",
    [
        *(procedure._DECLINING, procedure._PROCEDURE, procedure._FORMAT),
        *(wordings.FAILURE, wordings.FLAT_REFUSAL, wordings.SHORT_REFUSAL),
    ],
    ids=lambda pattern: pattern.pattern[:12],
)
def test_a_quick_search_finds_what_the_pattern_finds(pattern):
    rng, search = random.Random(0), quick_search(pattern)
    words = [*re.findall(r"[a-z']+", pattern.pattern), *" ".join(SENTENCES).split(" ")]
    texts = [*SENTENCES, *(" ".join(rng.choices(words, k=6)) for _ in range(500))]
    assert any(map(pattern.search, texts))
    assert [repr(search(text)) for text in texts] == [repr(pattern.search(text)) for text in texts]


def test_runs_score_the_same_together_as_alone_whatever_was_read_before(monkeypatch):
    order = ToolCall(name="find", result={"order": "A17", "total": 45.5, "paid": False})
    other = ToolCall(name="find", result={"order": "B20", "total": 99, "items": [1, 2, 3]})
    run = Run(input="My order?", system_prompt="Refunds take 5 days.", tool_calls=(order,))
    runs = [
        replace(run, output="Order B20 has 3 items and costs $99.", tool_calls=(order, other)),
        replace(run, output="Order B20 has 3 items and costs $99."),
        replace(run, output="Order A17 comes to $45.50. Refunds take 5 days."),
        replace(run, output="Hello!"),
    ]
    grounding = Grounding()
    grounding.prepare(runs)
    together = [(grounding(each), grounding.features(each)) for each in runs]

    monkeypatch.setattr(evidence, "_recent", evidence._RecentSources())
    monkeypatch.setattr(evidence, "_KEPT_CHARACTERS", 0)
    assert together == [(Grounding()(each), Grounding().features(each)) for each in runs]
    assert [score.passed for score, _ in together] == [True, False, True, None]


@pytest.mark.parametrize("count", [3, 300])
def test_a_draft_is_no_evidence_however_many_the_run_has(count):
    def call(sent, reply):
        said = (Message(role="user", text=sent),), (Message(role="assistant", text=reply),)
        return ModelCall(input=said[0], output=said[1])

    drafts = [call("Write.", f"{number} is the order that costs $45.") for number in range(count)]
    review = call("Check this: 1 is the order that costs $45.", "Fine.")
    told = call("Shipping costs $7.", "Fine.")
    run = Run(input="Write.", model_calls=(*drafts, review, told))
    assert list(pasted_into_prompts(run)) == ["Shipping costs $7."]
