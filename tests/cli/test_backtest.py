"""Backtests from the command line, on a collector's traffic and against scripted models."""

import json
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import airline, otlp, run_goldspan
from support.collector import running
from support.servers.airline_model import AirlineModel
from support.servers.anthropic_server import fill
from support.servers.openai_server import OpenAIServer, completion, schema_of
from support.servers.tool_model import ToolModel
from support.stored import trace_id

CONVERSATIONS = 12
TOOLS = [{"type": "function", "name": "refund", "parameters": {"type": "object"}}]
AGENT = """
import json, pathlib
from openai import OpenAI

client = OpenAI(max_retries=0)
TOOLS = [{"type": "function", "function": {"name": "refund"}}]

def refund(order_id):
    pathlib.Path("ledger").write_text(order_id)

def chat(messages):
    messages = [{"role": "system", "content": "Be kind."}, *messages]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
        messages.append(reply.choices[0].message.to_dict())
        for call in messages[-1].get("tool_calls") or []:
            result = refund(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if messages[-1]["role"] == "assistant":
            return messages[-1]["content"]
"""


def conversation(number, tools=TOOLS):
    """Two turns, each of which refunds an order."""

    def said(role, **part):
        return {"role": role, "parts": [part]}

    messages, spans = [said("system", type="text", content="Be kind.")], []
    for turn in range(2):
        order, start = f"A{number}-{turn}", 100 * number + 10 * turn
        messages.append(said("user", type="text", content=f"Refund {order}"))
        steps = [
            said(
                "assistant",
                type="tool_call",
                id=order,
                name="refund",
                arguments={"order_id": order},
            ),
            said("tool", type="tool_call_response", id=order, response=f"refunded {order}"),
            said("assistant", type="text", content=f"Done: refunded {order}"),
        ]
        facts = {"gen_ai.conversation.id": f"chat-{number}"}
        root = otlp.agent(
            attributes=facts, trace_id=trace_id(2 * number + turn), start=start, end=start + 5
        )
        spans.append(root)
        for place in (0, 2):
            facts = {
                "gen_ai.input.messages": json.dumps(messages + steps[:place]),
                "gen_ai.output.messages": json.dumps([steps[place]]),
                "gen_ai.tool.definitions": json.dumps(tools),
            }
            times = {"start": start + place, "end": start + place + 1}
            spans.append(
                otlp.chat(model="gpt-4o", tokens=(100, 10), attributes=facts, parent=root, **times)
            )
        messages += steps
    return spans


@pytest.fixture(scope="module")
def collector():
    with running() as collector:
        for number in range(CONVERSATIONS):
            collector.send(*conversation(number), resource={"service.name": "shop"})
        collector.send(*conversation(99, tools=[]), resource={"service.name": "untold"})
        collector.drain()
        yield collector


@pytest.fixture
def model(monkeypatch):
    with ToolModel() as model:
        for name, value in {"OPENAI": f"{model.url}/v1", "ANTHROPIC": model.url}.items():
            monkeypatch.setenv(f"{name}_BASE_URL", value)
            monkeypatch.setenv(f"{name}_API_KEY", "scripted")
        yield model


@pytest.fixture
def command(goldspan, collector, model):
    return lambda words: goldspan(f"replay --collector {collector.url} --service shop {words}")


@pytest.fixture
def backtest(command):
    def run(words):
        done = command(f"--yes --json {words}")
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode}

    return run


def test_the_sample_is_of_whole_conversations_and_depends_on_the_seed(collector):
    def draw(**more):
        return collector.get("/api/sample", service="shop", conversations=4, **more)

    first = draw()
    numbers = [[int(run_id, 16) - 1 for run_id in each] for each in first["conversations"]]

    assert len(numbers) == 4
    assert all(turns == [turns[0], turns[0] + 1] and turns[0] % 2 == 0 for turns in numbers)
    assert draw(since=first["since"], until=first["until"]) == first
    assert draw(seed=1)["conversations"] != first["conversations"]


