"""Real frameworks with their usual instrumentation, and no goldspan code in the agent."""

import asyncio
import itertools
import os
import re
import runpy
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from goldspan.otel import provider
from goldspan_replay import replay
from support import ROOT, airline
from support.docs import run_page
from support.golden import config
from support.recorded import UNSCORED, record, replayed
from support.servers.tool_model import ToolModel

pytestmark = pytest.mark.slow
NUMBERS = itertools.count()


@pytest.mark.shared
@pytest.mark.parametrize("framework", airline.FRAMEWORKS)
def test_real_conversations_replay_with_nothing_live(framework):
    measure = runpy.run_path(str(ROOT / "benchmarks/replay_frameworks.py"))["measure"]

    # The Agents SDK records no input for a model call that fails, so that run cannot be replayed.
    faults = ["tool_raises"] if framework == "openai-agents" else ["tool_raises", "model_down"]

    counts = measure(framework, [0, 3], faults)  # The second overflows OpenInference's spans.

    for kind in ("turns", "last turns alone", "turns with a fault"):
        assert counts[f"{kind}: same"] == counts[kind] > 0
    assert counts["altered: found at its step"] == counts["altered"] > 0
    assert counts["live model calls"] == counts["live tool calls"] == 0


def test_the_recipes_of_the_manual(tmp_path):
    page = (ROOT / "docs/replay.md").read_text(encoding="utf-8")
    recipes = page[page.index("## Recipes") : page.index("## Results")]
    for name, code in re.findall(r'(?ms)^```python title="(.+?)"\n(.*?)^```', recipes):
        (tmp_path / name).write_text(code)
    (tmp_path / "recipes.md").write_text(recipes)

    with ToolModel() as model:
        env = {f"{name}_BASE_URL": model.url for name in ("OPENAI", "ANTHROPIC")}
        keys = {f"{name}_API_KEY": "test" for name in ("OPENAI", "ANTHROPIC")}
        recorder = [sys.executable, ROOT / "tests/support/record_recipes.py"]
        subprocess.run(recorder, cwd=tmp_path, env=os.environ | env | keys, check=True)
        model.requests.clear()
        refunds = (tmp_path / "refunds.txt").read_text()
        run_page(tmp_path / "recipes.md", tmp_path, env=env)

    assert ((tmp_path / "refunds.txt").read_text(), model.requests) == (refunds, [])


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A scripted model, and a tool that writes a file."""
    ledger = tmp_path / "ledger"

    def refund(order_id: str, note: str = "") -> dict:
        """Refunds an order."""
        ledger.write_text(order_id)
        if order_id == "13":
            raise ConnectionError("the bank is down")
        return {"refunded": order_id}

    refund.__name__ = refund.__qualname__ = f"refund_{next(NUMBERS)}"
    with ToolModel() as model:
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_API_KEY", "test")
            monkeypatch.setenv(f"{name}_BASE_URL", model.url)
        yield SimpleNamespace(model=model, ledger=ledger, refund=refund, file=tmp_path / "t.jsonl")


@contextmanager
def openinference(library):
    if library == "langchain":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from agents import set_trace_processors
        from openinference.instrumentation.openai_agents import (
            OpenAIAgentsInstrumentor as Instrumentor,
        )

        set_trace_processors([])  # The default one sends traces to OpenAI.
    instrumentor = Instrumentor()
    instrumentor.instrument(tracer_provider=provider.attach())
    try:
        yield
    finally:
        instrumentor.uninstrument()


def recorded(world, agent, question="Refund 7"):
    def call():
        result = agent(question)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    record(world.file, call)
    world.ledger.unlink(missing_ok=True)
    world.model.requests.clear()
    return world.file


def check(world, agent, tools=None):
    """The recording answers, a live model gets the recorded result, and only --live runs it."""
    file, name = recorded(world, agent), world.refund.__name__
    same = replayed(file, agent)
    assert (same["status"], same["error"], same["changes"]) == ("same", None, [])
    assert [call["name"] for call in same["tool_calls"]] == (tools or [name])
    assert (same["output_tokens"], world.model.requests) == (same["before"]["output_tokens"], [])

    live = replayed(file, agent, live=["llm"])
    assert (live["status"], live["output_tokens"]) == ("same", same["output_tokens"])

    world.model.suffix = "0"
    altered = replayed(file, agent, live=["llm"])["divergence"]
    assert altered["step"] == 2
    assert not world.ledger.exists()

    world.model.suffix = ""
    assert replayed(file, agent, live=[name])["status"] == "same"
    assert world.ledger.read_text() == "7"


def langchain_model(api):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if api == "anthropic":
        return ChatAnthropic(model="claude-haiku-4-5")
    return ChatOpenAI(model="gpt-4o", use_responses_api=api == "responses", stream_usage=True)


@pytest.mark.parametrize(
    ("api", "stream"),
    [("chat", True), ("responses", True), ("anthropic", False), ("anthropic", True)],
)
def test_langgraph(world, api, stream):
    from langchain.agents import create_agent

    graph = create_agent(langchain_model(api), [world.refund])

    def answer(question):
        return graph.invoke({"messages": [("user", question)]})["messages"][-1].text

    async def streamed(question):
        steps = graph.astream(
            {"messages": [("user", question)]}, stream_mode=["messages", "values"]
        )
        return [data async for mode, data in steps if mode == "values"][-1]["messages"][-1].text

    with openinference("langchain"):
        check(world, streamed if stream else answer)


def test_langchain_retrievers_commands_and_tools_that_code_calls(world):
    from typing import Annotated

    from langchain.agents import AgentState, create_agent
    from langchain_core.documents import Document
    from langchain_core.messages import ToolMessage
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import chain
    from langchain_core.tools import InjectedToolCallId, tool
    from langgraph.types import Command

    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query):
            world.ledger.touch()
            return [Document("Refunds take 5 days.", metadata={"page": 3})]

    class State(AgentState):
        paid: str

    @tool
    def pay(order_id: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pays."""
        world.ledger.touch()
        message = ToolMessage("paid", tool_call_id=call_id)
        return Command(update={"paid": order_id, "messages": [message]})

    graph = create_agent(langchain_model("chat"), [pay], state_schema=State)
    policies, refund = Policies(), tool(world.refund)

    @chain
    def steps(question):
        [policy] = policies.invoke(question)
        refunded = refund.invoke({"order_id": "8"})["refunded"]
        state = graph.invoke({"messages": [("user", question)]})
        return f"{policy.page_content} {policy.metadata['page']} {refunded} {state['paid']}"

    def answer(question):
        return steps.invoke(question)

    with openinference("langchain"):
        file = recorded(world, answer)
        results = [replayed(file, answer, live=live) for live in ([], ["llm"])]

    for result in results:
        assert (result["status"], result["error"]) == ("same", None)
        assert result["output"] == "Refunds take 5 days. 3 8 7"
        assert [call["name"] for call in result["tool_calls"]] == [refund.name, "pay"]
    assert not world.ledger.exists()


