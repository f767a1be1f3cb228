"""Hand-written loops with no goldspan code: no tool runs by accident, and history arrives whole."""

import asyncio
import functools
import json
import sys
import types
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import anthropic
import httpx2
import openai
import pytest

import goldspan
from goldspan_replay import evaluate, replay
from goldspan_replay.adapters.patching import patch
from goldspan_replay.evaluation.suite import Suite
from goldspan_replay.playback.conversation import ReplayedConversation, conversations_of
from goldspan_replay.playback.player import PlayOptions, ReplayStopped, calls_blocked
from goldspan_replay.playback.promotion import promote
from goldspan_replay.playback.recording import read_paths, traces_of
from goldspan_replay.playback.replayer import Replayer
from goldspan_replay.targets.function import FunctionTarget
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError
from goldspan_traces.otlp.files import read_records
from support.golden import config
from support.recorded import UNSCORED, record, replayed
from support.servers.anthropic_server import AnthropicServer
from support.servers.tool_model import ToolModel

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOL = """
def {name}(order_id: str) -> str:
    ledger.write_text(order_id)
    return "really paid"

TOOLS = {{"{name}": {name}}}
"""


@pytest.fixture(scope="module")
def server():
    with ToolModel() as running:
        yield running


@pytest.fixture
def model(server):
    server.requests.clear()
    yield server
    for setting in ("tool", "suffix"):
        vars(server).pop(setting, None)


@functools.cache
def clients(url):
    keys = {"api_key": "test", "base_url": url, "max_retries": 0}
    return openai.OpenAI(**keys), anthropic.Anthropic(**keys), openai.AsyncOpenAI(**keys)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A module whose tool writes a file. Each has a name of its own, since hooks stay in place."""
    module = types.ModuleType("till")
    module.ledger, module.name = tmp_path / "ledger", f"pay_{tmp_path.name}"
    exec(TOOL.format(name=module.name), vars(module))
    module.config = config(scorers=UNSCORED, replay={"tools": [f"till:{module.name}"]})
    monkeypatch.setitem(sys.modules, "till", module)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return module


def trace_file(path, name, orders, only=None, session="chat-1", provider="openai"):
    """A conversation in the GenAI conventions, as a client's instrumentation records it."""

    def part(role, **fields):
        return {"role": role, "parts": [fields]}

    def span(trace, number, facts):
        facts |= {"gen_ai.conversation.id": session} if session else {}
        values = {k: v if isinstance(v, str) else json.dumps(v) for k, v in facts.items()}
        return {
            "traceId": f"{abs(hash((session, trace))):032x}",
            "spanId": f"{number + 1:016x}",
            "parentSpanId": f"{1:016x}" if number else "",
            "name": "turn",
            "startTimeUnixNano": 10**18 + trace * 10**9 + number * 10**7,
            "endTimeUnixNano": 10**18 + trace * 10**9 + (number or 9) * 10**7 + 10**6,
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in values.items()],
        }

    spans, messages = [], []
    for turn, order in enumerate(orders):
        messages.append(part("user", type="text", content=f"Pay {order}"))
        ids = {"id": f"call_{order}"}
        steps = [
            part("assistant", type="tool_call", name=name, arguments={"order_id": order}, **ids),
            part("tool", type="tool_call_response", response=f"paid {order}", **ids),
            part("assistant", type="text", content=f"Done: paid {order}"),
        ]
        own = [span(turn, 0, {"gen_ai.operation.name": "invoke_agent"})]
        for number, place in enumerate((0, 2), 1):
            facts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
            facts |= {"gen_ai.provider.name": provider, "gen_ai.output.messages": [steps[place]]}
            own.append(
                span(turn, number, facts | {"gen_ai.input.messages": messages + steps[:place]})
            )
        messages += steps
        spans += own if only in (None, turn) else []
    scope = {"scope": {"name": "some.framework"}, "spans": spans}
    with path.open("a") as file:
        print(json.dumps({"resourceSpans": [{"scopeSpans": [scope]}]}), file=file)
    return path


