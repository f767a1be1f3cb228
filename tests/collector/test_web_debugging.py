"""Debugging a run, and the pages around that, with one collector and one browser."""

import json
import re
from html import unescape

import pytest
from playwright.sync_api import expect

from goldspan_cli.commands.promote import promote
from goldspan_collector.config import Config
from goldspan_collector.queries import rescoring
from goldspan_collector.store import alerts, records
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period
from goldspan_scorers.registry import build_scorers
from goldspan_stats.drift.incidents import Alert, Finding, Incidents
from goldspan_text.clusters import cluster_texts
from support.collector import eventually, running
from support.otlp import EPOCH_NS, agent, chat, log, tool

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
def cases(tmp_path_factory):
    path = tmp_path_factory.mktemp("cases") / "cases.jsonl"
    path.write_text('{"id": "hours", "input": "When do you open?"}\n')
    return path


@pytest.fixture(scope="module")
def collector(cases):
    with running(cases={"path": cases}) as collector:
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
@pytest.mark.slow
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


def send_runs(collector, service, first, *exchanges, **options):
    """Sends a run for each question and answer, and returns their ids."""
    ids = [f"{first + n:08x}{0:024x}" for n in range(len(exchanges))]
    spans = [
        agent(*each, trace_id=key, **options) for key, each in zip(ids, exchanges, strict=True)
    ]
    collector.send(*spans, resource={"service.name": service})
    collector.drain()
    return ids


@pytest.mark.browser
def test_a_label_goes_to_the_failed_scorer_and_keeps_its_comment(collector, page):
    def label():
        (found,) = collector.get(f"/api/runs/{FAILED}/labels")
        return found["scorer"], found["passed"], found["comment"]

    def press(button):
        with page.expect_response("**/runs/*"):
            page.get_by_role("button", name=button).click()
        expect(page.get_by_role("status")).to_contain_text(button.lower())

    assert collector.score("grounding", FAILED)["status"] == "skipped"
    page.goto(f"{collector.url}/runs/{FAILED}")
    scorer = page.get_by_label("Scorer").input_value()
    assert collector.score(scorer, FAILED)["passed"] is False
    page.get_by_label("Comment").fill("The bank was down.")
    press("Fails")
    press("Passes")
    assert label() == (scorer, True, "The bank was down.")
    collector.http.post(f"/api/runs/{FAILED}/labels", json={"scorer": scorer, "passed": False})
    assert label() == (scorer, False, "The bank was down.")

    page.get_by_label("Scorer").select_option("loops")
    expect(page.get_by_label("Comment")).to_have_value("")
    page.get_by_label("Scorer").select_option(scorer)
    expect(page.get_by_label("Comment")).to_have_value("The bank was down.")
    page.get_by_label("Comment").fill("")
    press("Passes")
    assert label() == (scorer, True, None)


@pytest.mark.browser
def test_agreement_shows_from_the_first_labels_and_labelled_runs_are_listed(collector, page):
    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)

    send_runs(collector, "labelled", 100, *[("Is it there?", "It is.")] * 4)
    page.goto(f"{collector.url}/labels?scorer=loops&service=labelled")
    expect(page.locator("main")).to_contain_text("No judge has given a verdict")
    press("d")
    page.get_by_label("Comment").fill("Looks circular.")
    page.keyboard.press("Escape")
    for key in "ybny":
        press(key)
    expect(page.locator("#waiting")).to_have_text("2")
    expect(page.locator("#agreement .stat").first).to_have_text("50.0%")

    page.get_by_role("link", name="Labelled runs").click()
    expect(page.locator("#total")).to_have_text("2 labels")
    page.get_by_role("link", name="Only disagreements").click()
    expect(page.locator("#total")).to_have_text("1 label")
    expect(page.locator(".exchange")).to_have_text("Is it there?Looks circular.")
    (listed,) = collector.get("/api/labels/runs", service="labelled", disagreeing=True)["labels"]
    assert (listed["passed"], listed["scorer_passed"], listed["drawn"]) == (False, True, True)


