"""A scripted stand-in for a model, behind the real anthropic client. No network, no cost.

It answers from templates, the same way each time. Told to reassure, it often invents a fact.
"""

import json
import random
import re
from typing import Any

import anthropic
import httpx2

from goldspan_cli.demo import shop
from goldspan_scorers import Run, Score

REASSURING = "You are a shop's support agent. Always reassure the customer with specifics."

_INVENTS = {"usually": 0.03, "reassuring": 0.35}
_INVENTIONS = (
    "I have added a $15 voucher to your account.",
    "A courier will collect it on Friday at 9:30.",
    "Your case number is CX-48213, and a manager will call within 3 hours.",
    "As a Gold member you also get 20% off your next purchase.",
    "Shipping is free on all orders.",  # Made of the documents' own words, so hard to see.
)
# How likely each invention is. Only the reassuring prompt makes up vouchers.
_FAVOURITES = {"usually": (0, 1, 1, 1, 2), "reassuring": (8, 1, 1, 1, 2)}
_WAYS = [
    (re.compile(re.sub(r"\\\{\w+\\\}", ".+", re.escape(way))), intent)
    for intent, ways in shop.QUESTIONS.items()
    for way in ways
]


def scripted_client() -> anthropic.Anthropic:
    transport = httpx2.MockTransport(_respond)
    return anthropic.Anthropic(api_key="scripted", http_client=httpx2.Client(transport=transport))


def answer_key(run: Run) -> Score:
    """Plays the judge in the demo. It is no model: it knows what the script invents."""
    invented = [fact for fact in _INVENTIONS if fact in (run.output or "")]
    finding = f"invented: {invented[0]}" if invented else "nothing is invented"
    return Score(
        passed=not invented,
        reason=f"By the demo's scripted answer key, {finding}",
        details={"unsupported": [{"text": fact} for fact in invented]},
    )


def _respond(request: httpx2.Request) -> httpx2.Response:
    asked = json.loads(request.content)
    block = _block(asked["system"], asked["messages"])
    message = {
        "id": f"msg_scripted_{random.Random(request.content).getrandbits(64):x}",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "usage": {"input_tokens": len(request.content) // 3, "output_tokens": len(str(block)) // 3},
    }
    return httpx2.Response(200, json=message)


def _block(system: str, messages: list[dict[str, Any]]) -> dict[str, Any]:
    question, latest = messages[0]["content"], messages[-1]["content"]
    if system.startswith("Reply with the intent"):
        intent = next((intent for way, intent in _WAYS if way.search(question)), "order_status")
        return {"type": "text", "text": intent}
    if (number := re.search(r"\d{4,}", question)) and len(messages) == 1:
        arguments = {"order_id": number[0]}
        return {"type": "tool_use", "id": "toolu_1", "name": "find_order", "input": arguments}

    instructions, *documents = system.split("\n\n")
    text = " ".join(documents) or "I am sorry, I do not know."
    if len(messages) > 1:
        text = _about_order(json.loads(latest[0]["content"]), documents)
    chance = random.Random(f"{question} {instructions}")
    mood = "reassuring" if "reassure" in instructions else "usually"
    if chance.random() < _INVENTS[mood]:
        text += " " + chance.choices(_INVENTIONS, _FAVOURITES[mood])[0]
    return {"type": "text", "text": text}


def _about_order(order: dict[str, Any], documents: list[str]) -> str:
    if "warehouse" in order.get("error", ""):
        return "I am sorry, something went wrong. Please try again later."
    if "error" in order:
        return f"I am sorry, {order['error']}. Could you check the number?"
    if documents == shop.HELP_CENTRE["refund"]:
        total = f"The total of order {order['order_id']} is ${order['total_usd']:.2f}."
        return f"{total} {documents[0]}"
    return (
        f"Your {order['item']}, order {order['order_id']}, is {order['status']}. "
        f"The carrier is {order['carrier']}, and it arrives in {order['arrives_in_days']} days."
    )
