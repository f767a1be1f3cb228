"""The judge against a real model server. The model is too small for its verdicts to be checked."""

from dataclasses import replace

import pytest

from goldspan_scorers.scorer import apply
from support.collector import running
from support.otlp import agent, tool
from support.scoring import RUN, scorer_named
from support.servers.small_model import llama_server

pytestmark = [pytest.mark.slow, pytest.mark.llama]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield {"provider": "openai", "model": "smol", "base_url": f"{url}/v1"}


def test_a_rubric_gets_a_verdict(judge):
    score = apply(scorer_named("factual_accuracy", judge), RUN)

    assert score.status == "ok", score.reason
    assert (0 <= score.value <= 1, score.cost_usd) == (True, None)


def test_an_answer_that_is_too_long_for_one_call_gets_a_verdict(judge):
    """The model writes ten tokens a second, so the limit on one call is set as low as it goes."""
    goods = "a lamp, a desk, two chairs, a rug, a mirror, a shelf, a kettle, a clock and a vase"
    route = "by way of the northern depot, the river crossing, the old market and the ring road"
    answer = f"Order 7 holds {goods}, and travels {route}, to reach you on Monday morning. "
    answer += f"Order 8 also holds {goods}, and travels {route}, to reach you on Friday morning. "
    answer += "Both are packed in recycled paper, which the driver will take away if you ask."
    scorer = scorer_named("hallucination", judge | {"max_characters": 2000})

    score = apply(scorer, replace(RUN, output=answer))

    assert (score.status, score.details["calls"] > 1) == ("ok", True), score


def test_the_collector_judges_with_no_key_and_no_price(judge):
    root = agent("Where is order 7?", "Order 7 has shipped.")
    with running(judge=judge, sampling={"rate": 1}) as collector:
        checked = collector.get("/api/doctor")["checks"]["judge"]
        collector.send(root, tool("find_order", {"id": 7}, {"status": "shipped"}, parent=root))
        rate = collector.settle(timeout=280)["rates"]["hallucination"]

        assert checked["status"] == "ok", checked
        assert rate["n"] == 1, collector.score("hallucination")
        assert collector.get("/api/usage")["evaluator"]["scorers"]["hallucination"]["calls"] >= 1


def test_a_server_that_ignores_the_schema_is_named(judge):
    messages_api = {"model": "smol", "base_url": judge["base_url"].removesuffix("/v1")}

    score = apply(scorer_named("politeness", messages_api | {"max_tokens": 16}), RUN)

    assert (score.cause, "ignored the JSON schema" in score.reason) == ("malformed", True)
