import json
import os
import subprocess
import sys

import pytest

import goldspan
from goldspan_replay import replay, to_html, to_junit, to_markdown
from support import run_goldspan
from support.golden import config
from support.recorded import UNSCORED, record
from support.servers.model_server import ModelServer

AGENT = """
import os, sys
import anthropic, goldspan

goldspan.init(service="shop", file="traces.jsonl")
client = anthropic.Anthropic(api_key=os.environ["ANTHROPIC_API_KEY"], max_retries=0)
print("importing")

class Gone(Exception):
    pass

@goldspan.tool
def find(order):
    print(order, file=open("live", "a"))
    raise Gone(order)

@goldspan.agent
def answer(question):
    try:
        find(question)
    except Gone:
        asked = {"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": question}]}
        fresh = client.with_options()
        wrapped = fresh if question == "bare" else goldspan.wrap(fresh)
        return wrapped.messages.create(max_tokens=9, **asked).content[0].text

if __name__ == "__main__":
    for question in sys.argv[1:]:
        answer(question)
"""


@pytest.mark.slow
def test_a_scripts_traces_replay_with_no_key_and_nothing_is_sent(tmp_path):
    (tmp_path / "shop.py").write_text(AGENT)
    with ModelServer() as model:
        address = {"ANTHROPIC_BASE_URL": model.url}
        subprocess.run(
            [sys.executable, "shop.py", "7", "bare"],
            cwd=tmp_path,
            env={**os.environ, **address, "ANTHROPIC_API_KEY": "test"},
            check=True,
        )
        recorded = (tmp_path / "traces.jsonl").read_bytes()
        command = ("replay", "traces.jsonl", "--agent", "shop:answer", "--json")
        done = run_goldspan(*command, cwd=tmp_path, env=address)

    report = json.loads(done.stdout)
    assert [(each["status"], each["output"]) for each in report["results"]] == [
        ("same", "It ships on Monday."),
        ("diverged", None),
    ]
    assert "holds no content" in report["results"][1]["error"]  # The client's own span has none.
    assert (done.returncode, len(model.requests)) == (1, 2)
    assert (tmp_path / "live").read_text() == "7\nbare\n"
    assert (tmp_path / "traces.jsonl").read_bytes() == recorded


@pytest.mark.browser
def test_the_reports_show_a_divergence_and_keep_traced_text_as_text(tmp_path, page):
    find = goldspan.tool(lambda order: "shipped", name="find")
    hostile = "<img src=x onerror=alert(1)>"
    file = record(tmp_path / "t.jsonl", lambda: goldspan.agent(lambda q: find(q))(hostile))
    report = replay(file, lambda q: find("8"), config=config(scorers=UNSCORED))

    page.set_content(to_html(report))

    assert page.inner_text("h1") == "Replay failed: 1 diverged"
    assert f'order\t"{hostile}"\t"8"' in page.locator("table.calls").first.inner_text()
    assert page.locator("img").count() == 0
    assert "diverged: step 1" in to_junit(report)
    assert "| step 1 |" in to_markdown(report)