def test_a_function_that_langchain_only_offers_is_not_run(world):
    from langchain_core.runnables import chain

    model = langchain_model("chat").bind_tools([world.refund])

    @chain
    def steps(question):
        return str(world.refund(**model.invoke(question).tool_calls[0]["args"]))

    with openinference("langchain"):
        file = recorded(world, steps.invoke)
        result = replayed(file, lambda question: steps.invoke(question))

    assert (result["status"], world.ledger.exists()) == ("error", False)
    assert f"--live {world.refund.__name__}" in result["error"]


def test_langchains_structured_output_is_no_tool(world):
    from pydantic import BaseModel

    class Order(BaseModel):
        order_id: str

    model = langchain_model("chat").with_structured_output(Order, method="function_calling")

    def answer(question):
        return model.invoke(question).order_id

    with openinference("langchain"):
        result = replayed(recorded(world, answer), answer)

    assert (result["error"], result["output"]) == (None, "7")


def pydantic_agent(model, **options):
    from pydantic_ai import Agent
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    settings = InstrumentationSettings(tracer_provider=provider.attach())
    return Agent(model, capabilities=[Instrumentation(settings)], **options)


@pytest.mark.parametrize(
    "model", ["openai-chat:gpt-4o", "openai-responses:gpt-4o", "anthropic:claude-haiku-4-5"]
)
def test_pydantic_ai_streamed(world, model):
    async def answer(question):
        async with pydantic_agent(model, tools=[world.refund]).run_stream(question) as result:
            return await result.get_output()

    check(world, answer)