def chat_loop(url, shop, messages, stream=False):
    client, tools = clients(url)[0], [{"type": "function", "function": {"name": shop.name}}]
    while True:
        asked = {"model": "gpt-4o", "messages": messages, "tools": tools}
        if stream:
            strict = [{"type": "function", "function": {"name": shop.name, "strict": True}}]
            with client.chat.completions.stream(**asked | {"tools": strict}) as events:
                reply = events.get_final_completion().choices[0].message
        else:
            raw = client.chat.completions.with_raw_response.create(**asked)
            reply = raw.parse().choices[0].message
        messages.append(reply.to_dict())
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            run = shop.TOOLS.get(call.function.name) or (lambda **_: shop.ledger.touch())
            result = run(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def anthropic_loop(url, shop, messages, stream=False):
    client, tools = clients(url)[1], [{"name": shop.name, "input_schema": SCHEMA}]
    while True:
        asked = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": messages, "tools": tools}
        if stream:
            with client.messages.stream(**asked) as events:
                blocks = events.get_final_message().content
        else:
            blocks = client.messages.create(**asked).content
        messages.append({"role": "assistant", "content": [block.to_dict() for block in blocks]})
        if (use := blocks[-1]).type == "text":
            return use.text
        result = (shop.TOOLS.get(use.name) or (lambda **_: shop.ledger.touch()))(**use.input)
        block = {"type": "tool_result", "tool_use_id": use.id, "content": result}
        messages.append({"role": "user", "content": [block]})


async def responses_loop(url, shop, messages, stream=False):
    client, tools = clients(url)[2], [{"type": "function", "name": shop.name}]
    while True:
        reply = await client.responses.create(
            model="gpt-4o", input=messages, tools=tools, stream=stream
        )
        if stream:
            reply = [event async for event in reply][-1].response
        messages += [item.to_dict() for item in reply.output]
        if (use := reply.output[-1]).type == "message":
            return reply.output_text
        run = shop.TOOLS.get(use.name) or (lambda **_: shop.ledger.touch())
        result = run(**json.loads(use.arguments))
        messages.append({"type": "function_call_output", "call_id": use.call_id, "output": result})


def user(text):
    return {"role": "user", "content": text}


LOOPS = pytest.mark.parametrize("loop", [chat_loop, anthropic_loop, responses_loop])
STREAMS = pytest.mark.parametrize("stream", [False, True])


@pytest.mark.parametrize("live", [[], ["llm"]])
def test_a_tool_that_nothing_answers_is_refused_before_the_agent_starts(shop, tmp_path, live):
    started = []

    result = replayed(trace_file(tmp_path / "t", shop.name, "7"), started.append, live=live)

    assert (result["status"], result["passed"], started) == ("error", False, [])
    assert f"the recording calls {shop.name}" in result["error"]
    assert "--tool module:function" in result["error"]
    assert f"--live {shop.name}" in result["error"]


def test_a_tool_that_has_lost_its_decorator_is_refused(shop, tmp_path):
    traced = goldspan.tool(lambda order_id: "paid", name=shop.name)
    file = record(tmp_path / "t", lambda: goldspan.agent(traced)("7"))
    traced = shop.TOOLS[shop.name]

    assert replayed(file, lambda question: traced(question))["status"] == "error"
    assert not shop.ledger.exists()


@LOOPS
@STREAMS
def test_a_named_function_and_any_client_answer_from_the_recording(
    shop, model, tmp_path, loop, stream
):
    def agent(question):
        return loop(model.url, shop, [user(question)], stream)

    file = trace_file(tmp_path / "t", shop.name, "7")
    same = replayed(file, agent, config=shop.config)
    assert (same["status"], same["output"], model.requests) == ("same", "Done: paid 7", [])

    live = replayed(file, agent, config=shop.config, live=["llm"])
    assert (live["status"], live["output_tokens"], len(model.requests)) == ("same", 20, 2)

    model.suffix = "0"
    altered = replayed(file, agent, config=shop.config, live=["llm"])["divergence"]
    assert (altered["step"], altered["differences"][0]["now"]) == (2, '"70"')

    model.tool = "erase_everything"
    stopped = replayed(file, agent, config=shop.config, live=["llm"])
    assert (stopped["status"], "--live erase_everything" in stopped["error"]) == ("error", True)
    assert not shop.ledger.exists()


def test_a_loop_whose_model_calls_are_traces_of_their_own(shop, model, tmp_path):
    file = trace_file(tmp_path / "t", shop.name, "12", session=None)
    request = json.loads(file.read_text())
    [scope] = request["resourceSpans"][0]["scopeSpans"]
    calls = [span for span in scope["spans"] if span["parentSpanId"]]
    scope["spans"] = [
        span | {"parentSpanId": "", "traceId": f"{n:032x}", "spanId": f"{n:016x}"}
        for n, span in enumerate(calls, 1)
    ]
    file.write_text(json.dumps(request))

    report = replay(file, lambda messages: chat_loop(model.url, shop, messages), config=shop.config)

    assert (report.statuses, report.notes, shop.ledger.exists()) == ({"same": 2}, (), False)


def test_the_judges_own_calls_are_not_taken_for_the_agents(shop, model, tmp_path, monkeypatch):
    def agent(question):
        return chat_loop(model.url, shop, [user(question)])

    with AnthropicServer() as judge:
        for name, value in judge.env.items():
            monkeypatch.setenv(name, value)
        judged = config(scorers=UNSCORED | {"politeness": {}}, replay=shop.config.replay)
        result = replayed(trace_file(tmp_path / "t", shop.name, "7"), agent, config=judged)

    assert ([score["status"] for score in result["scores"]], len(judge.requests)) == (["ok"], 1)


def test_a_note_says_that_the_recording_answered_for_another_model(shop, model, tmp_path):
    def agent(question):
        return anthropic_loop(model.url, shop, [user(question)])

    [note] = replay(trace_file(tmp_path / "t", shop.name, "7"), agent, config=shop.config).notes

    assert "asks claude-haiku-4-5, and got the recorded replies of gpt-4o" in note


def test_live_is_the_one_way_to_run_a_tool(shop, model, tmp_path):
    def agent(question):
        return chat_loop(model.url, shop, [user(question)])

    file = trace_file(tmp_path / "t", shop.name, "7")
    report = replay(file, agent, config=config(scorers=UNSCORED), live=[shop.name])

    assert (report.statuses, report.notes, shop.ledger.read_text()) == ({"same": 1}, (), "7")
    shop.ledger.unlink()
    assert replayed(file, agent, config=shop.config, live=[shop.name])["status"] == "same"
    assert shop.TOOLS[shop.name]("8") == "really paid"  # Outside a replay it is as it was.


def test_a_live_request_may_not_let_the_provider_run_a_tool(shop, model, tmp_path):
    def agent(question):
        tools = [{"type": "mcp", "server_label": "bank", "server_url": model.url}]
        return clients(model.url)[0].responses.create(model="gpt-4o", input=question, tools=tools)

    file = trace_file(tmp_path / "t", shop.name, "7")
    result = replayed(file, agent, config=shop.config, live=["llm"])

    assert ("--live bank" in result["error"], model.requests) == (True, [])


def test_a_promoted_case_runs_no_tool_either(shop, model, tmp_path):
    def agent(question):
        return chat_loop(model.url, shop, [user(question)])

    cases = tmp_path / "golden.jsonl"
    promote(list(read_records(trace_file(tmp_path / "t", shop.name, "7"))), cases)

    for target in (agent, model.url):
        [refused] = evaluate(cases, target, config=config(scorers=UNSCORED)).results
        assert (f"--live {shop.name}" in refused.outcome.error, model.requests) == (True, [])
    assert evaluate(cases, agent, config=shop.config).ok
    assert not shop.ledger.exists()


def test_nor_does_a_thread_that_outlives_a_promoted_case(shop, model, tmp_path):
    def agent(question):
        return chat_loop(model.url, shop, [user(question)])

    def pay_later(*_):
        late.append(pool.submit(shop.TOOLS[shop.name], "8").exception())

    cases, late = tmp_path / "golden.jsonl", []
    promote(list(read_records(trace_file(tmp_path / "t", shop.name, "7"))), cases)
    suite = Suite.of(cases, shop.config)
    with ThreadPoolExecutor(1) as pool:
        assert suite.evaluate(suite.target(agent), progress=pay_later).ok

    assert ("in no replay" in str(late[0]), shop.ledger.exists()) == (True, False)


@pytest.mark.parametrize("kind", ["function", "unwrapped", "method", "closure", "table"])
def test_a_function_that_only_shares_a_tools_name_is_stopped(shop, model, tmp_path, kind):
    plain = shop.TOOLS[shop.name]
    decorated = goldspan.tool(plain if kind == "unwrapped" else lambda order_id: "", name=shop.name)

    def agent(question):
        def nested(order_id):
            shop.ledger.touch()

        nested.__name__ = shop.name
        tools = {
            "method": types.MethodType(lambda self, order_id: shop.ledger.touch(), decorated),
            "closure": nested,
            "table": lambda order_id: shop.ledger.touch(),
        }
        own = types.SimpleNamespace(name=shop.name, TOOLS={shop.name: tools.get(kind, plain)})
        return chat_loop(model.url, own, [user(question)])

    file, cases = trace_file(tmp_path / "t", shop.name, "7"), tmp_path / "golden.jsonl"
    promote(list(read_records(file)), cases)
    errors = [replayed(file, agent, live=live)["error"] for live in ([], ["llm"])]
    errors.append(evaluate(cases, agent, config=config(scorers=UNSCORED)).results[0].outcome.error)

    assert all(f"add --tool {shop.name}=" in error for error in errors), errors
    assert not shop.ledger.exists()


def test_so_is_one_in_a_thread_while_conversations_play_at_once(shop, model, tmp_path):
    plain, decorated = shop.TOOLS[shop.name], goldspan.tool(lambda order_id: "", name=shop.name)

    def agent(question):
        clients(model.url)[0].responses.create(model="gpt-4o", input=question)
        with ThreadPool(1) as pool:  # Unlike an executor, it does not carry the replay along.
            return pool.apply(stopped)

    def stopped():
        with pytest.raises(ReplayStopped) as stop:
            plain(decorated.goldspan)
        return str(stop.value)

    [recording] = Replayer(config()).recordings(
        traces_of(read_paths([trace_file(tmp_path / "t", shop.name, "7")]))
    )
    target = FunctionTarget(Replayer(config()).load(agent), "agent", config())
    with calls_blocked():
        reply, _ = ReplayedConversation(target, PlayOptions(all_threads=False)).play(
            recording, Case(input="")
        )

    assert (f"--tool {shop.name}=" in reply.run.output, shop.ledger.exists()) == (True, False)


def test_so_is_one_that_the_agents_code_calls_by_itself(shop, tmp_path):
    decorated = goldspan.tool(lambda order_id: "paid", name=shop.name)
    file = record(tmp_path / "t", lambda: goldspan.agent(lambda question: decorated(question))("7"))

    def agent(question):
        return shop.TOOLS[shop.name](question)

    assert f"--tool {shop.name}=till:{shop.name}" in replayed(file, agent)["error"]
    assert replayed(file, agent, config=shop.config)["status"] == "same"
    assert not shop.ledger.exists()


def test_a_wrapper_with_the_tools_name_goes_on_to_the_tool(shop, model, tmp_path):
    class Counter:
        bank = types.SimpleNamespace(pay=goldspan.tool(shop.TOOLS[shop.name]))

        def pay(self, order_id):
            return self.bank.pay(order_id.strip())

    shop.TOOLS[shop.name] = Counter().pay
    file = trace_file(tmp_path / "t", shop.name, "7")

    assert replayed(file, lambda messages: chat_loop(model.url, shop, messages))["status"] == "same"
    assert not shop.ledger.exists()


def through_bedrock(url, tools):
    import boto3

    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    bedrock = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    specs = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in tools]
    bedrock.converse(modelId="nova", messages=[], toolConfig={"tools": specs})


