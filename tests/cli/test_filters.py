"""The filters that commands share, and `goldspan breakdown`."""

import json

import pytest

from support import otlp
from support.tenants import tenants


@pytest.fixture(scope="module")
def collector():
    with tenants() as running:
        yield running


@pytest.fixture
def ask(goldspan, collector):
    def run(words):
        done = goldspan(words, "--collector", collector.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("flags", "runs"),
    [("--slice tenant=acme --slice plan=pro", 20), ("--user 1042", 40), ("--model dear", 40)],
)
def test_commands_take_any_dimension(ask, flags, runs):
    assert len(ask(f"runs --format jsonl {flags}").splitlines()) == runs
    assert len(ask(f"export {flags}").splitlines()) == runs
    assert [row["runs"] for row in json.loads(ask(f"versions list --json {flags}"))] == [runs]
    assert [row["runs"] for row in json.loads(ask(f"breakdown service --json {flags}"))] == [runs]
    assert json.loads(ask(f"failures --json {flags}"))[0]["runs"] == runs // 4
    assert f"none of {runs} runs" in ask(f"reprice {flags}")


def test_breakdown_lists_the_dimensions_and_shows_the_worst_value_first(ask):
    assert ask("breakdown").split()[:3] == ["plan", "tenant", "service"]
    heads, first, *_ = ask("breakdown tenant").splitlines()
    assert heads.split()[:4] == ["tenant", "runs", "errors", "cost"]
    assert first.split()[:5] == ["acme", "40", "10", "$0.40", "25.0%"]
    (tool,) = json.loads(ask("breakdown tenant --panel tools"))
    assert (tool["group"], tool["tool"], tool["made"]) == ("acme", "refund", 40)


def test_a_file_of_traces_is_sliced_by_mapped_dimensions_too(goldspan, tmp_path):
    spans = [
        otlp.agent("Hi", error=True, trace_id=f"{number + 1:032x}", attributes=attributes)
        for number, attributes in enumerate([{"org": "a"}, {"org": "a"}, {"org": "b"}, {}])
    ]
    (tmp_path / "traces.jsonl").write_text(otlp.json_lines(*spans))
    (tmp_path / "my.toml").write_text('[dimensions]\ntenant = "org"\n')
    for value, runs in (("a", 2), ("(none)", 1)):
        done = goldspan(f"failures traces.jsonl --config my.toml --json --slice tenant={value}")
        assert json.loads(done.stdout)[0]["runs"] == runs
