"""An invented shop: its orders, its help centre, and what its customers ask."""

import random
from typing import Any

HELP_CENTRE = {
    "order_status": ["Orders ship within 2 business days. Tracking updates every evening."],
    "refund": [
        "Refunds go to the original payment method within 5 business days.",
        "Items can be returned within 30 days of delivery.",
    ],
    "shipping": [
        "Standard shipping costs $4.90 and is free on orders over $50.",
        "Express shipping costs $12.00 and takes 1 business day.",
    ],
    "warranty": ["All appliances have a 2 year warranty. Keep the receipt to make a claim."],
    "account": ["To reset a password, choose Forgot password on the sign-in page."],
}

# How customers put it. The router is trained on all but the last two ways of each intent.
QUESTIONS = {
    "order_status": [
        "Where is my order {order}?",
        "Has order {order} shipped yet?",
        "Can you track order {order} for me?",
        "When will order {order} arrive?",
        "What is the status of my order {order}?",
        "My {item} has not arrived, where is order {order}?",
        "Still waiting on {order}.",
        "Any news on the {item}, number {order}?",
    ],
    "refund": [
        "I want a refund for order {order}.",
        "Can I return the {item} from order {order} for a refund?",
        "Please refund order {order}.",
        "How do I get my money back for order {order}?",
        "I would like to return order {order} and get my money back.",
        "Refund my {item}, it is order {order}.",
        "I changed my mind about {order}.",
        "The {item} in {order} is not what I expected.",
    ],
    "shipping": [
        "How much does shipping cost?",
        "Is shipping free?",
        "What does express shipping cost for a {item}?",
        "Do you offer express delivery?",
        "What are your delivery fees?",
        "What is the delivery cost for a {item}?",
        "What is the postage?",
        "Could a {item} get here by tomorrow?",
    ],
    "warranty": [
        "How long is the warranty on the {item}?",
        "My {item} is broken, is it under warranty?",
        "How do I make a warranty claim?",
        "Does the {item} have a guarantee?",
        "My {item} stopped working, does the guarantee cover it?",
        "The {item} is broken and stopped working.",
        "Smoke came out of the {item}.",
        "Who repairs a {item}?",
    ],
    "account": [
        "I forgot my password.",
        "How do I reset my password?",
        "I cannot sign in to my account.",
        "I am locked out of my account.",
        "My password does not let me sign in.",
        "Help me log in to my account.",
        "The site does not recognise me.",
        "It keeps saying wrong credentials.",
    ],
}
ITEMS = ("kettle", "toaster", "blender", "coffee grinder", "desk lamp", "rice cooker")


def _order(number: int) -> dict[str, Any]:
    chance = random.Random(number)
    return {
        "order_id": str(number),
        "item": chance.choice(ITEMS),
        "total_usd": chance.randrange(1900, 19_000, 50) / 100,
        "status": chance.choice(["shipped", "packed", "out for delivery"]),
        "carrier": chance.choice(["Northpost", "Swiftline"]),
        "arrives_in_days": chance.randint(2, 6),
    }


ORDERS = {str(number): _order(number) for number in range(10_000, 10_980)}
SLOW_ORDERS = frozenset(list(ORDERS)[7::25])  # Looking one of these up times out.
TRAINING_ROWS = sorted(
    {
        (way.format(order=10_000, item=item), intent)
        for intent, ways in QUESTIONS.items()
        for way in ways[:-2]
        for item in ITEMS[:2]
    }
)


def question(chance: random.Random) -> str:
    """A customer's question. One in fifty names an order that does not exist."""
    (intent,) = chance.choices(list(QUESTIONS), weights=[35, 25, 20, 12, 8])
    (way,) = chance.choices(QUESTIONS[intent], weights=[3] * 6 + [2] * 2)
    order = str(chance.randrange(10_000, 11_000))
    asked = way.format(order=order, item=ORDERS.get(order, {}).get("item", ITEMS[0]))
    return chance.choice(["", "", "Hi! ", "Hello. ", "Good morning. "]) + asked
