"""Each provider through its official client, against a scripted server on loopback."""

import json
import os
from dataclasses import replace

import pytest
from pydantic import ValidationError

from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.providers.chat import ChatRequest
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.providers.config import ModelConfig
from goldspan_scorers.providers.probe import probe
from goldspan_scorers.registry import build_scorers, require_prices
from goldspan_scorers.scorer import apply
from goldspan_traces import Document, InputError
from goldspan_traces.prices import Prices
from goldspan_traces.run import Message, ToolCall, ToolDefinition
from support.scoring import RUN, scorer_named
from support.servers.anthropic_server import reply
from support.servers.openai_server import OpenAIServer, approve, completion, error, schema_of

KEY = {"api_key_env": "JUDGE_KEY"}


@pytest.fixture(autouse=True)
def fake_credentials(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "fake-key")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)


@pytest.fixture
def chat_server():
    with OpenAIServer() as server:
        yield server


def on(server, model="gpt-4o-mini", **settings):
    return {"provider": "openai", "model": model, "base_url": f"{server.url}/v1", **settings}


def judged(judge, name="hallucination", run=RUN, **table):
    return apply(scorer_named(name, judge, **table), run)


def client_of(settings):
    return ModelClient(ModelConfig(**settings), Prices())


@pytest.mark.parametrize("name", ["hallucination", "safety"])
def test_openai_gets_a_strict_bounded_schema_and_is_priced(chat_server, name):
    score = judged(on(chat_server, **KEY), name)

    (request,) = chat_server.requests
    assert (score.passed, score.cost_usd) == (True, pytest.approx(1000 * 0.15e-6 + 100 * 0.6e-6))
    assert chat_server.paths == ["/v1/chat/completions"]
    assert chat_server.headers[0]["authorization"] == "Bearer fake-key"
    assert request["response_format"]["json_schema"]["strict"] is True
    assert all(bound in json.dumps(schema_of(request)) for bound in ("maxItems", "maxLength"))


@pytest.mark.parametrize(
    ("suffix", "path", "header"),
    [
        ("/", "/openai/deployments/ours/chat/completions?api-version=2024-10-21", "api-key"),
        ("/openai/v1/", "/openai/v1/chat/completions", "authorization"),
    ],
)
def test_azure_is_called_by_deployment_without_bounds(monkeypatch, suffix, path, header):
    with OpenAIServer(kind="azure") as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + suffix)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "fake-key")
        assert judged({"provider": "azure", "model": "ours"}, "safety").passed is True
    assert server.paths == [path]
    assert server.headers[0][header].endswith("fake-key")


def test_an_azure_deployment_needs_a_price_and_costs_what_the_model_in_the_reply_does():
    def as_gpt_4o(request):
        response = approve(request)
        response.body["model"] = "gpt-4o-2024-08-06"
        return response

    with OpenAIServer(kind="azure", otherwise=as_gpt_4o) as server:
        azure = {"provider": "azure", "base_url": server.url, **KEY}
        with pytest.raises(InputError, match=r'Azure deployment.*\[prices."ours"\]'):
            require_prices([scorer_named("safety", azure | {"model": "ours"})])
        misnamed = judged(azure | {"model": "gpt-4o-mini"}, "safety")

    assert misnamed.cost_usd == pytest.approx(1000 * 2.5e-6 + 100 * 10e-6)


@pytest.mark.parametrize(("key", "scheme"), [({}, "AWS4-HMAC-SHA256"), (KEY, "Bearer fake-key")])
def test_bedrock_takes_aws_credentials_or_an_api_key(server, monkeypatch, key, scheme):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "fake-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake-secret")
    model = "us.anthropic.claude-haiku-5-5"
    place = {"provider": "bedrock", "model": model, "region": "us-east-1", "base_url": server.url}

    score = judged(place | key)

    assert (score.passed, score.cost_usd > 0) == (True, True)
    assert server.paths == [f"/model/{model}/invoke"]
    assert server.headers[0]["authorization"].startswith(scheme)
    assert "scripted-key" not in str(server.headers[0])


def test_vertex_is_called_in_its_project_and_region(server):
    place = {"provider": "vertex", "project": "shop", "region": "europe-west1"}

    score = judged(place | KEY | {"base_url": f"{server.url}/v1"})

    assert (score.passed, score.cost_usd > 0) == (True, True)
    assert server.paths == [
        "/v1/projects/shop/locations/europe-west1/publishers/anthropic/models/"
        "claude-haiku-5-5:rawPredict"
    ]
    assert server.headers[0]["authorization"] == "Bearer fake-key"


def test_a_gateway_gets_only_the_key_that_was_named_for_it(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "scripted-token")
    assert judged({"base_url": server.url, **KEY}).passed is True
    assert "fake-key" in str(server.headers[0])
    assert "scripted-" not in str(server.headers[0])