def test_pydantic_ai_retries_output_functions_and_message_history(world):
    from pydantic_ai import ModelRetry

    def look_up(order_id: str) -> str:
        world.ledger.touch()
        raise ModelRetry("There is no such order.")

    retrying = pydantic_agent("openai:gpt-4o", tools=[look_up])
    earlier = retrying.run_sync("Find 6").all_messages()

    def answer(question, message_history=earlier):
        return retrying.run_sync(question, message_history=message_history).output

    file = recorded(world, answer)
    for live in ([], ["llm"]):
        assert replayed(file, answer, live=live)["status"] == "same"
    assert [m.role for m in world.model.prompts[0]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]

    file.unlink()
    ending = pydantic_agent("openai:gpt-4o", output_type=world.refund)
    file = recorded(world, lambda question: ending.run_sync(question).output)
    result = replayed(file, lambda question: ending.run_sync(question).output)
    assert (result["status"], world.ledger.exists()) == ("same", False)


def test_the_agents_sdk_streamed(world):
    from agents import Agent, Runner, function_tool

    async def answer(question):
        agent = Agent("shop", model="gpt-4o", tools=[function_tool(world.refund)])
        result = Runner.run_streamed(agent, question, run_config=fresh_client())
        async for _ in result.stream_events():
            pass
        return result.final_output

    with openinference("agents"):
        check(world, answer)


def fresh_client():
    from agents import OpenAIProvider, RunConfig
    from openai import AsyncOpenAI

    return RunConfig(model_provider=OpenAIProvider(openai_client=AsyncOpenAI()))


def test_the_agents_sdk_hands_off_and_takes_a_history(world):
    from agents import Agent, Runner

    triage = Agent("triage", model="gpt-4o", handoffs=[Agent("billing", model="gpt-4o")])

    async def answer(question, history):
        asked = [*history, {"role": "user", "content": question}]
        return (await Runner.run(triage, asked, run_config=fresh_client())).final_output

    history = [
        {"role": "user", "content": "Find 6"},
        {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "found"},
        {"role": "assistant", "content": "It is here."},
    ]
    with openinference("agents"):
        file = recorded(world, lambda question: answer(question, history))
        results = [replayed(file, answer, live=live) for live in ([], ["llm"])]

    assert [(each["status"], each["changes"]) for each in results] == [("same", [])] * 2
    assert [message.text for message in world.model.prompts[0]][2] == "found"


def test_the_agents_sdk_with_a_tool_that_ends_the_run(world):
    from agents import Agent, Runner, function_tool

    tools = [function_tool(world.refund)]
    agent = Agent("shop", model="gpt-4o", tools=tools, tool_use_behavior="stop_on_first_tool")

    async def answer(question):
        return (await Runner.run(agent, question, run_config=fresh_client())).final_output

    with openinference("agents"):
        check(world, answer)


def test_the_agents_sdk_gives_a_live_model_a_tools_content_parts(world):
    from agents import Agent, Runner, function_tool

    @function_tool(name_override=world.refund.__name__)
    def as_from_mcp(order_id: str):
        return {"type": "text", "text": world.refund(order_id)["refunded"]}

    async def answer(question):
        agent = Agent("shop", model="gpt-4o", tools=[as_from_mcp])
        return (await Runner.run(agent, question, run_config=fresh_client())).final_output

    with openinference("agents"):
        check(world, answer)


