"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from goldspan_cli.commands.promote import promote
from goldspan_cli.offline.sources import read_sources
from goldspan_replay import load_cases
from goldspan_replay.playback.recording import traces_of
from goldspan_traces import InputError
from support import ROOT
from support.collector import free_port, running
from support.demo import demo_store
from support.docs import run_page, warm_start
from support.servers.anthropic_server import AnthropicServer
from support.servers.endpoint import serving
from support.servers.tool_model import ToolModel


@pytest.fixture(scope="module")
def start():
    with warm_start() as start:
        yield start


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_within_the_project_resolves():
    links = [
        (page, (page.parent / path) if path else page, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert len(links) > 50
    assert broken == []


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_evaluation(tmp_path, start):
    stored = (200, {}, {"goldspan-collector": "1"})
    with serving(lambda request: stored) as collector, AnthropicServer() as judge:
        ports = {"http://127.0.0.1:4318": collector.url, "8321": free_port()}
        run_page("docs/evaluation.md", tmp_path, replace=ports, env=judge.env, start=start)
    assert collector.requests[0].json["version"] == "1.4.0"
    assert len(judge.requests) == 1


@pytest.mark.slow
def test_getting_started(tmp_path):
    port = free_port()
    places = {"4318": port, "goldspan serve": f"goldspan serve --port {port} --grpc-port 0"}
    with ToolModel() as model:
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "test"}
        env["GOLDSPAN_URL"] = f"http://127.0.0.1:{port}"
        run_page("docs/getting-started.md", tmp_path, replace=places, env=env)


def test_cases_and_benchmarks(tmp_path, start):
    run_page("docs/cases.md", tmp_path, start=start)


def test_the_reference_of_run(tmp_path):
    run_page("docs/run.md", tmp_path)


@pytest.mark.slow
def test_replay(tmp_path, start):
    page = (ROOT / "docs/replay.md").read_text(encoding="utf-8")
    recipes = page[page.index("## Recipes") : page.index("## Results")]  # See test_frameworks.py.
    run_page("docs/replay.md", tmp_path, replace={recipes: ""}, start=start)


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_the_guide_from_the_demos_alert_to_a_green_gate(tmp_path, start):
    with demo_store() as store, running(store) as collector:
        run_page("docs/incident.md", tmp_path, env={"GOLDSPAN_URL": collector.url}, start=start)

        example = collector.get("/api/alerts")[0]["examples"][0]
        [trace] = traces_of(read_sources([example.upper()], collector.url))
        promote([example], cases=tmp_path / "by-id.yaml", collector=collector.url)
        with pytest.raises(InputError, match="No trace"):
            promote(["1" * 32], cases=tmp_path / "by-id.yaml", collector=collector.url)

    [case] = load_cases(tmp_path / "by-id.yaml").cases
    assert case.metadata["trace_id"] == trace.trace_id == example
