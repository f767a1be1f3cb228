"""Four designs for the same support agent. The model is simulated unless SHOP_MODEL is set."""

import csv
from pathlib import Path

from handbook import ANSWERS, HANDBOOK
from model import choose, overlap

import goldspan
from goldspan_scorers.intent import IntentRouter

with Path(__file__).with_name("intents.csv").open(encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))
ROUTER = IntentRouter.train([row["text"] for row in ROWS], [row["intent"] for row in ROWS])


@goldspan.agent
def llm_only(question: str) -> str:
    """Every question goes to the model, with the whole handbook."""
    return choose(question, list(ANSWERS.values()))


@goldspan.retriever
def search(query: str) -> list[str]:
    return sorted(ANSWERS.values(), key=lambda text: -overlap(query, text))[:3]


@goldspan.agent
def single_rag(question: str) -> str:
    """The model sees the three nearest passages."""
    return choose(question, search(question))


def specialist(department: str):
    @goldspan.agent(name=department)
    def answer(question: str) -> str:
        return choose(question, list(HANDBOOK[department].values()))

    return answer


SPECIALISTS = {department: specialist(department) for department in HANDBOOK}


@goldspan.agent
def routed(question: str) -> str:
    """One model call picks a department, whose specialist answers with another."""
    menu = [f"{name}: {' '.join(section.values())}" for name, section in HANDBOOK.items()]
    department = choose(question, menu).partition(":")[0].strip().lower()
    return SPECIALISTS.get(department, llm_only)(question)


@goldspan.agent
def hybrid(question: str) -> str:
    """A local classifier answers what it is sure of, and leaves the rest to the model."""
    guess = ROUTER.predict(question)
    unsure = guess.out_of_scope or guess.confidence < 0.7
    goldspan.record(intent=guess.intent, confidence=guess.confidence, llm_fallback=unsure)
    return llm_only(question) if unsure else ANSWERS[guess.intent]