@pytest.mark.parametrize("name", ["gpt-4o-mini", "claude-haiku-4-5"])
def test_a_cheaper_model_gets_the_recorded_prompt_history_and_tools(backtest, model, name):
    report = backtest(f"--model {name} --margin 40%")

    assert (report["verdict"], report["exit"], report["statuses"]) == ("no_worse", 0, {"same": 24})
    assert report["metrics"]["cost_usd"]["verdict"] == "better"
    assert report["metrics"]["input_tokens"]["difference"]["estimate"] == 0
    assert {json.loads(body)["model"] for *_, body in model.requests} == {name}
    longest = max(model.prompts, key=len)
    roles = ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]
    assert [message.role for message in longest if message.role != "system"] == roles
    assert all(b"Be kind." in body for *_, body in model.requests)


def test_tools_with_no_recorded_definition_are_inferred_from_their_calls(backtest, model):
    report = backtest("--model gpt-4o-mini --service untold")

    [tool] = json.loads(model.requests[0][-1])["tools"]
    properties = {"order_id": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": ["order_id"]}
    assert (tool["function"]["parameters"], report["statuses"]) == (schema, {"same": 2})
    assert "The parameters of refund are inferred" in " ".join(report["notes"])


def test_a_small_sample_is_unclear_and_names_one_that_would_do(command):
    done = command("--sample 6 --model gpt-4o-mini --yes")

    assert done.returncode == 1
    assert "unclear at a margin of 5%. About 310 runs (--sample 160) would" in done.stdout
    assert "Played 12 of 12 runs." in done.stderr


def test_a_worse_prompt_is_shown_beside_the_recorded_answers(command, model, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbfRefuse.\r\nAlways.\r\n")
    model.answer_text = "Sorry, I can't help with that. <b>"

    done = command("--system-prompt prompt.txt --yes --report r.html --junit r.xml --markdown r.md")

    assert done.returncode == 1
    assert "Verdict: worse on any_failure, no_answer" in done.stdout
    assert {(each[0].text, each[1].role) for each in model.prompts} == {
        ("Refuse.\nAlways.", "user")
    }
    assert {json.loads(body)["model"] for *_, body in model.requests} == {"gpt-4o"}
    page = (tmp_path / "r.html").read_text()
    assert "Done: refunded A3-1" in page
    assert "help with that. &lt;b&gt;" in page
    failed = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase[failure]")
    assert "no_answer" in [each.get("name") for each in failed]


def test_runs_that_diverge_keep_the_verdict_open(backtest, model):
    model.suffix = "?"

    report = backtest("--model gpt-4o-mini --margin 0.5")

    assert (report["verdict"], report["runs_needed"]) == ("unclear", None)
    assert report["statuses"] == {"diverged": 24}
    assert report["rates"]["any_failure"]["unknown"] == 24
    assert report["results"][0]["divergence"]["differences"][0]["path"] == "order_id"
    assert backtest("--model gpt-4o-mini --margin 0.5 --ignore order_id")["verdict"] == "no_worse"


def test_a_model_that_only_claims_to_have_done_the_work_does_not_pass(backtest, model):
    answer = model.answer
    model.answer = lambda path, body: answer(path, json.dumps(json.loads(body) | {"tools": []}))

    report = backtest("--model gpt-4o-mini --margin 0.5")

    assert (report["verdict"], report["rates"]["dropped_tool_calls"]["after"]) == ("unclear", 1)
    assert "leaves out recorded calls of refund (24)" in " ".join(report["notes"])


def test_nothing_is_sent_without_a_yes(command, model):
    done = command("--model gpt-4o-mini")

    assert (done.returncode, model.requests) == (2, [])
    assert "12 conversations with 24 runs" in done.stderr
    assert "should cost about $0.00101" in done.stderr  # 48 calls of 100 and 10 tokens.
    assert "--yes" in done.stderr


def test_the_cap_is_kept_and_resuming_pays_for_no_run_twice(backtest, model, tmp_path):
    first = backtest("--model gpt-4o-mini --max-cost 0.0005")
    second = backtest("--model gpt-4o-mini --resume")

    assert 0.0004 < first["spent_usd"] <= 0.0005
    assert not first["complete"]
    assert "--max-cost was reached" in " ".join(first["notes"])
    assert (second["runs"], second["complete"], len(model.requests)) == (24, True, 48)
    assert not list((tmp_path / ".goldspan").iterdir())


def test_conversations_play_at_once(backtest, model):
    answer, together = model.answer, threading.Barrier(4, timeout=60)

    def when_four_ask(path, body):
        together.wait()
        return answer(path, body)

    model.answer = when_four_ask

    assert backtest("--model gpt-4o-mini --sample 4")["statuses"] == {"same": 8}


def test_a_provider_that_refuses_the_key_gives_no_verdict(command, model):
    model.answer = lambda *_: (401, "application/json", ['{"error": {"message": "Wrong key"}}'])

    done = command("--model gpt-4o-mini --yes")

    assert (done.returncode, done.stdout) == (2, "")
    assert "5 runs in a row got no reply" in done.stderr
    assert "Wrong key" in done.stderr


def test_the_judge_finds_wrong_answers_and_reads_an_unchanged_run_once(
    backtest, model, monkeypatch
):
    def verdict(request):
        passed = "upgraded" not in json.dumps(request)
        return completion(fill(schema_of(request), passed))

    with OpenAIServer(otherwise=verdict) as judge:
        table = f'provider = "openai"\nmodel = "qwen"\nbase_url = "{judge.url}/v1"'
        monkeypatch.setenv("OPENAI_API_KEY", judge.env["OPENAI_API_KEY"])
        Path("judge.toml").write_text(f"[judge]\n{table}")
        words = "--model gpt-4o-mini --sample 6 --scorer task_completion --config judge.toml"
        same = backtest(words)
        asked, model.answer_text = len(judge.requests), "You are upgraded."
        wrong = backtest(words)

    figure = wrong["rates"]["task_completion"]
    assert (asked, same["rates"]["task_completion"]["after"]) == (figure["runs"], 0)
    assert (figure["before"], figure["after"], figure["verdict"]) == (0, 1, "worse")
    assert {json.loads(body)["model"] for *_, body in model.requests} == {"gpt-4o-mini"}


def test_a_scorer_that_fails_is_no_pass(backtest, tmp_path):
    (tmp_path / "broken_scorer.py").write_text("def check(run):\n    raise OSError('down')\n")

    report = backtest("--model gpt-4o-mini --sample 9 --margin 0.9 --scorer broken_scorer:check")

    assert (report["verdict"], report["complete"]) == ("unclear", False)
    assert report["rates"]["broken_scorer:check"]["unknown"] == 18


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sample 5", "needs a candidate"),
        ("--model gpt-4o --margin 5", "such as 0.05 or 5%"),
        ("--model gpt-4o --live refund", "no tool to run"),
        ("--model gpt-4o --version 9", "No production run"),
        ("--model gpt-4o a.jsonl", "cannot go with TRACES"),
        ("--system-prompt absent.txt", "absent.txt: No such file"),
        ("--model claude-unheard-of --max-cost 1", "no known price"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_sent(command, model, words, message):
    done = command(f"--yes {words}")

    assert (done.returncode, model.requests) == (2, [])
    assert message in done.stderr


@pytest.mark.slow
def test_an_agent_gets_the_new_model_and_prompt_and_its_tool_never_runs(collector, model, tmp_path):
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "prompt.txt").write_text("Be brief.")
    words = f"replay --collector {collector.url} --service shop --agent shop:chat --yes --json"
    words += " --model gpt-4o-mini --system-prompt prompt.txt --margin 0.4"

    refused = run_goldspan(*words.split(), cwd=tmp_path)
    assert (refused.returncode, model.requests) == (2, [])
    assert "refund, which would run for real" in refused.stderr

    done = run_goldspan(*words.split(), "--tool", "shop:refund", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["statuses"]) == (0, {"same": 24})
    assert report["metrics"]["cost_usd"]["verdict"] == "better"
    assert {json.loads(body)["model"] for *_, body in model.requests} == {"gpt-4o-mini"}
    assert {prompt[0].text for prompt in model.prompts} == {"Be brief."}

    model.answer = lambda *_: (429, "application/json", ['{"error": {"message": "Slow down"}}'])
    limited = run_goldspan(*words.split(), "--tool", "shop:refund", cwd=tmp_path)
    assert (limited.returncode, limited.stdout) == (2, "")
    assert "5 runs in a row got no reply" in limited.stderr
    assert not (tmp_path / "ledger").exists()


@pytest.mark.slow
def test_ctrl_c_keeps_the_finished_runs(collector, model, tmp_path):
    def interrupt(path, body):
        if len(model.requests) == 11:  # Five runs are finished, and the sixth hangs.
            next(line for line in first.stderr if "Played 5 of" in line)
            first.send_signal(signal.SIGINT)
            first.wait()
        return answer(path, body)

    answer, model.answer = model.answer, interrupt
    words = f"replay --collector {collector.url} --service shop --model gpt-4o-mini --yes --json"
    command = [sys.executable, "-m", "goldspan_cli", *words.split(), "--workers", "1"]
    pipes = {"stderr": subprocess.PIPE, "text": True}
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    first = subprocess.Popen(command, cwd=tmp_path, **pipes)
    signal.signal(signal.SIGINT, before)
    with first:
        assert first.wait() == 130
        assert "add --resume" in first.stderr.read()
    resumed = run_goldspan(*words.split(), "--resume", cwd=tmp_path)

    assert "of which 5 are done" in resumed.stderr
    assert (json.loads(resumed.stdout)["statuses"], len(model.requests)) == ({"same": 24}, 49)


@pytest.mark.slow
@pytest.mark.shared
def test_the_agents_sdk_has_its_tool_definitions_in_the_tools_spans(goldspan, tmp_path):
    turns = airline.record("openai-agents", [0])
    airline.write_traces(tmp_path / "airline.pb", turns)

    with AirlineModel(airline.conversations()[:1]) as model:
        done = goldspan(f"replay airline.pb --model local --base-url {model.url}/v1 --yes --json")

    tools = [each["function"] for each in json.loads(model.requests[0][-1])["tools"]]
    assert json.loads(done.stdout)["statuses"] == {"same": len(turns)}
    assert {tool["name"] for tool in tools} == {c.name for turn in turns for c in turn.tool_calls}
    assert all(tool["description"] for tool in tools)
    assert ("hold no tool definitions" in done.stderr, "inferred" in done.stderr) == (True, False)
    # The scripted server, unlike OpenAI's, did not repeat the instructions for OpenInference.
    assert "hold no system prompt" in done.stderr
    assert json.loads(done.stdout)["metrics"]["input_tokens"]["verdict"] == "unclear"


@pytest.mark.slow
@pytest.mark.shared
def test_the_airline_agent_in_langgraph_with_a_model_that_misreads_one_argument(tmp_path):
    def misread(reply, request):
        if reply.tool_calls and reply.tool_calls[0].name == "get_user_details":
            call = replace(reply.tool_calls[0], arguments={"user_id": "nobody"})
            return replace(reply, tool_calls=(call,))
        return reply

    turns = airline.record("langgraph", [3])  # Its later turns lose attributes.
    with running() as collector, AirlineModel(airline.conversations()[3:4], misread) as model:
        for number, turn in enumerate(turns):
            collector.post(turn.at(time.time() - 600 + 10 * number).request).raise_for_status()
        collector.drain()
        env = airline.environment(tmp_path, model_url=f"{model.url}/v1")
        words = f"replay --collector {collector.url} --since 7d --model gpt-4o-mini --yes --json"
        for agent in ([], ["--agent", f"{airline.AGENTS['langgraph']}:chat"]):
            done = run_goldspan(*words.split(), *agent, cwd=tmp_path, env=env)
            assert done.stdout, done.stderr
            report = json.loads(done.stdout)

            errors = {each["error"] for each in report["results"]}
            assert report["statuses"] == {"same": len(turns) - 1, "diverged": 1}, errors
            tokens = report["metrics"]["input_tokens"]
            assert tokens["after"] == pytest.approx(tokens["before"], rel=0.05)
    assert not (tmp_path / "ledger").exists()
