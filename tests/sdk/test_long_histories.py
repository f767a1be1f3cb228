"""What is kept of a conversation that is larger than the limit."""

import base64
import random
from dataclasses import dataclass

import pytest

import goldspan
from goldspan_replay.playback.matching import same
from support.sdk_spans import data, words

IMAGE = base64.b64encode(random.Random(0).randbytes(60_000)).decode()


@dataclass
class Said:
    role: str
    content: str


@goldspan.agent
def answer(messages, question=None):
    return "Yes."


def turns(count, size, make=dict):
    roles = ["user", "assistant"] * count
    return [make(role=role, content=f"{n} " + "word " * size) for n, role in enumerate(roles)]


@pytest.mark.parametrize("make", [dict, Said])
@pytest.mark.parametrize(("count", "size"), [(60, 1000), (6, 10_000), (20_000, 2)])
def test_the_newest_messages_and_the_instructions_are_kept(spans, make, count, size):
    history = turns(count, size, make)
    last = "And my refund? " * 2000

    answer([make(role="system", content="Be brief."), *history, make(role="user", content=last)])

    system, *kept, _ = data(spans[0], "gen_ai.input.messages")
    numbers = [int(each["parts"][0]["content"].split()[0]) for each in kept]
    assert words(spans[0], "input") == last
    assert system["parts"][0]["content"] == "Be brief."
    assert numbers == list(range(len(history)))[-max(len(numbers), 2) :]
    assert "gen_ai.input.messages" in spans[0].attributes["goldspan.truncated"]
    assert len(spans[0].attributes["goldspan.arguments"]) < 500_000


@pytest.mark.parametrize("shape", [lambda m: m, lambda m: (m["role"], m["content"])])
def test_a_question_after_a_long_history_is_kept_whole(spans, shape):
    question = "Where is order 7? " * 1000

    answer([shape(message) for message in turns(60, 1000)], question)

    assert words(spans[0], "input") == question
    assert "119 word" in spans[0].attributes["goldspan.arguments"]


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image", "source": {"type": "base64", "data": IMAGE}},
        {"type": "image", "source": {"type": "base64", "data": "A" * 900_000}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE * 9}"}},
        {"type": "input_audio", "input_audio": {"data": IMAGE, "format": "wav"}},
    ],
)
def test_images_leave_the_text_its_room(spans, image):
    texts = [f"{n} " + "word " * 2000 for n in range(25)]

    answer([{"role": "user", "content": [image, {"type": "text", "text": t}]} for t in texts])

    kept = data(spans[0], "gen_ai.input.messages")
    assert [message["parts"][-1]["content"] for message in kept] == texts
    assert "gen_ai.input.messages" not in spans[0].attributes["goldspan.truncated"]
    assert len(spans[0].attributes["goldspan.arguments"]) < 800_000


def test_an_image_within_the_limit_is_kept_for_replay(spans):
    goldspan.tool(lambda: {"image": IMAGE})()

    assert data(spans[0], "gen_ai.tool.call.result") == {"image": IMAGE}


def test_a_question_after_too_many_documents_is_kept(spans):
    goldspan.agent(lambda documents, question: "Yes.")(["word " * 90] * 2000, "Where is order 7?")

    assert words(spans[0], "input") == "Where is order 7?"


def test_replay_still_tells_two_cut_histories_apart_by_their_newest_messages(spans):
    for question in ("Where is order 7?", "Where is order 7?", "Cancel it."):
        answer([*turns(60, 1000), {"role": "user", "content": question}])

    first, again, other = (data(span, "goldspan.arguments") for span in spans)
    assert same(first, again)
    assert not same(first, other)