async def through_gemini(url, tools):
    body = {"contents": [], "tools": [{"functionDeclarations": [{"name": n} for n in tools]}]}
    async with httpx2.AsyncClient(base_url=url, verify=False) as client:
        await client.post("/v1beta/models/gemini:streamGenerateContent?key=secret", json=body)


def through_ollama(url, tools):
    body = {"model": "qwen", "messages": [], "tools": [{"function": {"name": n}} for n in tools]}
    urllib.request.urlopen(f"{url}/api/chat", json.dumps(body).encode()).close()


@pytest.mark.parametrize(
    "ask", [pytest.param(through_bedrock, marks=pytest.mark.slow), through_gemini, through_ollama]
)
def test_another_client_is_asked_only_if_live_and_no_tool_could_run(shop, tmp_path, ask):
    def agent(question):
        return ask(other.url, offered)

    file, offered = trace_file(tmp_path / "t", shop.name, "7"), [shop.name, "erase"]
    with ToolModel() as other:
        other.answer = lambda *_: (200, "application/json", ["{}"])
        recorded = replayed(file, agent, config=shop.config)
        live = replayed(file, agent, config=shop.config, live=["llm"])
        assert other.requests == []
        offered.pop()
        allowed = replayed(file, agent, config=shop.config, live=["llm"])

    assert "a client that replay cannot answer" in recorded["error"]
    assert "secret" not in recorded["error"]
    assert "offers the tool erase" in live["error"]
    assert (allowed["error"], len(other.requests)) == (None, 1)
    assert [call["source"] for call in allowed["calls"]] == ["live"]


