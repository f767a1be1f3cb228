import io
import json
from collections import Counter
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import goldspan
from goldspan_replay import Result, compare, evaluate, to_html, to_junit, to_markdown
from goldspan_replay.reports.drawing import draw_workflow
from goldspan_replay.reports.text import print_report
from goldspan_replay.results.workflow import count_loops, edges_of, to_mermaid
from goldspan_scorers import Case
from goldspan_traces import Run, Step
from support.golden import cases, scripted_model
from support.servers.anthropic_server import AnthropicServer, reject

MARKUP = "<img src=x onerror=alert(1)></pre>[/bold] | @team \x1b[2J\ud83d"


@goldspan.tool(name="<b>search</b>")
def search(query):
    return float("nan")


def agent(question):
    goldspan.record(intent="other")
    search(float("inf"))
    if question == "crash":
        raise ValueError(MARKUP)
    return scripted_model(question) if question == "good" else MARKUP


@pytest.fixture(scope="module")
def evaluation():
    suite = [
        Case(id="good", input="good", expected_keywords=("yes",), category=MARKUP),
        Case(id="words", input="a", expected_keywords=("yes",), difficulty="hard"),
        Case(id="both", input="b", expected_keywords=("yes",), expected_intent="track"),
        Case(id="judged", input=MARKUP, golden_output="Says hello"),
        Case(id="crash", input="crash", expected_keywords=("yes",)),
    ]
    with AnthropicServer(otherwise=reject) as judge, pytest.MonkeyPatch.context() as patch:
        judge.install(patch)
        return evaluate(suite, agent, baseline=evaluate(suite, lambda text: "yes, before"))


def test_the_document_is_strict_json_and_reads_back(evaluation):
    document = json.loads(
        json.dumps(evaluation.to_json(), allow_nan=False, ensure_ascii=False).encode()
    )
    assert (document["cases"], document["passed"]) == (5, 1)
    assert document["causes"][0] == {
        "name": "keyword_precision",
        "cases": ["words", "both"],
        "alone": 1,
    }
    assert document["confusion"] == {"track": {"other": 1}}
    assert document["slices"]["difficulty"]["hard"]["pass_rate"]["estimate"] == 0
    for result in document["results"]:
        assert result.pop("cases_version") == evaluation.cases_version
        assert Result.from_json(result).to_json() == result


def test_junit_has_each_case_and_each_check(evaluation):
    suite, gate = ElementTree.fromstring(to_junit(evaluation).encode())
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["5", "3", "1"]
    assert "<img" in suite.find("testcase[@name='crash']/error").get("message")
    assert len(gate) == len(evaluation.checks)


def test_markup_stays_text_in_markdown_and_in_the_terminal(evaluation):
    markdown, terminal = to_markdown(evaluation), io.StringIO()
    print_report(evaluation, terminal)
    assert r"\<img src=x onerror=alert(1)\>\</pre\>\[/bold\] \| @&#8203;team" in markdown
    assert "</pre>[/bold]" in terminal.getvalue()
    assert "\x1b" not in markdown + terminal.getvalue()


@pytest.mark.browser
def test_the_pages_show_charts_and_cases_with_markup_as_text(evaluation, page, tmp_path):
    def show(report):
        (tmp_path / "report.html").write_text(to_html(report), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())

    show(evaluation)
    judged = page.locator("details", has_text="Says hello")
    assert "<img src=x onerror=alert(1)></pre>" in judged.locator("pre.output").last.inner_text()
    assert judged.locator("pre.output").first.inner_text() == "yes, before"
    assert "scripted" in judged.inner_text()  # The judge's reasoning.
    assert page.locator("img, script, td b").count() == 0
    assert page.locator("#causes td").first.inner_text() == "keyword_precision"
    assert "<b>search</b>" in page.locator(".workflow .tool text").text_content()
    page.check("#only-failed")
    assert page.locator("details:visible").count() == 4
    light = page.evaluate("getComputedStyle(document.body).color")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).color") != light

    show(
        compare(
            cases(2), {"once": scripted_model, "twice": lambda n: scripted_model(scripted_model(n))}
        )
    )
    cheap, dear = (dot.bounding_box() for dot in page.locator("#cost-against-quality circle").all())
    assert (cheap["x"] < dear["x"], cheap["y"]) == (True, dear["y"])


def run_of(*tools):
    """An agent with tools of (name, start, end)."""
    steps = [
        Step(span_id=str(n), parent_id="top", kind="tool", name=name, start_ns=start, end_ns=end)
        for n, (name, start, end) in enumerate(tools)
    ]
    return Run(steps=(Step(span_id="top", kind="agent", name="top", end_ns=99), *steps))


def test_overlapping_steps_are_branches_and_a_step_taken_again_is_a_loop():
    fan = edges_of(run_of(("a", 1, 5), ("a", 2, 5), ("b", 2, 6), ("c", 7, 8)))
    assert Counter(fan) == {
        ("start", "agent top"): 1,
        ("agent top", "tool a"): 2,
        ("agent top", "tool b"): 1,
        ("tool a", "tool c"): 1,
        ("tool b", "tool c"): 1,
        ("tool c", "end"): 1,
    }
    assert count_loops(fan) == 0
    for names, loops in (("ababa", 2), ("aaa", 2), ("abc", 0)):
        assert count_loops(edges_of(run_of(*((x, n, n + 1) for n, x in enumerate(names))))) == loops


def test_a_name_cannot_break_out_of_its_mermaid_node():
    chart = to_mermaid({("start", 'tool a"]\n<b>'): 3})
    assert chart.splitlines()[2:] == ['    n1["a#34;#93;#10;#60;b#62;"]', "    n0 -->|3| n1"]


@given(st.lists(st.text("abcde", max_size=6), min_size=1, max_size=5))
def test_any_workflow_is_drawn_inside_its_frame_without_overlap(paths):
    runs = (run_of(*((x * 9, n, n + 1) for n, x in enumerate(path))) for path in paths)
    drawing = draw_workflow(Counter(edge for run in runs for edge in edges_of(run)))
    assert all(box.width / 2 <= box.x <= drawing.width - box.width / 2 for box in drawing.boxes)
    for a, b in combinations(drawing.boxes, 2):
        assert a.y != b.y or abs(a.x - b.x) >= (a.width + b.width) / 2
