"""Debugging a run, and the pages around that, with one collector and one browser."""

import re
from html import unescape

import pytest
from playwright.sync_api import expect

from goldspan_collector.store import records
from support.collector import running
from support.otlp import agent, chat, log, tool

FAILED, LONG, SHORT, TOTALLED = (f"{digit * 8}{0:024x}" for digit in "abcd")
POLICY = "Never refund twice."
LOOKUP = {"type": "tool_call", "id": "c1", "name": "lookup", "arguments": {"order": 7}}
EXCEPTION = {
    "exception.type": "TimeoutError",
    "exception.message": "The <b>bank</b> did not answer.",
    "exception.stacktrace": 'File "bank.py", line 12',
}


def said(role, part):
    return {
        "role": role,
        "parts": [{"type": "text", "content": part} if isinstance(part, str) else part],
    }


def span_id(number):
    return (10**9 + number).to_bytes(8)


def text_of(reply):
    return " ".join(unescape(re.sub("<[^>]*>", " ", reply.raise_for_status().text)).split())


def failed_run():
    raised = {"error": True, "events": [("exception", EXCEPTION)]}
    top = agent("Refund order 7.", trace_id=FAILED, end=5, **raised)
    first = [said("system", POLICY), said("user", "Hi"), said("assistant", "Hello")]
    first.append(said("user", "Refund order 7."))
    result = said("tool", {"type": "tool_call_response", "id": "c1", "response": "Paid by card."})
    usage = {
        "gen_ai.usage.cache_read.input_tokens": 800,
        "gen_ai.usage.reasoning.output_tokens": 30,
        "my.own": "kept as it came",
    }
    second = [*first, said("assistant", LOOKUP), result]
    place = [{"parent": top, "start": n, "span_id": span_id(n)} for n in range(4)]
    return [
        top,
        chat(first, [said("assistant", LOOKUP)], tokens=(900, 20), **place[0]),
        tool("lookup", {"order": 7}, "Paid by card.", **place[1]),
        chat(second, "I will refund it.", tokens=(1000, 50), attributes=usage, **place[2]),
        tool("refund", {"order": 7}, **place[3], **raised),
    ]


def looping_run(trace_id, steps):
    """Model calls and tools by turns. The tool at nine tenths of the run returns an error."""
    top = agent("Count.", "Counted.", trace_id=trace_id, end=steps)
    spans = [top]
    for n in range(1, steps):
        place = {"parent": top, "start": n, "span_id": span_id(n)}
        if n % 2:
            result = "Error: the disk is full" if n == steps * 9 // 10 + 1 else f"result {n}"
            spans.append(tool("count", {"n": n}, result, **place))
        else:
            asked = [said("user", f"note {each}") for each in (n - 2, n)]
            spans.append(chat(asked, f"reply {n}", tokens=(n, 1), **place))
    return spans


@pytest.fixture(scope="module")
def collector():
    with running() as collector:
        collector.send(*failed_run(), *looping_run(SHORT, 20), *(long := looping_run(LONG, 1000)))
        collector.send(*(log("note", f"logged by {n}", parent=long[n]) for n in (301, 701)))
        usage = {"gen_ai.usage.input_tokens": 5000, "gen_ai.usage.output_tokens": 150}
        top = agent("Go.", "Gone.", trace_id=TOTALLED, end=200, attributes=usage)
        calls = [
            chat(
                "Go.",
                "Gone.",
                parent=top,
                start=n,
                span_id=span_id(n),
                tokens=None if n == 50 else (10, 1),
            )
            for n in range(120)
        ]
        collector.send(top, *calls)
        collector.drain()
        yield collector


def step_of(page, number):
    return page.locator(f"#step-{span_id(number).hex()}")


@pytest.mark.browser
def test_the_failing_step_is_open_and_others_open_by_keyboard_mouse_and_link(collector, page):
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(f"{collector.url}/runs/{FAILED}")
    error = step_of(page, 3).locator(".error")
    expect(error).to_have_text("TimeoutError The <b>bank</b> did not answer.")
    expect(error).to_be_in_viewport(ratio=1)
    expect(step_of(page, 3)).to_contain_text('File "bank.py", line 12')
    assert "Not recorded" not in page.content()

    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    call = step_of(page, 2)
    expect(call.locator(".new .said")).to_have_text(["Paid by card."])
    expect(call.locator(".reply .said")).to_have_text("I will refund it.")
    figures = "Input tokens 1,000 Cached 800 Output tokens 50 Thinking 30 Cost $0.00053"
    expect(call.locator(".usage")).to_have_text(figures)
    for folded, text in (("All messages (6)", POLICY), ("Raw attributes", "kept as it came")):
        expect(call.get_by_text(text, exact=True)).to_be_hidden()
        call.get_by_text(folded).click()
        expect(call.get_by_text(text, exact=True)).to_be_visible()

    step_of(page, 0).locator(".row").click()
    expect(step_of(page, 0).locator(".new .said")).to_have_text(["Refund order 7."])
    link = step_of(page, 0).get_by_role("link", name="Link to this step").get_attribute("href")
    assert page.url == collector.url + link
    page.reload()
    expect(step_of(page, 0).locator(".reply")).to_contain_text('lookup({"order": 7})')
    expect(page.locator("#steps .waterfall > [open]")).to_have_count(1)


