"""A call costs what its response says: its tier, speed, compactions, searches, audio and images."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest

from goldspan_traces.prices import Price, Prices
from goldspan_traces.run import Billing, Usage
from support.otlp import chat, run_of, span

WHEN = datetime(2026, 12, 20, tzinfo=UTC)
NOW_NS = int(WHEN.timestamp()) * 10**9
OPUS = "claude-opus-5-5"
COMPACTION = {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500}


def with_response(model, response):
    attributes = {"openinference.span.kind": "LLM", "llm.model_name": model}
    return run_of(span("llm", attributes | {"output.value": json.dumps(response)}, epoch_ns=NOW_NS))


@pytest.mark.parametrize(
    ("usage", "attributes", "cost"),
    [
        ({"service_tier": "standard"}, {"anthropic.response.service_tier": "standard"}, 0.60),
        ({"service_tier": "batch"}, {"anthropic.response.service_tier": "batch"}, 0.30),
        ({"speed": "fast"}, {"anthropic.response.speed": "fast"}, 1.20),
        ({"inference_geo": "us"}, {"anthropic.response.inference_geo": "us"}, 0.66),
        (
            {"iterations": [COMPACTION, {"type": "message", "input_tokens": 100_000}]},
            {
                "anthropic.usage.compaction.input_tokens": 180_000,
                "anthropic.usage.compaction.output_tokens": 3500,
            },
            1.39,
        ),
        (
            {"server_tool_use": {"web_search_requests": 10}},
            {"anthropic.usage.server_tool_use.web_search_requests": 10},
            0.70,
        ),
    ],
)
def test_anthropics_extras_are_priced_from_the_response_or_the_span(usage, attributes, cost):
    counts = {"input_tokens": 100_000, "output_tokens": 10_000}
    own = chat(model=OPUS, tokens=(100_000, 10_000), attributes=attributes, epoch_ns=NOW_NS)

    assert with_response(OPUS, {"usage": counts | usage}).cost_usd == pytest.approx(cost)
    assert run_of(own).cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("tier", "cost"), [("default", 0.225), ("flex", 0.1125), ("priority", 0.45)]
)
def test_openais_service_tier_is_priced(tier, cost):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 10_000}

    run = with_response("gpt-5", {"service_tier": tier, "usage": usage})

    assert run.cost_usd == pytest.approx(cost)


def test_openai_charges_for_a_search_and_not_for_opening_a_page():
    actions = ("search", "open_page", "search")
    output = [{"type": "web_search_call", "action": {"type": action}} for action in actions]
    output.append({"type": "file_search_call"})

    run = with_response("gpt-5", {"output": output, "usage": {"input_tokens": 0}})

    assert run.cost_usd == pytest.approx(2 * 0.01 + 0.0025)


def test_searches_that_show_only_among_the_messages_are_priced():
    parts = [{"type": "server_tool_call", "name": "web_search", "id": f"s{n}"} for n in range(3)]

    run = run_of(chat("News?", [{"role": "assistant", "parts": parts}], tokens=(0, 0)))

    assert run.cost_usd == pytest.approx(0.03)


def modalities(**counts):
    return [{"modality": name.upper(), "tokenCount": n} for name, n in counts.items()]


@pytest.mark.parametrize(
    ("provider", "flavor", "model", "response"),
    [
        (
            *("openai", "chat", "gpt-audio"),
            {
                "usage": {
                    "prompt_tokens": 1000,
                    "completion_tokens": 500,
                    "prompt_tokens_details": {"audio_tokens": 900},
                    "completion_tokens_details": {"audio_tokens": 400},
                }
            },
        ),
        (
            *("openai", "images", "gpt-image-1"),
            {
                "usage": {
                    "input_tokens": 400,
                    "output_tokens": 4000,
                    "input_tokens_details": {"image_tokens": 300, "text_tokens": 100},
                }
            },
        ),
        (
            *("google", "default", "gemini-2.5-flash-image"),
            {
                "usageMetadata": {
                    "promptTokenCount": 20,
                    "candidatesTokenCount": 1300,
                    "candidatesTokensDetails": modalities(image=1290),
                }
            },
        ),
    ],
)
def test_audio_and_images_cost_what_genai_prices_says(provider, flavor, model, response):
    named = response | {"model": model, "modelVersion": model}
    extracted = genai_prices.extract_usage(named, provider_id=provider, api_flavor=flavor)
    theirs = genai_prices.calc_price(
        extracted.usage, model, provider_id=provider, genai_request_timestamp=WHEN
    )

    assert with_response(model, response).cost_usd == pytest.approx(float(theirs.total_price))


def test_a_tier_scales_ones_own_price_and_a_search_keeps_its_listed_fee():
    prices = Prices({"gpt-5": Price(input=1, output=2), "own": Price(input=1, input_audio=10)})
    usage = Usage(input_tokens=10**6, output_tokens=10**6)

    flex = Billing(service_tier="flex", web_searches=100)
    assert prices.cost("gpt-5", usage, billing=flex, time_ns=NOW_NS) == pytest.approx(1.5 + 1)
    assert prices.cost("own", usage, billing=Billing(input_audio_tokens=500_000)) == 5.5
