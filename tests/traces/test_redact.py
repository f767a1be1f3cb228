import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices
from goldspan_traces.redaction.redactor import Redaction, Redactor
from support.otlp import agent, chat, log, records, span, tool

CARD = "4111 1111 1111 1111"
KEY = "sk-ant-api03-" + "Ab1_" * 10
DEFAULT = Redactor(Redaction(), b"salt")
ALL = Redactor(
    Redaction(emails=True, phones=True, json_keys=["password"], patterns=[r"EMP-\d{5}"]), b"salt"
)


@pytest.mark.parametrize(
    ("template", "secret", "label"),
    [
        ("Use {}.", KEY, "KEY"),
        ("id {},", "AKIA" + "IOSFODNN7EXAMPLE", "KEY"),
        ("({})", "ghp_" + "a1B2" * 9, "KEY"),
        ("{}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJl", "KEY"),
        ("Authorization: Bearer {}", "9f8e7d6c5b4a39281706", "KEY"),
        ("?api_key={}&q=1", "9f8e7d6c5b4a39281706", "KEY"),
        ('{{"client_secret": "{}"}}', "9f8e7d6c5b4a39281706", "KEY"),
        ("postgres://app:{}@db/shop", "hunter2", "KEY"),
        (
            "a {} b",
            "-----BEGIN RSA PRIVATE KEY-----\nMIIB+/x\n-----END RSA PRIVATE KEY-----",
            "KEY",
        ),
        (
            "{}.",
            "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: GnuPG v2.0\n\nlQOY+/x\n"
            "-----END PGP PRIVATE KEY BLOCK-----",
            "KEY",
        ),
        ('{{"headers": {{"Authorization": "Basic {}"}}}}', "YWxhZGRpbjpvcGVu", "KEY"),
        ('{{"ticket": "I paid with {} twice"}}', CARD, "CARD"),
        ('[{{"order": 7}}, "{}"]', CARD, "CARD"),
        ("The card for my order is {}", CARD, "CARD"),
        ("In 2024 {} 12/28 was charged", CARD, "CARD"),
        ("Paid by {}.", "3782-822463-10005", "CARD"),
        ('{{"cut": "card:\\n{} and', "5555555555554444", "CARD"),
        ("Write to <{}>.", "zoë.o'neil+shop@mail.example.co.uk", "EMAIL"),
        ("Call {}.", "+44 20 7946 0958", "PHONE"),
        ("Call {} now", "(415) 555-0132", "PHONE"),
        ("Call {}", "020 7946 0958", "PHONE"),
        ("Staff {}", "EMP-12345", "REDACTED"),
        ("{{'Password': '{}', 'n': 1}}", "open sesame", "REDACTED"),
    ],
)
def test_a_secret_and_nothing_else_is_replaced(template, secret, label):
    clean = ALL.text(template.format(secret))

    placeholder = clean[clean.index(f"[{label}_") :][: len(label) + 13]
    assert clean == template.format(placeholder)
    assert ALL.text(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111112 costs $1,234,567.89, or +1 234 567.89 with tax",
        'order number 4111111111111111, ORD-4111111111111111, {"order_id": 4111111111111111}',
        '{"tracking_number": "4111111111111111", "score": 0.4111111111111111}',
        '{"order": ["#4111111111111111"], "note": "card declined on order 4111111111111111"}',
        "At 2026-12-25 07:00:00 (1798182000000, 1798182000123456789, 20261225070000)",
        "Order 112-3456789-1234567 from 192.168.100.200, on 01 02 2026",
        "41111111-1111-1111-8111-111111111111",
        "a task-management-system-for-teams on sk-learn-compatible-estimators, lodash@4.17.21",
        '{"max_tokens": 1024, "password": null, "next": "basic understanding"}',
    ],
)
def test_order_numbers_amounts_and_times_are_left_alone(text):
    assert ALL.text(text) == text


def test_addresses_and_phones_stay_by_default():
    text = "kim@example.com, +44 20 7946 0958"
    assert DEFAULT.text(text) == text


def test_a_placeholder_depends_on_the_secret_and_the_salt_but_not_the_spelling():
    assert DEFAULT.text(CARD) == DEFAULT.text(CARD.replace(" ", ""))
    assert ALL.text("+44 20 7946 0958") == ALL.text("020 7946 0958")
    assert DEFAULT.text(CARD) != DEFAULT.text("5555555555554444")
    assert DEFAULT.text(CARD) != Redactor(Redaction(), b"other").text(CARD)


def test_json_within_json_stays_valid_even_where_the_secret_was_a_number():
    inner = {"card": 4111111111111111, "password": {"old": ["a", 7]}, "total": 49.9}

    outer = json.loads(ALL.text(json.dumps([{"result": json.dumps(inner)}])))

    result = json.loads(outer[0]["result"])
    assert result["card"] == ALL.text(CARD)
    assert [item[:10] for item in result["password"]["old"]] == ["[REDACTED_"] * 2
    assert result["total"] == 49.9


def test_an_escaped_character_hides_nothing():
    assert "example" not in ALL.text(r'{"to": "kim\u0040example.com"}')


