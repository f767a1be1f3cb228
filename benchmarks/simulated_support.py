"""Simulated support answers, made from templates, to train the grounding classifier on.

The public sets have no short reply to a customer that rests on a tool result. Trained on them
alone, a model takes every friendly paraphrase for an invention. Planted errors stand in «».
"""

import json
import random
import re
from datetime import date, timedelta

from grounding_data import Example

from goldspan_traces.run import Document, Run, ToolCall

NAMES = ["Northwind", "Acme", "Bluebird", "Orion", "Vega", "Helios", "Maple", "Kestrel", "Lumen"]
PLACES = ["Lisbon", "Denver", "Osaka", "Leeds", "Nairobi", "Austin", "Bergen", "Turin", "Perth"]

# The record's keys for a code, name, place, amount, day and count; its prose form; true sentences.
DOMAINS = [
    (
        "shipment courier destination cost expected_date weight_kg",
        "Shipment {code} to {place} with {name}. Due {day}. Postage {amount}. Weight {count} kg.",
        """Shipment {code} is heading to {place} with {name}.|{name} should drop it off on {day}.
        |Your package is travelling with {name} and ought to turn up by {day}.|Postage was {amount}.
        |You spent {amount} to have it posted.|It weighs {count} kg.|The courier is {name}.
        |Our records show that {code} reaches {place} on {day}.|It's en route to {place}.""",
    ),
    (
        "invoice vendor branch amount_due due_date term_months",
        "Invoice {code} from {name} ({place}) is for {amount}, due {day}. Term: {count} months.",
        """Invoice {code} comes to {amount}.|You have until {day} to settle the bill of {amount}.
        |The outstanding amount is {amount}, and the deadline is {day}.|It was raised by {name}.
        |Your contract with {name} lasts {count} months.|{name} billed you {amount}.
        |I pulled up invoice {code}, and it needs paying by {day}.|The {place} office sent it.""",
    ),
    (
        "ticket assignee site quote visit hours",
        "Ticket {code} is assigned to {name} in {place}. Visit on {day}, {count} hours, {amount}.",
        """Your ticket {code} is with {name}.|Someone from {name} will come round on {day}.
        |The job should take {count} hours.|We quoted {amount} for the work.|It's set for {day}.
        |I've located your case, {code}, at our {place} site.|The visit is planned for {day}.""",
    ),
    (
        "member plan region fee renewal seats",
        "The {name} plan costs {amount} for {count} seats in {place}. {code} renews on {day}.",
        """You're subscribed to the {name} plan.|Your membership renews on {day} at {amount}.
        |We'll bill you {amount} on {day}.|That gives your team {count} seats.
        |Member {code} is registered in {place}.|The {name} plan is priced at {amount}.
        |Your subscription stays active until {day}, when it rolls over.""",
    ),
    (
        "sku brand warehouse price restock stock",
        "{name} model {code} sells for {amount}. {count} in stock in {place}. Restock on {day}.",
        """We have {count} of those in our {place} warehouse.|It sells for {amount} at the moment.
        |You can buy the {name} {code} for {amount}.|More are coming in on {day}.
        |That product is made by {name}.|We hold {count} units, at {amount} apiece.""",
    ),
    (
        "transfer payee bank_city sum date days",
        "Transfer {code} of {amount} to {name} in {place} was made on {day}. Takes {count} days.",
        """You sent {amount} to {name} on {day}.|The funds should land within {count} days.
        |Your transaction reference is {code}.|The money went to {name} in {place}.
        |Please allow {count} days for it to clear.|I can see a payment of {amount} dated {day}.""",
    ),
]
OPENINGS = """Hi there!|Thanks for your patience.|Good news!|Sure thing.|I've looked into this.
    |I found it.|Sorry for the trouble.|Here's what I found:|No need to worry.|All sorted!
    |I had a look in our database.|I have it on my screen.|That was easy to locate.
    |I've opened your file, and everything is in there.|It is all in our paperwork."""
CLOSINGS = """Anything else?|Let me know if you need more help.|Have a great day!|Hope that helps.
    |Just shout if something looks wrong.|We value your business.|There's nothing more to do.
    |Those are the essentials.|That is the latest from our side.|I hope this clears it up."""