@pytest.mark.browser
def test_a_long_run_opens_at_its_failure_and_every_step_can_be_reached(collector, page):
    page.goto(f"{collector.url}/runs/{LONG}")
    expect(step_of(page, 901).locator(".error")).to_be_in_viewport(ratio=1)
    expect(page.locator("#errors")).to_contain_text("the disk is full")
    expect(page.locator("#exchange .said")).to_have_text(["Count.", "Counted."])
    step_of(page, 950).locator(".row").click()
    expect(step_of(page, 950).locator(".new .said")).to_have_text(["note 950"])

    for link, direction in (("prev", -1), ("next", 1)):
        seen, path = set(), f"/runs/{LONG}?step={span_id(999 if direction < 0 else 1).hex()}"
        while path:
            html = collector.http.get(path).text
            seen |= set(re.findall('id="step-(.*?)"', html))
            path = next(iter(re.findall(f'rel="{link}" href="(.*?)"', html)), None)
        assert len(seen) == 1000


def test_a_long_run_is_shown_from_no_more_records_than_a_short_one(collector, monkeypatch):
    def counting(copies, real=records.fullest):
        read.extend(copies := list(copies))
        return real(copies)

    monkeypatch.setattr(records, "fullest", counting)
    for path in ("", f"/steps/{span_id(301).hex()}"):
        read = []
        page = text_of(collector.http.get(f"/runs/{LONG}{path}"))
        assert 0 < len(read) <= 20
    assert re.findall(r"logged by \d+", page) == ["logged by 301"]


@pytest.mark.parametrize(
    ("run_id", "number"), [(LONG, 2), (LONG, 500), (LONG, 901), (TOTALLED, 50)]
)
def test_a_step_reads_the_same_alone_as_in_the_whole_run(collector, run_id, number):
    step = span_id(number).hex()
    alone = text_of(collector.http.get(f"/runs/{run_id}/steps/{step}"))
    assert alone in text_of(collector.http.get(f"/runs/{run_id}?step={step}&whole=true"))
    assert ("Input tokens 3,810" in alone) == (run_id == TOTALLED)


def test_a_link_to_a_step_that_the_run_lacks_says_so(collector):
    reply = collector.http.get(f"/runs/{SHORT}?step=nothing")
    assert reply.status_code == 404
    assert "has no step" in reply.text


def send_conversation(collector, session, turns):
    for number in range(turns):
        own = {"gen_ai.conversation.id": session, "user.id": "ben" if number == 60 else "ann"}
        top = agent(
            f"Turn {number}", "Yes.", trace_id=f"{7000 + number:032x}", start=number, attributes=own
        )
        yield top


@pytest.mark.browser
def test_a_conversation_has_every_service_and_user_and_pages_both_ways(collector, page):
    turns = list(send_conversation(collector, "handed-over", 103))
    collector.send(*turns[:100])
    collector.send(*turns[100:], resource={"service.name": "billing"})
    collector.drain()

    def asked():
        return [int(text[5:]) for text in page.locator(".user .said").all_inner_texts()]

    page.goto(f"{collector.url}/runs/{7010:032x}")
    page.get_by_role("link", name="Whole conversation").click()
    expect(page.locator(".turn:target")).to_contain_text("Turn 10")
    heading = "103 turns with 2 users: ann, ben, answered by support, billing."
    expect(page.locator("#participants")).to_contain_text(heading)
    for link, numbers in (
        ("Earlier", range(3)),
        ("Later", range(3, 53)),
        ("Later", range(53, 103)),
    ):
        with page.expect_navigation():
            page.get_by_role("link", name=f"{link} turns").click()
        assert asked() == list(numbers)
    expect(page.get_by_role("link", name="Later turns")).to_have_count(0)
    expect(page.locator(".turn", has_text="Turn 60")).to_contain_text("User ben")
