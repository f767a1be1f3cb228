"""What each monitor watches, in words for someone who has just been woken."""

from typing import NamedTuple

from goldspan_collector.monitor.readings import LIMIT_SUFFIX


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
    name = monitor.removesuffix(LIMIT_SUFFIX)
    if name.startswith("canary:"):
        sentence = "The share of golden cases that the live agent fails."
        return Meaning(f"Failure rate of {name}", sentence, "evaluations")
    sentence = "The share of runs that fail this scorer."
    return MEANINGS.get(name, Meaning(f"Failure rate of {name}", sentence, "scorers-over-time"))
