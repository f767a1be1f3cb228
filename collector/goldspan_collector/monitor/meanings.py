"""What each monitor watches, in words for someone who has just been woken."""

from typing import NamedTuple

from goldspan_collector.monitor.checks import LIMIT_SUFFIX
from goldspan_collector.monitor.config import NEW_FAILURE, REGRESSED_FAILURE
from goldspan_collector.monitor.evaluator import EVALUATOR_PREFIX
from goldspan_stats.drift.incidents import WORSE_SUFFIX
from goldspan_stats.drift.metrics import SKIPPED_SUFFIX


class Meaning(NamedTuple):
    figure: str
    sentence: str
    panel: str  # The one that shows it over time.


MEANINGS = {
    "hallucination": Meaning(
        "Hallucination rate",
        "The share of answers that the judge finds unsupported.",
        "hallucinations",
    ),
    "grounding": Meaning(
        "Suspect answers",
        "The share of answers in which the classifier finds a claim without evidence.",
        "hallucinations",
    ),
    "errors": Meaning("Error rate", "The share of runs that end in an error.", "errors"),
    "tool_errors": Meaning(
        "Tool error rate", "Of the runs that call a tool, the share in which one fails.", "errors"
    ),
    "no_answer": Meaning(
        "Share of runs with no usable answer",
        "Of the runs that end without an error, the share whose answer is empty, cut off, a "
        "refusal or only an apology.",
        "errors",
    ),
    "unanswered": Meaning(
        "Share of runs left unanswered",
        "The share of runs that end in an error or give no usable answer.",
        "errors",
    ),
    "model_errors": Meaning(
        "Model error rate",
        "Of the runs that call a model, the share in which a call fails, handled or not.",
        "errors",
    ),
    "loops": Meaning(
        "Share of runs that loop",
        "The share of runs that keep repeating a tool call with the same arguments and result.",
        "errors",
    ),
    "repeated_answers": Meaning(
        "Share of repeated answers",
        "The share of runs that repeat the answer just given to another question.",
        "against-baseline",
    ),
    "empty_results": Meaning(
        "Share of runs with an empty result",
        "Of the runs that call a tool or a retriever, the share in which one returns nothing.",
        "against-baseline",
    ),
    "cancelled": Meaning(
        "Share of cancelled runs", "The share of runs that their caller gives up on.", "errors"
    ),
    "tool_errors_skipped": Meaning(
        "Share of runs that call no tool", "The share of runs that call no tool.", "tool-calls"
    ),
    "model_errors_skipped": Meaning(
        "Share of runs that call no model", "The share of runs that call no model.", "errors"
    ),
    "llm_fallback": Meaning(
        "LLM fallback rate", "The share of runs that the cheap route cannot answer.", "fallback"
    ),
    "failover": Meaning(
        "Failover rate", "The share of runs that a second model had to answer.", "against-baseline"
    ),
    "confidence": Meaning(
        "Intent confidence", "The mean confidence in a run's intent.", "against-baseline"
    ),
    "latency": Meaning("Mean latency", "The mean time that a run takes.", "latency-over-time"),
    "p95_latency": Meaning(
        "p95 latency", "The time within which 95% of runs end.", "latency-over-time"
    ),
    "tokens": Meaning("Tokens per run", "The mean number of tokens in a run.", "tokens-over-time"),
    "cost": Meaning("Cost per run", "The mean cost of a run.", "cost-over-time"),
    "daily_cost": Meaning(
        "Daily cost", "What the agent's model calls cost in a UTC day.", "cost-over-time"
    ),
    "intent_mix": Meaning(
        "One intent's share", "The share of runs with the intent that moved most.", "intent-mix"
    ),
    "tool_mix": Meaning(
        "One tool's share", "The share of runs with the tool that moved most.", "tool-calls"
    ),
    "model_mix": Meaning(
        "One model's share", "The share of runs with the model that moved most.", "cost-by-model"
    ),
    "topics": Meaning(
        "New topics", "The share of inputs that are about something new.", "new-topics"
    ),
    "silence": Meaning("Silence", "How long no trace has arrived.", "ingest"),
}


def meaning_of(monitor: str) -> Meaning:
    name = monitor.removesuffix(LIMIT_SUFFIX).removesuffix(WORSE_SUFFIX)
    if name in MEANINGS:
        return MEANINGS[name]
    if name.startswith(f"{NEW_FAILURE}:"):
        sentence = "The share of runs that fail in a way that this service had not shown before."
        return Meaning("Share of runs with a new failure mode", sentence, "errors")
    if name.startswith(f"{REGRESSED_FAILURE}:"):
        sentence = "The share of runs with a failure mode that was resolved and has come back."
        return Meaning("Share of runs with a regressed failure mode", sentence, "errors")
    if name.startswith("canary:"):
        sentence = "The share of golden cases that the live agent fails."
        return Meaning(f"Failure rate of {name}", sentence, "evaluations")
    if name.startswith(EVALUATOR_PREFIX):
        sentence = "A part of goldspan itself is failing, so it may miss problems of the agent."
        return Meaning(f"Failure rate of {name}", sentence, "ingest")
    if name.endswith(SKIPPED_SUFFIX):
        scorer = name.removesuffix(SKIPPED_SUFFIX)
        sentence = "The share of runs on which this scorer gives no verdict, and so sees nothing."
        return Meaning(f"Share of runs that {scorer} cannot check", sentence, "scorers")
    sentence = "The share of runs that fail this scorer."
    return Meaning(f"Failure rate of {name}", sentence, "scorers-over-time")