INVENTIONS = """You also qualify for «a loyalty voucher and priority boarding».
    |«A manager has personally waived the handling surcharge».
    |It «comes with accidental damage cover».
    |«Storms closed the motorway, so drivers are running behind».
    |«Installation and training are bundled».
    |We «added a gift hamper and upgraded you to Platinum».
    |«A signature and photo identification are required».
    |«The manufacturer recalled this batch over faulty batteries».
    |Your «password was reset and your phone verified».
    |«Students and veterans are exempt from the deposit».
    |«Our Chicago showroom opens late on holidays».
    |You «earn double reward points on groceries and fuel».
    |«It is waterproof and made of recycled steel»."""

# A key that is true or false, and how to say that it is the one and the other.
FLAGS = [
    ("insured", "It is «insured».", "It is not «insured»."),
    ("is_transferable", "Yours is «transferable».", "I'm afraid that it isn't «transferable»."),
    ("smsAlerts", "You have «SMS alerts» switched on.", "You get no «SMS alerts»."),
    ("verified", "Your details are «verified».", "Your details have not been «verified»."),
    ("paperless", "You are on «paperless» billing.", "You are not on «paperless» billing."),
    ("has_discount", "A «discount» applies.", "There is no «discount» on it."),
]


def simulated_examples(count: int, seed: int = 0) -> list[Example]:
    rng = random.Random(seed)
    return [_example(rng) for _ in range(count)]


def _example(rng: random.Random) -> Example:
    keys, prose, sentences = DOMAINS[rng.randrange(len(DOMAINS))]
    facts = _facts(rng)
    chosen = rng.sample(_options(sentences), rng.choice([1, 1, 2, 2, 3]))
    said = _spoken(facts, rng)
    error = rng.choice(["", "", "", "", "changed", "changed", "invented"])
    if error == "changed":
        slots = re.findall(r"{(\w+)}", " ".join(chosen))
        slot = rng.choice(slots + [each for each in slots if each in ("name", "place")] * 2)
        while (other := _facts(rng))[slot] == facts[slot]:
            pass
        said[slot] = f"«{_spoken(other, rng)[slot]}»"
    elif error == "invented":
        chosen.insert(rng.randrange(len(chosen) + 1), rng.choice(_options(INVENTIONS)))
        chosen = [each for each in chosen if "«" in each or rng.random() < 0.8]
    is_record, flags = rng.random() < 0.65, {}
    if is_record and rng.random() < 0.25:
        key, *wordings = rng.choice(FLAGS)
        flags[key] = rng.choice([True, False])
        is_flipped = not error and rng.random() < 0.4
        sentence = wordings[flags[key] == is_flipped]
        chosen.append(sentence if is_flipped else re.sub("[«»]", "", sentence))
        error = "flipped" if is_flipped else error
    opening, closing = (rng.choice([*_options(each), *[""] * 11]) for each in (OPENINGS, CLOSINGS))
    marked = " ".join([opening, *chosen, closing]).strip().format(**said)
    spans = [
        (found.start() - 2 * n, found.end() - 2 * n - 2)
        for n, found in enumerate(re.finditer("«[^»]*»", marked))
    ]
    output = re.sub("[«»]", "", marked)
    if is_record:
        fields = dict(zip(keys.split(), facts.values(), strict=True))
        record = json.dumps(fields | flags, default=str)
        run = Run(output=output, tool_calls=(ToolCall(name="look_up", result=record),))
    else:
        run = Run(output=output, documents=(Document(text=prose.format(**_spoken(facts, rng))),))
    return Example(run=run, grounded=not error, spans=spans)


def _facts(rng: random.Random) -> dict[str, object]:
    return {
        "code": f"{rng.choice(['TX', 'INV-', 'C'])}{rng.randrange(1000, 99999)}",
        "name": rng.choice(NAMES),
        "place": rng.choice(PLACES),
        "amount": rng.randrange(500, 300_000) / 100,
        "day": date(2026, 1, 1) + timedelta(rng.randrange(365)),
        "count": rng.randrange(2, 40),
    }


def _spoken(facts: dict[str, object], rng: random.Random) -> dict[str, str]:
    day = format(facts["day"], rng.choice(["%d %B", "%B %d, %Y", "%Y-%m-%d", "%b %d"]))
    return {
        **{k: str(v) for k, v in facts.items()},
        "amount": f"${facts['amount']:,.2f}",
        "day": day,
    }


def _options(text: str) -> list[str]:
    return [option.strip() for option in text.split("|")]
