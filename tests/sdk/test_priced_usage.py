"""What `wrap` records for pricing, and Bedrock's streams. The real clients, scripted servers."""

import asyncio
import json

import anthropic
import openai
import pytest

import goldspan
from goldspan.calls.intercept import Answer, intercept
from goldspan.clients.aws_event_stream import to_frame
from support.sdk_spans import data, failed, words
from support.servers.model_server import Loopback

ASK = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "?"}]}
MESSAGE = {"id": "r1", "type": "message", "role": "assistant", "model": "claude-opus-5-5"}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": [], "usage": {"input_tokens": 90}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    *(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        for text in ("On ", "Monday.")
    ),
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
    {"type": "message_stop"},
]


class Scripted(Loopback):
    def __init__(self, kind, chunks):
        super().__init__()
        self.answer = lambda path, body: (200, kind, chunks)


def bedrock(server, make=anthropic.AnthropicBedrock):
    keys = {"aws_access_key": "fake", "aws_secret_key": "fake", "aws_region": "us-east-1"}
    return goldspan.wrap(make(base_url=server.url, max_retries=0, **keys))


def streamed(client):
    with client.messages.stream(**ASK) as stream:
        return stream.get_final_text()


async def streamed_async(client):
    async with client.messages.stream(**ASK) as stream:
        return await stream.get_final_text()


def test_a_bedrock_stream_is_recorded_and_can_be_replayed(spans):
    with Scripted("application/vnd.amazon.eventstream", [*map(to_frame, EVENTS)]) as server:
        client = bedrock(server)
        assert streamed(client) == "On Monday."
        asynchronous = bedrock(server, anthropic.AsyncAnthropicBedrock)
        assert asyncio.run(streamed_async(asynchronous)) == "On Monday."
        with intercept(lambda _: Answer(items=data(spans[0], "goldspan.result"))):
            assert streamed(client) == "On Monday."

    assert (len(server.requests), len(spans)) == (2, 3)
    for span in spans:
        facts = span.attributes
        assert (facts["gen_ai.usage.input_tokens"], facts["gen_ai.usage.output_tokens"]) == (90, 7)
        assert facts["gen_ai.provider.name"] == "aws.bedrock"
        assert (words(span, "output"), failed(span)) == ("On Monday.", False)
        assert "goldspan.cancelled" not in facts


def test_what_anthropic_says_of_the_price_is_recorded(spans):
    compaction = {"input_tokens": 80, "cache_read_input_tokens": 100, "output_tokens": 35}
    usage = {
        "input_tokens": 9,
        "output_tokens": 1,
        "service_tier": "priority",
        "speed": "fast",
        "inference_geo": "us",
        "server_tool_use": {"web_search_requests": 10, "web_fetch_requests": 0},
        "iterations": [compaction | {"type": kind} for kind in ("compaction", "message") * 2],
    }
    body = json.dumps(MESSAGE | {"content": [], "usage": usage})
    with Scripted("application/json", [body]) as server:
        client = goldspan.wrap(anthropic.Anthropic(api_key="fake", base_url=server.url))
        client.beta.messages.create(**ASK)

    assert {k: v for k, v in spans[0].attributes.items() if k.startswith("anthropic.")} == {
        "anthropic.response.service_tier": "priority",
        "anthropic.response.speed": "fast",
        "anthropic.response.inference_geo": "us",
        "anthropic.usage.server_tool_use.web_search_requests": 10,
        "anthropic.usage.compaction.input_tokens": 360,
        "anthropic.usage.compaction.cache_read.input_tokens": 200,
        "anthropic.usage.compaction.output_tokens": 70,
    }


@pytest.mark.parametrize("stream", [False, True])
def test_what_openai_says_of_the_price_is_recorded_without_content_too(receiver, stream):
    goldspan.init(endpoint=receiver.url, content=False)
    usage = {
        "prompt_tokens": 90,
        "completion_tokens": 50,
        "prompt_tokens_details": {"audio_tokens": 60, "image_tokens": 20},
        "completion_tokens_details": {"audio_tokens": 40},
    }
    body = json.dumps({"id": "r1", "service_tier": "flex", "choices": [], "usage": usage})
    reply = ("text/event-stream", [f"data: {body}\n\n"]) if stream else ("application/json", [body])
    with Scripted(*reply) as server:
        client = goldspan.wrap(openai.OpenAI(api_key="fake", base_url=server.url))
        list(client.chat.completions.create(**ASK, stream=stream))

    assert goldspan.flush()
    expected = {
        "openai.response.service_tier": "flex",
        "gen_ai.usage.audio.input_tokens": 60,
        "gen_ai.usage.image.input_tokens": 20,
        "gen_ai.usage.audio.output_tokens": 40,
    }
    assert expected.items() <= receiver.spans[0].items()
