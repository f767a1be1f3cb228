"""A support agent, instrumented with goldspan.

Copy it, give it a real client, and call `goldspan.init(service=...)` when your program starts.
"""

import json
from dataclasses import dataclass
from typing import Any

import anthropic
from anthropic.types import Message, MessageParam, ToolParam

import goldspan
from goldspan_cli.demo import shop
from goldspan_cli.demo.scripted_model import scripted_client
from goldspan_scorers.intent import IntentRouter

MODEL = "claude-haiku-4-5"
INSTRUCTIONS = "You are a shop's support agent. Say only what the documents and tools show."
SURE_ENOUGH = 0.7
FIND_ORDER: ToolParam = {
    "name": "find_order",
    "description": "Looks up an order by its id.",
    "input_schema": {"type": "object", "properties": {"order_id": {"type": "string"}}},
}

client: anthropic.Anthropic = goldspan.wrap(scripted_client())  # Yours: anthropic.Anthropic()
router = IntentRouter.train(*zip(*shop.TRAINING_ROWS, strict=True))


@goldspan.tool(failed=lambda order: "error" in order)
def find_order(order_id: str) -> dict[str, Any]:
    if order_id in shop.SLOW_ORDERS:
        return {"error": f"the warehouse did not answer for order {order_id} within 5000 ms"}
    return shop.ORDERS.get(order_id, {"error": f"there is no order {order_id}"})


@goldspan.retriever
def search(topic: str) -> list[str]:
    return shop.HELP_CENTRE.get(topic, [])


def route(question: str) -> str:
    """The local router names the intent; only when it is unsure does the model."""
    guess = router.predict(question)
    intent, unsure = guess.intent, guess.confidence < SURE_ENOUGH
    if unsure:
        task = f"Reply with the intent alone, one of: {', '.join(router.intents)}."
        asked: MessageParam = {"role": "user", "content": question}
        reply = client.messages.create(model=MODEL, max_tokens=16, system=task, messages=[asked])
        intent = text_of(reply)
    goldspan.record(intent=intent, confidence=guess.confidence, llm_fallback=unsure)
    return intent


@dataclass(frozen=True)
class Support:
    instructions: str = INSTRUCTIONS

    @goldspan.agent
    def answer(self, question: str) -> str:
        system = "\n\n".join([self.instructions, *search(route(question))])
        messages: list[MessageParam] = [{"role": "user", "content": question}]
        for _ in range(4):
            reply = client.messages.create(
                model=MODEL, max_tokens=500, system=system, messages=messages, tools=[FIND_ORDER]
            )
            results: Any = [
                {
                    "type": "tool_result",
                    "tool_use_id": block.id,
                    "content": json.dumps(find_order(str(block.input["order_id"]))),
                }
                for block in reply.content
                if block.type == "tool_use"
            ]
            if not results:
                return text_of(reply)
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
        raise RuntimeError("the model kept asking for tools")


def text_of(reply: Message) -> str:
    return "".join(block.text for block in reply.content if block.type == "text").strip()


answer = Support().answer