def test_without_a_judge_a_draw_says_why_it_finds_nothing(collector):
    reply = collector.http.post("/api/labels/queue")
    assert reply.status_code == 400
    for text in (reply.text, text_of(collector.http.get("/labels?scorer=hallucination"))):
        assert re.search("has given no verdict.*--judge.*verdicts to label: .*loops", text)


@pytest.mark.parametrize(
    ("word", "invoices", "others"),
    [
        (
            "发票",
            "我的发票在哪里？ 怎么开发票？ 请给我开一张发票 发票抬头写错了怎么修改 "
            "我需要电子发票 如何下载上个月的发票",
            "",
        ),
        (
            "发票",
            "可以重新发一下发票吗 发票金额不对 公司报销需要增值税发票 什么时候能收到发票？ "
            "帮我补开发票 订单1042的发票丢了",
            "我忘记密码了 怎么重置密码？ 请问明天天气怎么样",
        ),
        (
            "請求",
            "請求書はどこにありますか 請求書を再発行してください 先月の請求書が届きません",
            "パスワードを忘れました",
        ),
    ],
    ids=["alone", "among others", "Japanese"],
)
def test_questions_without_spaces_make_one_topic(word, invoices, others):
    largest, *rest = cluster_texts(f"{invoices} {others}".split())
    assert sorted(largest.members) == list(range(len(invoices.split())))
    assert word in largest.terms
    assert len(rest) == len({"密码" in text or text for text in others.split()})


@pytest.mark.browser
def test_a_promoted_question_is_covered_at_once_and_chinese_ones_are_one_topic(
    collector, cases, page
):
    asked = ("How do I export my invoices?", "Under Billing.")
    others = [(text, "好的") for text in ("我的发票在哪里？", "怎么开发票？", "我需要电子发票")]
    first, *_ = send_runs(collector, "covered", 200, asked, asked, *others)
    page.goto(f"{collector.url}/coverage?service=covered")
    expect(page.locator(".topic")).to_contain_text(["发票", asked[0]])
    promote([first[:8]], cases=cases, collector=collector.url)
    eventually(lambda: len(collector.collector.golden.cases) == 2)

    page.reload()
    expect(page.locator(".topic b")).to_have_text(["60.0%"])
    found = collector.get("/api/coverage", service="covered")
    assert (found["runs"], found["uncovered"]) == (5, 3)
    assert (found["cases"][0]["runs"], found["cases"][0]["earlier_runs"]) == (2, 2)


@pytest.mark.browser
@pytest.mark.slow
def test_release_labels_are_kept_apart_and_a_single_run_invents_no_axis(collector, page):
    for version in range(5):
        top = agent("Hi", "Hello", trace_id=f"{300 + version:032x}", start=9000 + 20 * version)
        collector.send(
            top, resource={"service.name": "released", "service.version": f"2.{version}"}
        )
    collector.drain()
    since = EPOCH_NS // 10**9 + 8400
    page.goto(f"{collector.url}/?service=released&since={since}&until={since + 3600}")
    labels = page.locator("#volume-by-version .annotation-text")
    expect(labels).to_have_text(["released 2.1 +3"], timeout=60_000)

    page.goto(f"{page.url}&version=2.4")
    expect(page.locator("#volume .stat")).to_have_text("1")
    expect(page.locator(".chart:not(:has(.xtick))")).to_have_count(0, timeout=60_000)
    for chart in page.locator("[data-chart]").all():
        lines = json.loads(chart.get_attribute("data-chart"))["lines"]
        ticks = chart.locator(".ytick").all_text_contents()
        assert lines
        assert len(ticks) == 1 or any(any(line["y"]) for line in lines)
    assert not any(
        "." in tick for tick in page.locator("#volume-by-version .ytick").all_text_contents()
    )


@pytest.mark.browser
def test_counts_and_dollars_are_written_as_people_write_them(collector, page):
    send_runs(collector, "lonely", 400, ("Hi", "Hello"), attributes={"user.id": "ann"})
    finding = Finding(monitor="cost", unit="usd", baseline=0.012, current=4.1, start_ns=EPOCH_NS)
    alert = Alert(id="a1", service="lonely", environment="", findings=(finding,), opened_ns=1)
    alerts.save(collector.store, Incidents("lonely", ""), Incidents("lonely", "", (alert,)))
    page.goto(f"{collector.url}/alerts/a1")
    expect(page.locator("#culprits")).to_contain_text("has had 1 run from 1 user since")
    expect(page.locator("#what .stat")).to_have_text("$0.012 → $4.10")
    assert collector.get("/api/panels/firing", service="lonely")[0]["change"] == "$0.012 → $4.10"


