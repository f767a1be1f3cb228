"""Whether real conversations replay exactly, and whether one altered tool call is found.

    python benchmarks/replay_trajectories.py ../shared/data/trajectories/tau_airline.jsonl.gz

The conversations are τ-bench's airline runs (Yao et al., 2024). Each is played through an agent
loop built on the SDK and the real OpenAI client, with the model and the tools scripted from the
conversation. Every turn is one trace. The traces are redacted as the collector would, written to a
file and replayed from it: once as they are, and once with one argument of one tool call altered.
"""

import gzip
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx2
import openai

import goldspan
from goldspan.calls.capture import capture
from goldspan_replay import replay
from goldspan_replay.config import EvalConfig
from goldspan_traces.otlp.codec import encode_json, from_sdk
from goldspan_traces.redaction.redactor import Redaction, Redactor

UNSCORED = EvalConfig.model_validate({"scorers": {"grounding": {"enabled": False}}})
HANDOVER = "transfer_to_human_agents"


class Airline:
    """The agent. Whatever runs live takes the script's next message."""

    def __init__(self, messages):
        self.script = iter(messages)
        self.live_calls = self.step = 0
        self.alter_step = None
        http = httpx2.Client(transport=httpx2.MockTransport(self.model))
        self.client = goldspan.wrap(openai.OpenAI(api_key="scripted", http_client=http))

    def next_message(self):
        self.live_calls += 1
        return next(self.script)

    def model(self, _):
        choice = {"index": 0, "message": self.next_message(), "finish_reason": "stop"}
        return httpx2.Response(200, json={"id": "", "model": "gpt-4o", "choices": [choice]})

    def run_tool(self, **_):
        return self.next_message()["content"]

    @goldspan.agent(output=lambda added: added[-1]["content"])
    def reply(self, messages: list[dict]) -> list[dict]:
        """Gives the messages that the turn adds."""
        added, self.step = [], 0
        while True:
            self.step += 1
            response = self.client.chat.completions.create(
                model="gpt-4o", messages=[*messages, *added]
            )
            message = response.choices[0].message
            added.append(message.to_dict())
            for call in message.tool_calls or ():
                self.step += 1
                name, arguments = call.function.name, json.loads(call.function.arguments)
                if self.step == self.alter_step:
                    arguments |= {next(iter(arguments), "extra"): "altered"}
                result = goldspan.tool(self.run_tool, name=name)(**arguments)
                added.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if not message.tool_calls or name == HANDOVER:
                return added


def record(messages):
    """The spans of each turn, with the places of its tool calls among its calls."""
    agent, history = Airline(messages), []
    for message in agent.script:
        history.append(message)
        if message["role"] != "user" or len(history) == len(messages):
            continue
        start = len(history)
        with capture() as captured:
            try:
                history += agent.reply(history)
            except (StopIteration, RuntimeError, openai.APIConnectionError):
                history = messages  # The run was stopped in mid-turn: that is a trace too.
        turn = enumerate(history[start:], 1)
        yield captured.spans, [step for step, each in turn if each["role"] == "tool"]


def write(path, turns):
    redactor = Redactor(Redaction(emails=True), b"salt")
    records = map(redactor.record, from_sdk([span for spans in turns for span in spans]))
    path.write_text("".join(f"{line}\n" for line in encode_json(records)))
    return path


def measure(source, every=1):
    with gzip.open(source, "rt") as file:
        conversations = [json.loads(line) for line in file][::every]
    counts = Counter(conversations=len(conversations))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        for conversation in conversations:
            turns = list(record(conversation["messages"]))
            agent = Airline([])
            report = replay(
                write(path, [spans for spans, _ in turns]), agent.reply, config=UNSCORED
            )
            counts.update(report.statuses, traces=len(turns))
            calls = (call for result in report.results for call in result.outcome.playback.calls)
            counts.update(f"{call.kind} calls from the {call.source}" for call in calls)
            if places := [(spans, step) for spans, steps in turns for step in steps]:
                spans, agent.alter_step = random.Random(conversation["id"]).choice(places)
                [result] = replay(write(path, [spans]), agent.reply, config=UNSCORED).results
                miss = result.outcome.playback.miss
                counts["altered"] += 1
                counts["found at the right step"] += bool(miss and miss.step == agent.alter_step)
                counts["with only that difference"] += bool(
                    miss and [each.now for each in miss.differences] == ['"altered"']
                )
            counts["live calls"] += agent.live_calls
    return counts


if __name__ == "__main__":
    for name, count in measure(sys.argv[1]).items():
        print(f"{count:6} {name}")
    print(f"{time.process_time():6.0f} seconds of CPU")
