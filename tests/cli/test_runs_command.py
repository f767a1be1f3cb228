"""`goldspan runs` and `goldspan feedback`, against one collector."""

import csv
import json

import pytest
from pyarrow import parquet

from goldspan_collector.store import results
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period
from support.collector import running
from support.otlp import agent, chat

IDS = [f"{number + 1:032x}" for number in range(5)]
QUESTION = '=1+1, "ünï"\nand\u2028more'


@pytest.fixture(scope="module")
def collector():
    with running() as collector:
        for number, key in enumerate(IDS):
            tenant = {"goldspan.dimension.tenant": "acme"} if number == 0 else {}
            root = agent(
                QUESTION, "Hello there", trace_id=key, attributes=tenant, start=number // 2
            )
            collector.send(root, chat(parent=root, tokens=(100, 10)))
        collector.drain()
        yield collector


def test_a_file_of_feedback_comes_out_as_scores_in_each_format(collector, goldspan, tmp_path):
    given = tmp_path / "survey.csv"
    lines = [
        "Run ID;Stars;Comment",
        f"{IDS[0]};1;Slow",
        f"{IDS[1]};4,5;",
        f"{IDS[2]};;",
        f"{'f' * 32};3;",
    ]
    given.write_text("\r\n".join(lines), encoding="utf-8-sig")
    loaded = goldspan("feedback", given, "--collector", collector.url)
    assert loaded.returncode == 2
    assert "survey.csv:5: No span" in loaded.stderr
    assert "2 rows" in loaded.stdout
    collector.drain()

    for name in ("runs.jsonl", "runs.csv", "runs.parquet"):
        assert not goldspan(
            "runs", "--collector", collector.url, "--out", tmp_path / name
        ).returncode
    lines = (tmp_path / "runs.jsonl").read_bytes().splitlines()
    *_, oldest = rows = [json.loads(line) for line in lines]
    assert [row["id"] for row in rows] == IDS[::-1]
    assert (oldest["input"], oldest["dimensions"]) == (QUESTION, {"tenant": "acme"})
    assert [row["scores"]["stars"]["value"] for row in rows[-2:]] == [0.875, 0]

    with (tmp_path / "runs.csv").open(encoding="utf-8", newline="") as file:
        *others, oldest = csv.DictReader(file)
    assert (oldest["input"], oldest["dimensions.tenant"]) == (f"'{QUESTION}", "acme")
    assert others[0]["scores.stars.passed"] == ""

    table = parquet.read_table(tmp_path / "runs.parquet")
    assert table["scores.stars.passed"].to_pylist() == [None, None, None, True, False]
    assert table["input_tokens"].to_pylist() == [100] * 5
    assert str(table.schema.field("cache_write_tokens").type) == "int64"

    _, line = goldspan(
        "runs", "--collector", collector.url, "--failed", "stars"
    ).stdout.splitlines()
    assert IDS[0] in line
    assert line.split()[-2:] == ["stars", "tenant=acme"]
    for chosen in (("--feedback", "stars=4.5"), (IDS[1],)):
        listed = goldspan("runs --format jsonl --collector", collector.url, *chosen).stdout
        assert json.loads(listed)["id"] == IDS[1]


def test_pages_hold_each_run_once_where_times_are_equal(collector):
    pages = results.pages(collector.store, Selection(period=Period()), limit=99, page=2)
    assert [row["id"] for page in pages for row in page] == IDS[::-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--out", "runs.xml"), ".parquet"),
        (("--service", "other"), "No run matches"),
        (("f" * 32,), "is stored"),
    ],
)
def test_refusals(collector, goldspan, arguments, message):
    assert message in goldspan("runs", "--collector", collector.url, *arguments).stderr