PADDING = "and so on " * 500
SEARCHED = [
    *("Ich wohne in der Hauptstraße", "I can’t log in", "Η οδός μου", "İstanbul ışık"),
    *("Un cafe\u0301 noir", f"{PADDING}needle", "About order 10427", "Account 1042."),
]


@pytest.fixture(scope="module")
def searched(collector):
    exchanges = [(text, "Noted.") for text in SEARCHED] + [("Why?", f"{PADDING} Übermorgen")]
    return send_runs(collector, "searched", 0xE0, *exchanges)


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        *[("HAUPTSTRASSE", 0), ("hauptstraße", 0), ("can't", 1), ("CAN’T log", 1)],
        *[("ΟΔΟΣ", 2), ("ΟΔΌΣ", 2), ("istanbul IŞIK", 3), ("café", 4), ("CAFE", 4)],
        *[("Needle", 5), ("1042", 7), ("10427", 6), ("übermorgen why", 8), ("000000E3", 3)],
    ],
)
def test_search_finds_a_word_however_it_is_typed_and_a_short_id(collector, searched, typed, number):
    found = collector.get("/api/runs", service="searched", text=typed)["runs"]
    assert [run["id"] for run in found] == [searched[number]]


@pytest.mark.browser
def test_the_list_finds_words_and_ids_and_a_users_column_filters_exactly(collector, searched, page):
    def search(text):
        page.keyboard.press("/")
        page.get_by_label("Text").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        return page.locator(".exchange a").all_inner_texts()

    send_runs(collector, "searched", 0xF0, ("Mine", "Yes."), attributes={"user.id": "1042"})
    page.goto(f"{collector.url}/runs?service=searched")
    assert search("HAUPTSTRASSE") == [SEARCHED[0]]
    assert search(searched[1][:8]) == [SEARCHED[1]]
    assert sorted(search("1042")) == ["Account 1042.", "Mine"]
    page.locator("[data-title=User]").get_by_role("link", name="1042").click()
    expect(page.locator(".exchange a")).to_have_text(["Mine"])


@pytest.fixture(scope="module")
def rescored(collector):
    own = {"goldspan.intent": "refund", "plan": "pro"}
    send_runs(collector, "rescored", 500, *[("Refund it.", "Done.")] * 3, attributes=own)


@pytest.mark.usefixtures("rescored")
@pytest.mark.parametrize(
    "limit", [{"service": ["rescored"]}, {"intent": ["refund"]}, {"attributes": {"plan": "pro"}}]
)
def test_a_rescore_is_estimated_for_the_runs_that_the_scorer_allows(collector, limit):
    config = Config.model_validate({"scorers": {"new": {"use": "loops", **limit}}})
    (scorer,) = [each for each in build_scorers(config, config.scorers) if each.name == "new"]
    chosen = Selection(period=Period(), lacking=(scorer.name, scorer.version))
    found = rescoring.estimate(collector.collector, scorer, chosen)
    assert (found.runs, found.judged) == (3, 3)


@pytest.mark.slow
def test_a_short_id_opens_its_run_unless_several_start_so(collector):
    assert collector.run("AAAAAAAA")["id"] == FAILED
    for path in (
        *("/runs/aaaaaaaa", "/dashboards/tools?trace=aaaaaaaa"),
        *("/api/export?trace_id=aaaaaaaa", "/api/results?run_id=aaaaaaaa"),
    ):
        assert "refund" in collector.http.get(path).raise_for_status().text.lower()
    collector.send(*(agent("Hi", trace_id=f"{'e' * 31}{n}") for n in (1, 2)))
    collector.drain()
    assert "Several ids start with" in collector.http.get("/runs/eeeeeeee").text
