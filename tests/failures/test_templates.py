"""Error messages fall into the groups that a person would make."""

import random
import string

import pytest

from goldspan_scorers.failures.of_run import failures_of_run
from goldspan_traces import Run, ToolCall

TRACEBACK = 'Traceback (most recent call last):\n  File "{}", line {}, in run\n    go()\n{}'
OPENAI = "Error code: {} - {{'error': {{'message': '{}', 'type': 'x', 'param': None}}}}"
# Each list is one cause. A pair is a message and the call's arguments.
CAUSES = [
    ["Error: user not found", "user not found", "User not found."],
    ["Error: order not found", "Error: order not found\n Please fix your mistakes."],
    ["Error: non-pending order cannot be cancelled"],
    [("Error: non-delivered order cannot be returned", {"status": "delivered"})],
    ["Error: 1008292230 not found", "Error: #W2378156 not found", "Error: gift_card_77 not found"],
    ["Error: new item 9612497925 not found or available", "new item 12 not found or available"],
    ["Items 1, 2 and 3 are out of stock", "Items 77 are out of stock"],
    ["Refund of $1,200.50 exceeds 30% on May 3rd, 2025", "Refund of €7 exceeds 5% on 2024-01-02"],
    [("No forecast: paris", {"city": "paris"}), ("No forecast: San José", {"city": "San José"})],
    ["No account for Mia Li", "No account for Omar", "No account for o.davis@example.com"],
    ["Reservation ZFA04Y is locked", "Reservation NQNUSR is locked"],
    [
        "job 3f2b8c1e-aaaa-4bcd-9e1f-0123456789ab expired at 2025-01-02T10:00:00Z",
        "job abcdefab-1111-4bcd-9e1f-0123456789ab expired at 2025-03-04 09:10:11",
    ],
    [f"404 Client Error: Not Found for url: https://a.example/{n}?q=1" for n in ("x/1", "y")],
    ["500 Server Error: Internal Server Error for url: https://a.example/x"],
    [f"Client error '403 Forbidden' for url 'https://a.example/{n}'\nFor more" for n in "ab"],
    ["Client error '429 Too Many Requests' for url 'https://a.example/b'"],
    ["HTTP 502"],
    ["HTTP 503"],
    ["Request timed out after 30s", "Request timed out after 1500ms"],
    [f"connect ECONNREFUSED {at}" for at in ("10.0.0.1:5432", "127.0.0.1:80")],
    ["connect ECONNRESET 10.0.0.1:5432"],
    [OPENAI.format(400, f"prompt is too long: {n} tokens > 200000 maximum") for n in (7, 210000)],
    [OPENAI.format(400, "Your credit balance is too low")],
    [f"[Errno 2] No such file or directory: '{path}'" for path in ("/tmp/a b.txt", "x")],
    ["[Errno 13] Permission denied: '/etc/a'"],
    [TRACEBACK.format("a.py", 3, "KeyError: 'price'"), "Error: KeyError('sku')", "KeyError: 7"],
    [TRACEBACK.format(f, 9, "ZeroDivisionError: division by zero") for f in ("a.py", "/b/c.py")],
    [f"File does not exist: {path}" for path in ("/repo/src/a.py", "README.md", "C:\\x\\y.txt")],
    [
        f"<tool_use_error>String to replace not found in file.\nString: {code}</tool_use_error>"
        for code in ("def a():\n  pass", "import os")
    ],
    [f"Exit code 127\n/bin/bash: line 1: {name}: command not found" for name in ("rg", "pnpm")],
    [f"Exit code 1\n..F\nFAILED tests/{n}.py::test_{n} - assert 1\n1 failed" for n in "ab"],
    [
        f"Exit code 1\nLoading {n}\nModuleNotFoundError: No module named '{n}'"
        for n in ("a", "yaml")
    ],
    ["Exit code 128\nfatal: not a git repository (or any of the parent directories): .git"],
    ["can't cancel: the user's order 12 isn't open", "can't cancel: the user's order 9 isn't open"],
    ["can't cancel: the user's card 12 isn't valid"],
    ["订单 12345 不存在", "订单9不存在", "订单A77不存在"],
    ["订单9已发货"],
    [f"The balance is too low ({n})" for n in (12, 404, 450)],
    [f"{n} seats are left" for n in (7, 500)] + ["1 seat is left"],
    [f"The search returned {n} rows" for n in (503, 12000)],
    [f"request {n} not found" for n in (7, 404, 500)],
    ["Lookup failed (404)"],
    ["Lookup failed (503)"],
    [f"Try again in {wait}" for wait in ("20s", "2 minutes", "1 hour")],
    [f"The fee of {fee} is unpaid" for fee in ("12 EUR", "USD 1,000.50", "$-3", "7 €")],
    [f"No line has the number {n}" for n in ("555-010-2002", "+1 (415) 555-0199", "+4420718")],
    ["No flight from JFK to SFO", "No flight from AMS to LIS"],
    [f"No such customer: {name}" for name in ("cus_NffrFeUfNVHib", "'cus_7a'")],
    [f"Channel #{name} is archived" for name in ("general", "on-call")],
    [("Unknown ticker: MSFT", {"ticker": "msft"}), ("Unknown ticker: ko", {"ticker": "ko"})],
    ["parcel not found", ("parcel not found", {"parcel_id": "7", "kind": "parcel"})],
    ["No plan 'x'", "No plan 'gld'. Did you mean 'gold'?", "No plan 'y'. Valid plans: gold, tin"],
    [f'{{"ok": false, "code": "card_declined", "attempt": {n}}}' for n in (1, 2)],
    ['{"ok": false, "code": "card_expired"}'],
    ["[SSL: CERTIFICATE_VERIFY_FAILED] handshake failed"],
    ["[SSL: WRONG_VERSION_NUMBER] handshake failed"],
    [f"no such table: {name}" for name in ("orders", "main.line_items")],
    [f"no such column: {name}" for name in ("price", "o.total")],
    [(f"table {name} already exists", {"sql": f"CREATE TABLE {name} (a)"}) for name in "xy"],
    [(f"ambiguous column name: {n}", {"query": f"SELECT {n} FROM a, b"}) for n in ("name", "id")],
    [f"Key (city)=({city}) already exists." for city in ("Oslo", "new york")],
    [f"Exit code 1\ncat: {name}: No such file or directory" for name in ("notes", "a/b.txt")],
    [f"{at}:1\n{n}()\n^\nReferenceError: {n} is not defined" for at, n in ("af", "bg")],
    [f"Exit code 2\nmake: *** No rule to make target '{name}'.  Stop." for name in "ab"],
    ["Exit code 137", "Exit code 137\nstep one\nstep two"],
    ["Exit code 124"],
    [f"cannot reach {at}" for at in ("db.eu-west.shop.de", "cache7.shop.io:6379", "10.0.0.7")],
    [(f"can't read {n}: No such file", {"command": f"sed -n 1p {n}"}) for n in ("a", "v2.bak")],
    [f"Unknown column 'a'. In scope SELECT {n} FROM t" for n in ("a, b", "count(a)")],
    [f"\"The room '{n}' is taken\"" for n in "ab"],
    ["\"The room 'a' is closed\""],
    [f"MCP error -32602: Repository {name} was not found" for name in ("'a'", "a/b/c")],
]