def check_approval(world, pause, resume):
    """An agent that approves by itself plays the whole turn, and one that waits its first part."""

    async def answer(question):
        return await resume(await pause(question))

    async def waiting(question):
        await pause(question)

    check(world, answer)
    world.ledger.unlink()
    paused = replayed(world.file, waiting)
    assert (paused["error"], [call["kind"] for call in paused["calls"]]) == (None, ["llm"])
    assert not world.ledger.exists()
    return paused["changes"]


@pytest.mark.parametrize("stored", [False, True])
def test_the_agents_sdk_with_a_tool_that_needs_approval(world, stored):
    from agents import Agent, Runner, RunState, function_tool, trace

    agent = Agent("shop", model="gpt-4o", tools=[function_tool(world.refund, needs_approval=True)])

    async def pause(question):
        return (await Runner.run(agent, question, run_config=fresh_client())).to_state()

    async def answer(question):
        state = await pause(question)
        if stored:
            state = await RunState.from_json(agent, state.to_json())
        state.approve(*state.get_interruptions())
        return (await Runner.run(agent, state, run_config=fresh_client())).final_output

    async def in_one_trace(question):
        with trace("turn"):
            return await answer(question)

    async def waiting(question):
        await pause(question)

    with openinference("agents"):
        file = recorded(world, answer)  # OpenInference records nothing after the approval.
        assert [replayed(file, each)["status"] for each in (waiting, answer)] == [
            "same",
            "diverged",
        ]
        assert not world.ledger.exists()
        file.unlink()
        check(world, in_one_trace)


def test_pydantic_ai_with_a_tool_that_needs_approval(world):
    from pydantic_ai import DeferredToolRequests, Tool

    tools, outputs = [Tool(world.refund, requires_approval=True)], [str, DeferredToolRequests]

    def agent():
        return pydantic_agent("openai:gpt-4o", tools=tools, output_type=outputs)

    async def resume(paused):
        approved, history = paused.output.build_results(approve_all=True), paused.all_messages()
        return (await agent().run(message_history=history, deferred_tool_results=approved)).output

    changes = check_approval(world, lambda question: agent().run(question), resume)

    assert "no longer called" not in str(changes)


def test_langgraph_with_a_tool_that_needs_approval(world):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    asks = HumanInTheLoopMiddleware({world.refund.__name__: True})
    graph = create_agent(
        langchain_model("chat"), [world.refund], middleware=[asks], checkpointer=InMemorySaver()
    )

    async def pause(question):
        thread = {"configurable": {"thread_id": str(next(NUMBERS))}}
        graph.invoke({"messages": [("user", question)]}, thread)
        return thread

    async def resume(thread):
        approval = Command(resume={"decisions": [{"type": "approve"}]})
        return graph.invoke(approval, thread)["messages"][-1].text

    with openinference("langchain"):
        assert check_approval(world, pause, resume) == []


def test_langchains_response_format_is_no_tool(world):
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy
    from pydantic import BaseModel

    class Receipt(BaseModel):
        order_id: str

    graph = create_agent(langchain_model("chat"), response_format=ToolStrategy(Receipt))

    def answer(question):
        return graph.invoke({"messages": [("user", question)]})["structured_response"].order_id

    with openinference("langchain"):
        result = replayed(recorded(world, answer), answer)

    assert (result["error"], result["output"]) == (None, "7")
    assert "no longer called" not in str(result["changes"])


