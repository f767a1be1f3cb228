from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from goldspan_traces import Usage
from goldspan_traces.prices import Price, Prices

SMALL = Usage(input_tokens=1000, output_tokens=50)


def test_costs_equal_those_of_genai_prices_across_tiers_and_dates():
    import genai_prices
    from genai_prices.data import providers

    times = [datetime(2025, 1, 5, 3, tzinfo=UTC), datetime(2026, 12, 1, 20, tzinfo=UTC)]
    cached = {"cache_read_tokens": 700, "cache_write_tokens": 200, "cache_write_1h_tokens": 50}
    compared = 0
    for provider in providers:
        if provider.id not in ("anthropic", "openai", "google", "deepseek", "perplexity"):
            continue
        for model in (model for model in provider.models if model.is_match(model.id)):
            for when, tokens in zip(times * 2, (1000, 1000, 100_000, 300_001), strict=True):
                counts = {"input_tokens": tokens, "output_tokens": 50, **cached}
                ours = Prices().cost(
                    model.id,
                    Usage(**counts),
                    provider=provider.id,
                    time_ns=int(when.timestamp()) * 10**9,
                )
                theirs = genai_prices.calc_price(
                    genai_prices.Usage(**counts),
                    model.id,
                    provider_id=provider.id,
                    genai_request_timestamp=when,
                )
                assert (ours or 0) == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared > 400


@pytest.mark.parametrize(
    ("model", "provider", "plain"),
    [
        ("claude-haiku-4-5-20251001", "anthropic.messages", "claude-haiku-4-5"),
        ("Claude-Haiku-4-5", "openai", "claude-haiku-4-5"),
        ("anthropic/claude-haiku-4-5", "strands-agents", "claude-haiku-4-5"),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", None, "claude-haiku-4-5"),
        ("openai/gpt-4o", None, "gpt-4o"),
        ("models/gemini-2.5-flash", "gcp.gemini", "gemini-2.5-flash"),
    ],
)
def test_a_model_is_found_however_it_is_spelled(model, provider, plain):
    assert Prices().cost(model, SMALL, provider=provider) == Prices().cost(plain, SMALL) > 0


@pytest.mark.parametrize(
    "model",
    [
        "claude-haiku-4-9",
        "claude-opus-4-4",
        "claude-haiku-4-5-mega",
        "ollama/gpt-oss-20b",
        "",
        None,
    ],
)
def test_an_unknown_model_is_unpriced(model):
    assert Prices().cost(model, SMALL) is None


def test_a_call_without_usage_is_unpriced():
    assert Prices().cost("gpt-4o", Usage()) is None


def test_an_override_wins_also_for_dated_and_requested_names():
    prices = Prices({"GPT-4o": Price(input=1, output=2, cache_read=0.5), "prod": Price(input=0)})
    usage = Usage(input_tokens=1000, output_tokens=50, cache_read_tokens=600, cache_write_tokens=9)

    assert prices.cost("gpt-4o-2024-08-06", usage) == 0.0008
    assert prices.cost("gpt-4.1", usage, requested_model="prod") == 0
    assert prices.cost("gpt-4o-mini", usage) == Prices().cost("gpt-4o-mini", usage)


@pytest.mark.parametrize("fields", [{"input": -1}, {"input": 1, "ouput": 2}, {"input": "nan"}])
def test_a_bad_price_is_refused(fields):
    with pytest.raises(ValidationError):
        Price(**fields)
