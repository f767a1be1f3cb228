"""The monitors on the real airline conversations, shuffled, with and without a break halfway.

    GOLDSPAN_SHARED=... python benchmarks/airline_alerts.py [SHUFFLES]

The turns are scored by the collector's default scorers, at 200 runs a day. A token is four bytes,
and the data has no latency. The conversations are from tau-bench (Sierra, MIT).
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.scorer import apply
from goldspan_stats.drift.traffic import (
    DAY_NS,
    Profiles,
    Slice,
    Traffic,
    numbered,
    repeated_answers,
)
from goldspan_traces.run import Message, Run, ToolCall
from support import airline
from support.airline.script import scripted_turns
from support.drifting import START_NS, follow
from support.outages import broken, runs_until_alert

SCORERS = build_scorers(ScoringConfig(), ["grounding", "no_answer", "tool_errors", "loops"])
TOOL = Slice("tool", "get_reservation_details")


def turns_of(conversation):
    """Yields each turn's run, and its figures."""
    policy, history = conversation["messages"][0]["content"], []
    for words, replies, results in scripted_turns(conversation):
        asked = [call["function"] for reply in replies for call in reply["tool_calls"]]
        calls = [
            ToolCall(
                name=f["name"], arguments=f["arguments"], result=r, error=r.startswith("Error")
            )
            for f, r in zip(asked, results, strict=True)
        ]
        answer = replies[-1]["content"]
        run = Run(
            input=words,
            output=answer,
            system_prompt=policy,
            history=tuple(history),
            tool_calls=tuple(calls),
        )
        history += [Message(role="user", text=words)]
        history += [Message(role="tool", text=result) for result in results]
        history += [Message(role="assistant", text=answer)]
        sent = len(policy) + sum(len(message.text or "") for message in history)
        figures = {"errors": 0, "model_errors": 0, "latency": np.nan, "cost": np.nan}
        figures |= {"tokens": (len(replies) * sent + len(json.dumps(replies))) / 4}
        figures |= {"empty_results": any(r in ("", "[]") for r in results) if calls else np.nan}
        figures |= {"hallucination": np.nan, "probability": 1}
        for score in (apply(scorer, run) for scorer in SCORERS):
            figures[score.name] = not score.passed if score.status == "ok" else np.nan
            figures[f"{score.name}_skipped"] = score.status != "ok"
        yield run, figures


def shuffled(conversations, seed):
    order = np.random.default_rng(seed).permutation(len(conversations))
    turns = [(number, *turn) for number in order for turn in conversations[number]]
    conversation, runs, figures = zip(*turns, strict=True)
    values = {name: np.array([each[name] for each in figures], float) for name in figures[0]}
    texts = ([run.input for run in runs], [run.output for run in runs])
    values["repeated_answers"] = repeated_answers(*(numbered(each)[0] + 1 for each in texts))
    tools = [frozenset(Slice("tool", call.name) for call in run.tool_calls) for run in runs]
    profile, profiles = numbered(tools)
    return Traffic(
        time_ns=START_NS + np.arange(len(runs)) * DAY_NS // 200,
        run_id=np.arange(len(runs)).astype(object),
        conversation=np.array(conversation),
        user=np.array(conversation),
        intent=np.zeros(len(runs), np.int64),
        profile=profile,
        profiles=Profiles([sorted(each) for each in profiles]),
        values=values,
    )


def main(shuffles=10):
    conversations = [list(turns_of(each)) for each in airline.conversations()]
    for seed in range(int(shuffles)):
        traffic = shuffled(conversations, seed)
        *_, (_, incidents) = follow(traffic, every=10)
        steady = [(alert.lead.monitor, alert.lead.detail) for alert in incidents.alerts]
        half = len(traffic) // 2
        down = broken(traffic, "model down, handled", half)
        model, _ = runs_until_alert(down, half, ["model_errors", "no_answer"])
        calls_it = traffic.inside(TOOL) & (np.arange(len(traffic)) >= half)
        failed = np.where(calls_it, 1, traffic.values["tool_errors"])
        failing = replace(traffic, values={"tool_errors": failed})
        runs, alert = runs_until_alert(failing, half, ["tool_errors"])
        print(
            f"{len(traffic)} runs, false alarms: {steady or 'none'}; model down: {model} runs; "
            f"one tool down: {calls_it[: half + runs].sum()} runs that call it, "
            f"{'named' if TOOL in alert.culprits else 'not named'}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