def failure_of(given):
    message, arguments = (given, None) if isinstance(given, str) else given
    call = ToolCall(name="act", arguments=arguments, error=True, error_message=message)
    (failure,) = failures_of_run(Run(tool_calls=(call,)))
    return failure


@pytest.mark.parametrize("messages", CAUSES, ids=lambda messages: str(messages[0])[:30])
def test_messages_of_one_cause_have_one_fingerprint(messages):
    found = [failure_of(each) for each in messages]
    assert len({each.fingerprint for each in found}) == 1, [each.text for each in found]


def test_different_causes_have_different_fingerprints():
    seen = {}
    for messages in CAUSES:
        assert seen.setdefault(failure_of(messages[0]).fingerprint, messages) is messages


def test_labels_tell_a_tools_errors_apart_without_quoting_them():
    messages = ("No such guest: Zebulon", "Zebulon has insufficient funds", "HTTP 503", "Zebulon?")
    assert [failure_of(each).label for each in messages] == [
        "act failed: not found",
        "act failed: not enough",
        "act failed: status 503",
        "act failed",
    ]


def test_any_message_gives_a_short_template():
    chance = random.Random(1)
    pieces = [*string.punctuation, " ", "\n", "Error: ", "a", "7", "é", "\ud800", "Traceback"]
    messages = ["".join(chance.choices(pieces, k=chance.randrange(80))) for _ in range(300)]
    messages += [piece * 5000 for piece in (*pieces, "a-", "a.", "a/", "1,", "' ")]
    for message in messages:
        failure = failure_of((message, {"text": message[:5]}))
        assert len(failure.text) <= 250
        assert len(failure.fingerprint) == 12