def test_a_local_model_needs_no_key_and_no_price(chat_server):
    scorer = scorer_named("hallucination", on(chat_server, "house-model"))
    require_prices([scorer])

    score = apply(scorer, RUN)

    assert (score.passed, score.cost_usd, scorer.model.local) == (True, None, True)
    assert "max_tokens" in chat_server.requests[0]  # Ollama reads no other limit.


def test_a_hosted_model_with_no_price_is_not_taken_for_a_local_one():
    hosted = {"provider": "openai", "model": "house-model", "base_url": "https://llm.example/v1"}
    with pytest.raises(InputError, match="no known price"):
        require_prices([scorer_named("safety", hosted)])
    require_prices([scorer_named("safety", hosted | {"local": True})])


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        ({"provider": "openai", "model": "gpt-4o"}, "OPENAI_API_KEY is not set"),
        ({"provider": "openai", "model": "gpt-4o", "api_key_env": "UNSET"}, "UNSET is not set"),
        ({"provider": "azure", "model": "ours"}, "AZURE_OPENAI_ENDPOINT"),
        ({"provider": "bedrock", "model": "ours"}, "AWS_REGION"),
    ],
)
def test_what_is_missing_is_named(judge, words):
    assert words in scorer_named("safety", judge).unavailable


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        ({"provider": "Ollama"}, 'set provider = "openai"'),
        ({"provider": "openai"}, "needs the model's name"),
        ({"base_url": "localhost:8080"}, "must be a full address"),
        ({"api_key_env": "sk-fake-key"}, "not the key itself"),
    ],
)
def test_a_wrong_setting_is_named(judge, words):
    with pytest.raises((ValidationError, InputError), match=words):
        scorer_named("safety", judge)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("old", {}), ("azure", {}), ("openai", {"model": "gpt-5-mini", "local": True})],
)
def test_a_server_that_rejects_a_parameter_is_asked_its_way_from_then_on(kind, settings):
    with OpenAIServer(kind=kind) as server:
        scorer = scorer_named("safety", on(server, **settings))
        scores = [apply(scorer, replace(RUN, output=answer)) for answer in ("Yes.", "No.")]
    assert ([score.passed for score in scores], len(server.requests)) == ([True, True], 3)


@pytest.mark.parametrize(
    ("response", "cause", "words"),
    [
        (completion(None, refusal="I cannot help."), "refusal", "I cannot help."),
        (completion("", finish_reason="content_filter"), "refusal", "content_filter"),
        (error(400, "The prompt was filtered.", "content_filter"), "refusal", "was filtered"),
        (error(429, "Check your plan.", "insufficient_quota"), "rejected", "Check your plan."),
        (error(429, "Slow down.", "rate_limit_exceeded"), "unavailable", "429: Slow down."),
        (error(401, "Incorrect key: fake-key"), "rejected", "Incorrect key: [key]"),
        (error(400, "Too long.", "context_length_exceeded"), "too_long", "Too long."),
        (completion("It looks fine to me."), "malformed", "ignored the JSON schema"),
        (completion("It looks fine, fine", finish_reason="length"), "malformed", "ignored the"),
        (completion({"fine": True}), "malformed", "ignored the JSON schema"),
        (completion('{"claims": [', finish_reason="length"), "cut_reply", "judge.max_tokens"),
    ],
)
def test_each_failure_has_its_cause(chat_server, response, cause, words):
    chat_server.otherwise = response
    score = judged(on(chat_server, retries=1, **KEY))
    assert (score.status, score.cause) == ("error", cause)
    assert words in score.reason


def test_thinking_and_a_code_fence_around_the_verdict_do_no_harm(chat_server):
    verdict = json.dumps({"explanation": "x" * 5000, "issues": [], "passed": False})
    chat_server.script.append(completion(f"<think>Hm.</think>\n```json\n{verdict}\n```"))
    assert judged(on(chat_server), "tone", rubric="Is kind.").passed is False


def test_a_call_whose_reply_has_no_usage_is_charged_by_its_length(chat_server):
    response = completion({"claims": []})
    del response.body["usage"]
    chat_server.script.append(response)
    request = ChatRequest(messages=[Message(role="user", text="word " * 60_000)])

    assert client_of(on(chat_server)).chat(request).cost_usd == pytest.approx(0.015, rel=0.01)


def test_thinking_that_only_the_total_counts_is_paid_for(chat_server):
    chat_server.otherwise = lambda request: approve(request, total_tokens=2000)
    assert judged(on(chat_server)).cost_usd == pytest.approx(1000 * 0.15e-6 + 1000 * 0.6e-6)


