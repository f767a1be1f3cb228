"""Labels, versions and usage as users reach them: one collector, over HTTP and the command."""

import json

import pytest

from support import run_goldspan
from support.collector import running
from support.otlp import agent, chat, span, tool
from support.servers.anthropic_server import AnthropicServer, prompt_of, verdict
from support.stored import trace_id

NEW = "2.0 [bold]"


def spans(number):
    """The later twenty runs are slower, and every other one of them is wrong."""
    late = number >= 20
    answer = "Order 7 was abducted." if late and number % 2 else "Order 7 has shipped."
    times = {"start": 10 * number, "end": 10 * number + 1 + 2 * late}
    root = agent("Where is order 7?", f"{answer} ({number})", trace_id=trace_id(number), **times)
    lookup = tool("find_order", {"id": 7}, {"status": "shipped"}, parent=root, **times)
    return [root, lookup, chat(parent=root, tokens=(100, 10), **times)]


@pytest.fixture(scope="module")
def collector():
    def judge(request):
        return verdict(request, "abducted" not in prompt_of(request))

    with pytest.MonkeyPatch.context() as patch, AnthropicServer(otherwise=judge) as server:
        server.install(patch)
        with running(sampling={"rate": 1, "upstream_rate": 0.25}) as collector:
            for version, numbers in (("1.0", range(20)), (NEW, range(20, 40))):
                batch = [each for number in numbers for each in spans(number)]
                said = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "up"}
                events = [("gen_ai.evaluation.result", said)]
                batch.append(span("goldspan.feedback", parent=batch[0], events=events))
                collector.send(*batch, resource={"service.version": version})
            collector.drain()
            yield collector


def test_the_queue_is_drawn_labelled_and_reported(collector):
    queue = collector.http.post("/api/labels/queue", params={"size": 8}).json()
    assert len(queue) == 8
    assert set(queue[0]) == {"id", "trace_id", "time", "probability"}
    for entry in queue[:7]:
        passed = "abducted" not in collector.run(entry["trace_id"])["output"]
        reply = collector.http.post(
            f"/api/runs/{entry['trace_id']}/labels", json={"passed": passed}
        )
        assert (reply.status_code, reply.json()[0]["passed"]) == (201, passed)

    assert collector.get("/api/labels/queue") == queue[7:]
    report = collector.get("/api/labels")
    assert report["corrected"]["estimate"] == report["judge"]["estimate"] > 0
    assert report["kappa"]["low"] < report["kappa"]["estimate"] == pytest.approx(1)
    assert report["feedback"] == [
        {"name": "thumbs", "n": 2, "mean_value": None, "labels": {"up": 2}}
    ]


@pytest.mark.parametrize(
    ("number", "body", "status"),
    [
        (99, {"passed": True}, 404),
        (0, {"passed": True, "scorer": "nonesuch"}, 400),
        (0, {"pased": True}, 422),
        (0, {"passed": True, "comment": "x" * 10_001}, 422),
    ],
)
def test_a_bad_label_is_refused(collector, number, body, status):
    reply = collector.http.post(f"/api/runs/{trace_id(number)}/labels", json=body)
    assert reply.status_code == status


def test_the_judges_spend_stands_apart_from_the_scaled_traffic(collector):
    usage, summary = collector.get("/api/usage"), collector.get("/api/summary")
    assert (usage["traffic"]["runs"], usage["traffic"]["estimated"]) == (160, True)
    assert usage["traffic"]["cost_usd"] == pytest.approx(4 * summary["cost_usd"])
    assert summary["before_upstream_sampling"] == usage["traffic"]
    one_call = collector.score("hallucination", trace_id(0))["cost_usd"]
    assert usage["evaluator"]["cost_usd"] == pytest.approx(40 * one_call)
    assert usage["evaluator"]["scorers"]["hallucination"]["calls"] == 40


def test_the_command_compares_the_two_newest_versions(collector):
    shown = run_goldspan("versions", "compare", "--collector", collector.url).stdout
    lines = {line.split("  ")[0]: " ".join(line.split()) for line in shown.splitlines()}
    assert NEW in shown
    assert lines["hallucination fails"].startswith("hallucination fails 0.0% 50.0% +50.0% (")
    assert lines["latency_ms"].endswith("higher")


def test_the_command_lists_versions_and_names_an_unknown_one(collector):
    listed = run_goldspan("versions", "list", "--json", "--collector", collector.url)
    assert [row["version"] for row in json.loads(listed.stdout)] == [NEW, "1.0"]
    refused = run_goldspan("versions", "compare", "1.1", NEW, "--collector", collector.url)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "did you mean '1.0'" in refused.stderr