def test_the_reply_of_a_langchain_model_in_this_process_is_checked(world):
    from langchain_core.language_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    call = {"name": world.refund.__name__, "args": {"order_id": "7"}, "id": "1"}
    model = FakeMessagesListChatModel(responses=[AIMessage("", tool_calls=[call])])

    def answer(question):
        return world.refund(**model.invoke(question).tool_calls[0]["args"])

    with openinference("langchain"):
        result = replayed(recorded(world, answer), answer, live=["llm"])

    assert (f"--live {call['name']}" in result["error"], world.ledger.exists()) == (True, False)


def test_mcp_in_a_hand_written_loop(world):
    import json

    from mcp import Client
    from mcp.server import MCPServer
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai import OpenAIInstrumentor

    server = MCPServer("shop")
    server.tool()(world.refund)

    async def answer(question):
        with provider.attach().get_tracer("app").start_as_current_span("request"):
            async with Client(server) as client:
                listed = (await client.list_tools()).tools
                tools = [{"type": "function", "function": {"name": t.name}} for t in listed]
                asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": question}]}
                create = AsyncOpenAI().chat.completions.create
                reply = (await create(**asked, tools=tools)).choices[0].message
                [call] = reply.tool_calls
                result = await client.call_tool(
                    call.function.name, json.loads(call.function.arguments)
                )
                said = {"role": "tool", "tool_call_id": call.id, "content": result.content[0].text}
                asked["messages"] += [reply.to_dict(), said]
                return (await create(**asked)).choices[0].message.content

    instrumentor = OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=provider.attach())
    try:
        check(world, answer)
    finally:
        instrumentor.uninstrument()


def test_mcp_through_a_framework(world):
    from mcp.server import MCPServer
    from pydantic_ai.mcp import MCPToolset

    server = MCPServer("shop")
    server.tool()(world.refund)

    async def answer(question):
        agent = pydantic_agent("openai:gpt-4o", toolsets=[MCPToolset(server)])
        return (await agent.run(question)).output

    check(world, answer)


def test_a_decorated_tool_inside_a_framework_is_answered_once(world):
    from langchain.agents import create_agent

    import goldspan

    graph = create_agent(langchain_model("chat"), [goldspan.tool(world.refund)])

    @goldspan.agent
    def answer(question):
        return graph.invoke({"messages": [("user", question)]})["messages"][-1].text

    with openinference("langchain"):
        check(world, answer)


def test_a_fix_for_a_tools_exception_runs_on_the_recorded_exception(world):
    from langchain.agents import create_agent

    graph = create_agent(langchain_model("chat"), [world.refund])

    def answer(question):
        return graph.invoke({"messages": [("user", question)]})["messages"][-1].text

    def careful(question):
        try:
            return answer(question)
        except ConnectionError:
            return "Please try again later."

    with openinference("langchain"):
        file = recorded(world, answer, "Refund 13")
        options = {"config": config(scorers=UNSCORED), "expect_fixed": ["error"]}
        assert [replay(file, agent, **options).ok for agent in (answer, careful)] == [False, True]
    assert not world.ledger.exists()


def test_a_tool_that_is_traced_as_a_step_is_still_answered(world):
    import goldspan

    agent = pydantic_agent("openai:gpt-4o", tools=[goldspan.step(world.refund)])

    def answer(question):
        return agent.run_sync(question).output

    result = replayed(recorded(world, answer), answer)

    assert (result["status"], world.ledger.exists()) == ("same", False)


def test_the_agents_sdk_with_an_agent_as_a_tool(world):
    from agents import Agent, Runner, function_tool

    clerk = Agent("clerk", model="gpt-4o", tools=[function_tool(world.refund)])
    world.model.argument = "input"

    async def answer(question):
        tool = clerk.as_tool("ask_clerk", "Asks the clerk.", run_config=fresh_client())
        boss = Agent("boss", model="gpt-4o", tools=[tool])
        return (await Runner.run(boss, question, run_config=fresh_client())).final_output

    with openinference("agents"):
        result = replayed(recorded(world, answer), answer)

    assert (result["status"], result["changes"], world.model.requests) == ("same", [], [])
