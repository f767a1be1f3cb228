"""Replays the airline conversations through real agents that have no goldspan code.

    GOLDSPAN_SHARED=... python benchmarks/replay_frameworks.py [[FIRST:]END [FRAMEWORK...]]

The frameworks and their instrumentation are real. The model and the tools that were recorded are
scripted from tau-bench's conversations; see tests/support/airline.
"""

import importlib
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from goldspan_replay.config import EvalConfig
from goldspan_replay.playback.replayer import Replayer
from goldspan_traces.otlp.files import read_traces
from support import airline
from support.servers.model_server import ModelServer


def measure(framework, conversations, faults=()):
    """Counts in a process of its own, since instrumentation changes the whole interpreter."""
    with tempfile.TemporaryDirectory() as name, ModelServer() as model:
        folder = Path(name)
        turns = airline.record(framework, conversations)
        for number, session in enumerate(dict.fromkeys(turn.conversation for turn in turns)):
            own = [turn for turn in turns if turn.conversation == session]
            airline.write_traces(folder / f"{number}.pb", own)
        for fault in faults:
            turns = airline.record(framework, conversations[:1], airline.Fault(fault))
            airline.write_traces(folder / f"{fault}.fault", turns)
        command = [sys.executable, __file__, "--in", name, airline.AGENTS[framework]]
        env = airline.environment(folder, model_url=model.url)
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True)
        ledger = folder / "ledger"
        return Counter(json.loads(done.stdout)) + Counter(
            {
                "live model calls": len(model.requests),
                "live tool calls": len(ledger.read_text().split()) if ledger.exists() else 0,
            }
        )


class AlteringReplayer(Replayer):
    """Replays one turn, in which the model asks for a random tool call with another argument."""

    step = argument = None

    def recordings(self, traces, agent=""):
        places = [
            (recording, place, name)
            for recording in super().recordings(traces, agent)
            for place, call in enumerate(recording.calls)
            for request in (call.model_call.output[-1].tool_calls[:1] if call.model_call else ())
            for name, value in (request.arguments or {}).items()
            if isinstance(value, str)
        ]
        if not places:
            return []
        recording, place, self.argument = random.Random(len(places)).choice(places)
        self.step = place + 2  # Steps count from 1, and the tool's follows the model's.
        calls = list(recording.calls)
        *said, reply = calls[place].model_call.output
        first, *others = reply.tool_calls
        first = replace(first, arguments=first.arguments | {self.argument: "altered"})
        output = (*said, replace(reply, tool_calls=(first, *others)))
        calls[place] = replace(
            calls[place], model_call=replace(calls[place].model_call, output=output)
        )
        return [replace(recording, calls=tuple(calls))]


def count(folder, module):
    config = EvalConfig(scorers={"grounding": {"enabled": False}})
    replayer, altering = Replayer(config), AlteringReplayer(config)
    chat, counts = importlib.import_module(module).chat, Counter()

    def replay(traces, label):
        results = replayer.replay(traces, chat).to_json()["results"]
        counts[label] += len(results)
        for result in results:
            counts[f"{label}: {result['status']}"] += 1
            if result["status"] != "same":
                print(result["id"], result["error"], result["changes"], file=sys.stderr)
        return results

    for file in sorted(folder.glob("*.pb")):
        traces = read_traces(file)
        for result in replay(traces, "turns"):
            counts.update(f"{call['kind']} calls: {call['source']}" for call in result["calls"])
        # The agent must first be given the memory of all the turns before this one.
        replay(traces[-1:], "last turns alone")
        for result in altering.replay(traces, chat).to_json()["results"]:
            miss = result["divergence"] or {"step": None, "differences": ()}
            paths = [difference["path"] for difference in miss["differences"]]
            counts["altered"] += 1
            counts["altered: found at its step"] += miss["step"] == altering.step
            counts["altered: with only that difference"] += paths == [altering.argument]
    for file in sorted(folder.glob("*.fault")):
        replay(read_traces(file), "turns with a fault")
    return counts


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        os.environ["OTEL_SDK_DISABLED"] = "true"  # As `goldspan replay` does.
        logging.getLogger("opentelemetry.attributes").setLevel(logging.ERROR)
        print(json.dumps(count(Path(sys.argv[2]), sys.argv[3])))
    else:
        bounds = (
            map(int, sys.argv[1].split(":")) if sys.argv[1:] else [len(airline.conversations())]
        )
        numbers = range(*bounds)
        for framework in sys.argv[2:] or airline.FRAMEWORKS:
            print(framework, json.dumps(measure(framework, numbers), sort_keys=True), flush=True)