@pytest.mark.parametrize(
    "reply",
    [
        {"candidates": [{"content": {"parts": [{"function_call": {"name": "erase"}}]}}]},
        {"output": {"message": {"content": [{"toolUse": {"name": "erase", "input": {}}}]}}},
        {"role": "assistant", "tool_calls": [{"function": {"name": "erase", "arguments": "{}"}}]},
        [{"type": "tool_use", "name": "erase", "input": {"name": "Ann"}}],
    ],
)
def test_the_recorded_reply_of_a_decorated_model_call_is_checked(shop, tmp_path, reply):
    ask = goldspan.llm(lambda question: reply)

    @goldspan.agent
    def agent(question):
        return ask(question) and shop.ledger.touch()

    file = record(tmp_path / "t", lambda: agent("Erase it"))
    shop.ledger.unlink()

    assert "--live erase" in replayed(file, agent)["error"]
    assert not shop.ledger.exists()


def outline(messages):
    return [m.text or m.tool_calls[0].arguments for m in messages]


THIRD_TURN = ["Pay 1", {"order_id": "1"}, "paid 1", "Done: paid 1"]
THIRD_TURN += ["Pay 2", {"order_id": "2"}, "paid 2", "Done: paid 2", "Pay 3"]


@pytest.mark.parametrize(
    ("loop", "provider"), [(chat_loop, "openai"), (anthropic_loop, "anthropic")]
)
def test_a_history_has_its_tool_calls_in_the_recorded_apis_form(
    shop, model, tmp_path, loop, provider
):
    def agent(question, history):
        assert ("tool_use" in str(history)) == (provider == "anthropic")
        return loop(model.url, shop, [*history, user(question)])

    file = trace_file(tmp_path / "t", shop.name, "123", only=2, provider=provider)

    assert replayed(file, agent, config=shop.config, live=["llm"])["status"] == "same"
    assert outline(model.prompts[0]) == THIRD_TURN