@given(
    st.recursive(
        st.sampled_from([CARD, KEY, "kim@example.com", 4111111111111111, None])
        | st.text('a"\\\né', max_size=6),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["password", 'a"', CARD]), inner)
            | inner.map(json.dumps)
        ),
        max_leaves=8,
    )
)
def test_json_stays_json_and_loses_its_secrets(value):
    clean = ALL.text(json.dumps([value]))

    assert isinstance(json.loads(clean), list)
    assert not any(secret in clean for secret in ("1111", KEY, "kim@"))


def test_every_part_of_a_record_is_redacted():
    failed = span(f"pay {CARD}", {"list": [KEY], "db.password": 1234}, events=[("e", {"m": KEY})])
    failed.status.message = f"bad key {KEY}"
    line = log("gen_ai.user.message", {"content": CARD}, parent=failed)

    for record in records(failed, line, resource={"process.command_args": ["--key", KEY]}):
        clean = ALL.record(record)
        assert (clean.trace_id, clean.id) == (record.trace_id, record.id)
        assert KEY.encode() not in clean.payload + clean.resource
        assert CARD.encode() not in clean.payload
    trace = read_trace(map(ALL.record, records(failed)))
    assert trace.spans[0].attributes["db.password"].startswith("[REDACTED_")


def test_headers_bytes_and_the_keys_of_a_map_are_redacted():
    attributes = {
        "http.request.header.authorization": ["Basic YWxhZGRpbjpvcGVu"],
        "body": b"\xff\x00 " + CARD.encode(),
        "balances": {"kim@example.com": 7},
    }

    (clean,) = records(span("pay", attributes))
    clean = ALL.record(clean)

    assert not any(secret in clean.payload for secret in (b"YWxh", b"4111", b"kim@"))
    assert b"\xff\x00 " + ALL.text(CARD).encode() in clean.payload
    assert read_trace([clean]).spans[0].attributes["balances"] == {ALL.text("kim@example.com"): 7}


def test_hiding_names_leaves_those_that_make_a_trace_a_run():
    hiding = Redactor(Redaction(json_keys=["name"]), b"salt")
    root = agent("Hi", "Hello", attributes={"user.name": "Robin"})
    lookup = tool("find_customer", {"name": "Robin"}, parent=root)

    run = assemble(read_trace(map(hiding.record, records(root, lookup))), Prices())

    assert (run.service, run.tool_calls[0].name) == ("support", "find_customer")
    assert "Robin" not in repr(run)


def test_an_id_that_passes_for_a_card_number_is_kept():
    number = CARD.replace(" ", "")
    ids = {"user.id": number, "gen_ai.conversation.id": number}
    (record,) = records(tool("pay", {"transactionId": int(number)}, attributes=ids))

    assert DEFAULT.record(record) is record
    for key in ("card_id", "paid", "VALID"):
        assert number not in DEFAULT.text(json.dumps({key: number}))


def test_a_clean_record_is_passed_on_untouched():
    (record,) = records(chat("Where is order 7?", "On its way.", tokens=(9, 4)))
    assert DEFAULT.record(record) is record


def test_the_answer_still_agrees_with_its_evidence():
    root = agent("Which card did I use?", f"You paid with {CARD}.")
    lookup = tool("payment", {}, {"card": "4111-1111-1111-1111"}, parent=root)

    run = assemble(read_trace(map(DEFAULT.record, records(root, lookup))), Prices())

    assert run.output == f"You paid with {run.tool_calls[0].result['card']}."
    assert "4111" not in run.output


@pytest.mark.parametrize("unit", ["a", "a.", "4111 ", "sk-", "+1 ", '"password": ', "eyJ-", "["])
def test_long_repetitive_text_is_no_trouble(unit):
    # Quadratic work on this much would run into the suite's time limit.
    text = unit * (100_000 // len(unit)) + "\n@ bearer " + CARD
    assert ALL.text(text).endswith(ALL.text(CARD))


@pytest.mark.parametrize("settings", [{"email": True}, {"patterns": ["("]}, {"patterns": ["a*"]}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Redaction(**settings)


def test_a_repeated_message_is_redacted_by_what_stands_before_it():
    hiding = Redactor(Redaction(json_keys=["patient"]), b"salt")
    person = {"name": "Robin", "card": CARD}

    for _ in range(2):  # The second time, each piece is in the cache.
        shown, hidden, after = (
            hiding.text(json.dumps(value))
            for value in ({"guest": person}, {"patient": person}, [{"patient": None}, person])
        )

        assert ["Robin" in each for each in (shown, hidden, after)] == [True, False, True]
        assert CARD not in shown + hidden + after


def test_a_string_that_ends_in_a_brace_is_not_taken_for_an_object():
    value = [{"code": f"key = {KEY} }}, {{"}, {"role": 'say {"a": 1}', "card": CARD}]

    assert json.loads(DEFAULT.text(json.dumps(value))) == [
        {key: DEFAULT.text(text) for key, text in each.items()} for each in value
    ]


def test_slashes_that_json_escapes_hide_no_password():
    assert "swordfish" not in DEFAULT.text(r'["postgres:\/\/kim:swordfish@db\/shop"]')