@pytest.mark.parametrize("silently", [False, True])
def test_a_run_is_cut_to_a_small_context_window(chat_server, silently):
    def answer(request):
        if len(json.dumps(request["messages"])) < 14_000:
            return approve(request)
        if silently:
            return approve(request, prompt_tokens=4096)
        return error(400, "The request exceeds the available context size.")

    chat_server.otherwise = answer
    run = replace(RUN, documents=(*RUN.documents, Document(text="Soup is served. " * 3000)))

    score = judged(on(chat_server, "house-model"), run=run)

    assert (score.passed, "cut to fit" in score.reason) == (True, True)
    assert (
        "Order 7 ships on Monday.\n</document>"
        in chat_server.requests[-1]["messages"][1]["content"]
    )


def test_a_scorer_can_name_its_own_model_and_provider(server, chat_server):
    scorers = {"safety": {"model": "claude-sonnet-5-5"}, "politeness": on(chat_server)}
    config = ScoringConfig(judge={"base_url": server.url, **KEY}, scorers=scorers)

    for scorer in build_scorers(config, ["hallucination", "safety", "politeness"]):
        assert apply(scorer, RUN).passed is True

    models = [request["model"] for request in server.requests + chat_server.requests]
    assert models == ["claude-haiku-5-5", "claude-sonnet-5-5", "gpt-4o-mini"]
    assert "fake-key" not in str(chat_server.headers[0])


def test_the_provider_is_part_of_the_version_and_the_address_is_not():
    def version(**judge):
        return scorer_named("safety", {"model": "gpt-4o", **judge}).version

    assert version(provider="openai") != version(provider="azure")
    assert version(provider="openai") == version(provider="openai", base_url="http://gpu/v1")


def test_a_chat_with_tools_takes_the_same_form_for_both_apis(server, chat_server):
    calls = tuple(ToolCall(name="find", arguments={"id": n}, call_id=f"c{n}") for n in (1, 2, 3))
    request = ChatRequest(
        system="Be brief.",
        messages=[
            Message(role="user", text="Find them."),
            Message(role="assistant", tool_calls=calls[:2]),
            *(Message(role="tool", text="found", call_id=each.call_id) for each in calls[:2]),
        ],
        tools=[ToolDefinition(name="find", parameters={"type": "object"})],
    )
    use = {"type": "tool_use", "id": "c3", "name": "find", "input": {"id": 3}}
    call = {"type": "function", "id": "c3", "function": {"name": "find", "arguments": '{"id": 3}'}}
    server.script.append(reply([use], stop_reason="tool_use"))
    chat_server.script.append(completion(None, finish_reason="tool_calls", tool_calls=[call]))

    for settings in ({}, on(chat_server)):
        answer = client_of(settings).chat(request)
        assert (answer.stop, answer.message.tool_calls) == ("tool_calls", calls[2:])
        assert answer.cost_usd > 0

    results = server.requests[0]["messages"][2]["content"]
    assert [block["tool_use_id"] for block in results] == ["c1", "c2"]
    sent = chat_server.requests[0]["messages"]
    assert [each.get("tool_call_id") for each in sent] == [None, None, None, "c1", "c2"]


def test_the_probe_lists_models_for_free_where_it_can(chat_server):
    chat_server.models = ["gpt-4o-mini"]
    assert "asking cost nothing" in probe(client_of(on(chat_server)), Prices())
    with pytest.raises(InputError, match="did you mean 'gpt-4o-mini'"):
        probe(client_of(on(chat_server, "gpt-4.1-mini")), Prices())
    assert chat_server.requests == []


def test_the_probe_makes_a_test_call_elsewhere(chat_server):
    local = client_of(on(chat_server, "house-model"))
    assert "answered a test call" in probe(local, Prices())
    chat_server.otherwise = completion("Yes, it is wet.")
    with pytest.raises(InputError, match="ignored the JSON schema"):
        probe(local, Prices())


def test_a_local_server_whose_window_filled_up_is_shown_less_of_the_run(chat_server):
    chat_server.script.append(completion('{"claims', finish_reason="length", prompt_tokens=3996))
    run = replace(RUN, documents=(Document(text="Orders ship on Monday. " * 600),))

    score = judged(on(chat_server, "our-own", max_tokens=1024), run=run)

    first, second = (len(each["messages"][1]["content"]) for each in chat_server.requests)
    assert (score.status, score.details["calls"], second < 0.7 * first) == ("ok", 2, True)


def test_a_local_model_gets_a_long_answer_in_short_parts(chat_server):
    run = replace(RUN, output="".join(f"Item {n} is blue. " for n in range(30)))

    assert judged(on(chat_server, "our-own"), run=run).status == "ok"
    limits = [schema_of(each)["properties"]["claims"]["maxItems"] for each in chat_server.requests]
    assert limits == [13, 13, 7]