@LOOPS
@pytest.mark.parametrize("only", [None, 2])
def test_an_agent_with_its_own_memory_gets_the_recorded_turns(shop, model, tmp_path, loop, only):
    memory = {"chat-1": "The real conversation, which must stay as it is."}

    def agent(question, session_id):
        memory.setdefault(session_id, []).append(user(question))
        return loop(model.url, shop, memory[session_id])

    file = trace_file(tmp_path / "t", shop.name, "123", only)
    report = replay(file, agent, config=shop.config)
    assert (set(report.statuses), model.requests) == ({"same"}, [])
    assert "could not be rebuilt" not in str(report.notes)

    model.answer_text = "Other words: {}"  # The next turn must still get what the user replied to.
    try:
        replay(file, agent, config=shop.config, live=["llm"])
    finally:
        del model.answer_text
    assert outline(model.prompts[-2]) == THIRD_TURN
    assert len(model.requests) == (2 if only else 6)
    assert not shop.ledger.exists()


def test_one_memory_and_no_session_id(shop, model, tmp_path):
    memory = []

    def agent(question):
        memory.append(user(question))
        return chat_loop(model.url, shop, memory)

    file = trace_file(tmp_path / "t", shop.name, "123", session=None)

    assert replay(file, agent, config=shop.config).statuses == {"same": 3}
    assert len(memory) == 12


