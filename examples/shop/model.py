"""The model behind the shop's agents.

By default it is SIMULATED: it picks the line that shares most words with the question, counts four
characters as a token, and has its price in prices.toml. Set SHOP_MODEL to a model's name, and
ANTHROPIC_API_KEY, to use a real one.
"""

import os
import re

import goldspan

INSTRUCTIONS = "You work for a shop. Reply with the one line below that best serves the customer."


def overlap(question: str, line: str) -> int:
    asked, offered = (set(re.findall(r"\b(\w{3,5})", text.lower())) for text in (question, line))
    return len(asked & offered - {"the", "and", "you", "your", "can", "for"})


@goldspan.llm(model="simulated")
def simulated(question: str, system: str) -> str:
    reply = max(system.splitlines()[1:], key=lambda line: overlap(question, line))
    goldspan.record_usage(input_tokens=len(system + question) // 4, output_tokens=len(reply) // 4)
    return reply


if MODEL := os.environ.get("SHOP_MODEL"):
    import anthropic

    client = goldspan.wrap(anthropic.Anthropic())


def choose(question: str, lines: list[str]) -> str:
    system = "\n".join([INSTRUCTIONS, *lines])
    if not MODEL:
        return simulated(question, system)
    messages = [{"role": "user", "content": question}]
    reply = client.messages.create(model=MODEL, max_tokens=2000, system=system, messages=messages)
    return "".join(block.text for block in reply.content if block.type == "text")
