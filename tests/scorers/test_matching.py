import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_scorers import Case, Run
from goldspan_scorers.cases.matching import CaseIndex, request_of
from goldspan_scorers.offline.labelled import read_examples
from goldspan_text.clusters import cluster_texts
from goldspan_traces import InputError
from goldspan_traces.run import Message
from support import SHARED

CASES = [
    Case(id="where", input="Where is my order 7?"),
    Case(id="refund", input="I want a refund of $25.00 for order 1001"),
    Case(id="password", input="How do I reset my password?"),
]
VERBS = [
    "upgrade",
    "rename",
    "print",
    "share",
    "archive",
    "export",
    "insure",
    "split",
    "merge",
    "lock",
]
NOUNS = [
    "invoice",
    "ticket",
    "profile",
    "basket",
    "voucher",
    "report",
    "contract",
    "device",
    "seat",
    "order",
]
PLACES = [first + second for first in ("north", "south", "east") for second in NOUNS]


@pytest.fixture(scope="module", params=[3, 3003])
def index(request):
    others = itertools.product(VERBS, NOUNS, PLACES)
    more = [Case(input=f"How do I {verb} my {noun} in {place}?") for verb, noun, place in others]
    return CaseIndex([*CASES, *more][: request.param])


@pytest.mark.parametrize(
    ("text", "case"),
    [
        ("where is my order 7", "where"),
        ("Hi there! Where's my order ORD-2026-991? Thanks.", "where"),
        ("My user id is mia_li_3668. Where is my order #A77?", "where"),
        ("Can you tell me where my order 9 is?", "where"),
        ("I'd like a refund of 1,250.00 euros for order 7, please", "refund"),
        ("I need a refund for my order", "refund"),
        ("How can I reset my password", "password"),
        ("I need to reset my password", "password"),
        ("Cancel my order 7", None),
        ("I want an invoice of $25.00 for order 1001", None),
        ("How do I reset my router?", None),
        ("Where is my luggage?", None),
        ("7", None),
        ("", None),
    ],
)
def test_rewordings_match_and_shared_ids_do_not(index, text, case):
    [match] = index.nearest([text])
    assert (match and match.case.id) == case


def test_cases_that_differ_only_in_an_id_each_match_their_own_input():
    cases = [Case(input="Where is order 7?"), Case(input="Where is order 999?"), Case(input="👍")]
    matches = CaseIndex(cases).nearest([case.input.upper() for case in cases])
    assert [(match.case, match.similarity) for match in matches] == [(c, 1) for c in cases]


@pytest.mark.parametrize(
    ("case", "text"),
    [
        ("Move reservation HXDUBJ to May 20th", "Move reservation Q7ZZ1A to June 3"),
        ("Send the receipt to ann@example.com", "Send the receipt to bo.li@example.org"),
        ("¿Dónde está mi pedido 12?", "donde esta mi pedido 99"),
        ("我的订单123在哪里", "我的订单98765在哪里？"),
    ],
)
def test_another_customers_particulars_make_no_difference(case, text):
    assert CaseIndex([Case(input=case)]).nearest([text])[0].similarity > 0.95


def test_the_threshold_decides_and_no_cases_match_nothing():
    text = ["Is my order late?"]
    assert CaseIndex(CASES).nearest(text) == CaseIndex([]).nearest(text) == [None]
    assert CaseIndex(CASES, threshold=0.2).nearest(text)[0].case.id == "where"
    with pytest.raises(InputError, match="from 0 to 1"):
        CaseIndex(CASES, threshold=78)


@given(st.lists(st.text(st.characters(exclude_categories=())), max_size=4))
def test_any_input_matches_itself_and_lands_in_one_cluster(texts):
    matches = CaseIndex([Case(input=text) for text in texts]).nearest(texts)
    assert [match.similarity for match in matches] == [1] * len(texts)
    members = [member for cluster in cluster_texts(texts) for member in cluster.members]
    assert sorted(members) == list(range(len(texts)))


@pytest.mark.shared
def test_the_default_threshold_is_precise_on_real_queries():
    texts, intents = read_examples(SHARED / "data/intent/banking77.train.jsonl.gz")
    cases = [Case(input=text, category=each) for text, each in zip(texts, intents, strict=True)]
    texts, intents = read_examples(SHARED / "data/intent/banking77.dev.jsonl.gz")
    matches = zip(CaseIndex(cases).nearest(texts), intents, strict=True)
    right = [match.case.category == intent for match, intent in matches if match]
    assert len(right) > 0.15 * len(texts)
    assert sum(right) >= 0.95 * len(right)


@pytest.mark.parametrize(
    "turn",
    [
        "yes, please",
        "Yes, please go ahead with the changes. Thank you for your help!",
        "Hi there! How are you?",
        "Hello, I need some help.",
        "my user id is mia_li_3668",
        "Sure! My user ID is chen_lee_6825, and the reservation ID is YAXEDR.",
        "My name is Ann Smith and my email is ann@example.com",
        "Order number: 5521",
        "I'm sorry, I don't have my user ID with me right now.",
        "The second one",
        "A-1234",
        "No thanks, that's all",
    ],
)
def test_consent_greetings_and_particulars_are_no_request(turn):
    assert request_of(Run(input=turn)) is None


@pytest.mark.parametrize(
    "turn",
    [
        "refund",
        "Cancel order number 123",
        "My address is wrong",
        "I don't have my card",
        "My user id is u_7, and I'd like to change my flight",
        "Thanks for the reply, where is my parcel?",
        "Wo ist meine Bestellung?",
    ],
)
def test_short_or_mixed_turns_are_requests(turn):
    assert request_of(Run(input=turn)) == turn


def test_a_conversations_request_is_its_first_one_on_every_later_turn():
    history = (
        Message(role="user", text="Hi"),
        Message(role="assistant", text="What can I do for you?"),
        Message(role="user"),
        Message(role="user", text="Cancel my flight"),
    )
    for turn in ("yes, please", "Use the gift card", None):
        assert request_of(Run(input=turn, history=history)) == "Cancel my flight"
    assert request_of(Run()) is None


def test_clusters_give_shares_key_terms_and_distinct_examples():
    gifts = [f"What is the balance of gift card {number}?" for number in range(5)]
    gifts += ["Do you sell gift cards?"]
    shipping = ["Do you ship to Canada?", "Is shipping to Canada free?", "Can you ship to Peru?"]
    gift, ship, joke = cluster_texts([*shipping, "Tell me a joke", *gifts])
    assert [gift.share, ship.share, joke.share] == [0.6, 0.3, 0.1]
    assert (gift.terms[:2], gift.examples) == (("gift", "card"), (4, 9))
    assert (ship.terms[:2], sorted(ship.members)) == (("ship", "canada"), [0, 1, 2])
    assert joke.terms == ("joke",)


def test_a_flood_of_texts_is_sampled():
    texts = ["Gift card"] * 1200 + ["Shipping"] * 400
    gift, ship = cluster_texts(texts, max_texts=400)
    assert len(gift.members) + len(ship.members) == 400
    assert gift.share == pytest.approx(0.75, abs=0.05)
    assert {texts[member] for member in ship.members} == {"Shipping"}
