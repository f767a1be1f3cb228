"""Replays the airline conversations through real agents that have no goldspan code.

    GOLDSPAN_SHARED=... python benchmarks/replay_frameworks.py [CONVERSATIONS [FRAMEWORK...]]

The frameworks and their instrumentation are real. The model and the tools that were recorded are
scripted from tau-bench's conversations; see tests/support/airline.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from goldspan_replay.config import EvalConfig
from goldspan_replay.playback.replayer import Replayer
from goldspan_traces.otlp.files import read_traces
from support import airline
from support.servers.model_server import ModelServer

ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value")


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


def count(folder, module):
    replayer = Replayer(EvalConfig(scorers={"grounding": {"enabled": False}}))
    chat, counts = importlib.import_module(module).chat, Counter()

    def replay(traces, label):
        results = replayer.replay(traces, chat).to_json()["results"]
        counts[label] += len(results)
        for result in results:
            counts[f"{label}: {result['status']}"] += 1
            if result["status"] != "same" and label != "altered":
                print(result["trace_id"], result["error"], result["changes"], file=sys.stderr)
        return results

    for file in sorted(folder.glob("*.pb")):
        traces = read_traces(file)
        for result in replay(traces, "turns"):
            counts.update(f"{call['kind']} calls: {call['source']}" for call in result["calls"])
        # The agent must first be given the memory of all the turns before this one.
        replay(traces[-1:], "last turns alone")
        traces = read_traces(file)
        if altered := next(filter(None, map(alter, traces)), None):
            trace, step, name = altered
            miss = replay([trace], "altered")[0]["divergence"] or {}
            paths = [difference["path"] for difference in miss.get("differences", ())]
            counts["altered: found at its step"] += (miss.get("step"), paths) == (step, [name])
    for file in sorted(folder.glob("*.fault")):
        replay(read_traces(file), "turns with a fault")
    return counts


def alter(trace):
    """Changes a text argument of the first tool call. Returns its step and the argument's name."""
    for span in trace.spans:
        facts = span.attributes
        if "tool.name" in facts or "gen_ai.tool.name" in facts:
            key = next(key for key in ARGUMENTS if key in facts)
            if not facts[key].startswith("{"):
                return None
            arguments = json.loads(facts[key])
            for name, value in arguments.items():
                if isinstance(value, str):
                    facts[key] = json.dumps(arguments | {name: f"{value}X"})
                    return trace, 2, name  # The first step is the model's request for it.
            return None
    return None


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        os.environ["OTEL_SDK_DISABLED"] = "true"  # As `goldspan replay` does.
        print(json.dumps(count(Path(sys.argv[2]), sys.argv[3])))
    else:
        size = int(sys.argv[1]) if sys.argv[1:] else len(airline.conversations())
        for framework in sys.argv[2:] or airline.FRAMEWORKS:
            print(
                framework, json.dumps(measure(framework, range(size)), sort_keys=True), flush=True
            )