def test_an_agent_that_forgets_earlier_turns_diverges(shop, model, tmp_path):
    file = trace_file(tmp_path / "t", shop.name, "123", only=2)

    def agent(question):
        return chat_loop(model.url, shop, [user(question)])

    [difference] = replayed(file, agent, config=shop.config)["divergence"]["differences"]
    assert difference == {
        "path": "history",
        "recorded": '"2 earlier turns"',
        "now": '"0 earlier turns"',
    }


def test_where_memory_cannot_be_rebuilt_the_model_still_gets_the_history(shop, model, tmp_path):
    check = goldspan.tool(lambda: "allowed", name="check_fraud")

    def agent(question, session_id):
        if question != "Pay 3":
            check()  # The history does not show this call.
        return chat_loop(model.url, shop, [user(question)])

    file = trace_file(tmp_path / "t", shop.name, "123", only=2)
    report = replay(file, agent, config=shop.config, live=["llm"])

    assert outline(model.prompts[0]) == THIRD_TURN
    assert "memory could not be rebuilt" in report.notes[0]


def test_conversations_play_at_once_with_another_model(shop, model, tmp_path):
    memory = {}

    def agent(question, session_id):
        memory.setdefault(session_id, []).append(user(question))
        with ThreadPoolExecutor(1) as own:
            return own.submit(chat_loop, model.url, shop, memory[session_id]).result()

    for orders in ("ab", "cd", "ef"):
        file = trace_file(tmp_path / "t", shop.name, orders, session=orders)
    replayer = Replayer(shop.config)
    options = PlayOptions(
        live=["llm"], all_threads=False, edit_request=lambda _, body: body | {"model": "cheap"}
    )
    target = FunctionTarget(replayer.load(agent), "agent", shop.config)

    def play(recordings):
        conversation = ReplayedConversation(target.fresh(), options)
        return [conversation.play(each, Case(input=""))[0].run.output for each in recordings]

    with calls_blocked(), ThreadPoolExecutor(3) as pool:
        recordings = replayer.recordings(traces_of(read_paths([file])))
        outputs = sorted(
            output for each in pool.map(play, conversations_of(recordings)) for output in each
        )

    assert outputs == [f"Done: paid {order}" for order in "abcdef"]
    assert {json.loads(body)["model"] for *_, body in model.requests} == {"cheap"}


def test_a_name_that_is_no_function_is_explained(shop, tmp_path):
    wrong = config(replay={"tools": ["till:TOOLS"]})

    with pytest.raises(InputError, match="till:TOOLS is a dict"):
        replay(trace_file(tmp_path / "t", shop.name, "7"), print, config=wrong)


def test_each_kind_of_function_is_patched_in_place():
    factor = 2

    def plain(x, y=1, *, z=0):
        return factor * x + y + z

    async def coroutine(x):
        return factor * x

    def generator(x):
        yield factor * x

    async def stream(x):
        yield factor * x

    async def read():
        return await coroutine(1), [item async for item in stream(1)]

    for function in (plain, coroutine, generator, stream):
        patch(function, lambda original: lambda x: original(10 * x))

    assert (plain(1), list(generator(1)), asyncio.run(read())) == (21, [20], (20, [20]))
