import numpy as np
import pytest

from goldspan_collector.queries.versions import compare, list_versions
from goldspan_collector.times import Period
from goldspan_traces import InputError
from support.collector import new_store
from support.sampled import census, sample, traffic
from support.stored import write_runs, write_scores

N = 4000


@pytest.fixture(scope="module")
def store():
    """1.10 is slower and hallucinates more than 1.9; only the judge of `tone` differs."""
    rng = np.random.default_rng(0)
    with new_store() as store:
        write_runs(store, 1, first=-1, version="0.1", latency_ms=5.0)
        for at, (version, latency, truth) in enumerate([("1.9", 100, 0.05), ("1.10", 150, 0.2)]):
            place = {"first": at * N, "version": version}
            write_runs(
                store,
                N,
                **place,
                latency_ms=rng.exponential(latency, N),
                error=np.arange(N) % 50 == 0,
                cost_usd=np.where(np.arange(N) < 100 * at, 0.001, 0.1),
                unpriced_calls=(np.arange(N) < 100 * at).astype(int),
                **{"tools.error": [[False, n % 8 == 0] * (n % 2 == 0) for n in range(N)]},
                **{"tools.name": [["find", "pay"] * (n % 2 == 0) for n in range(N)]},
                **{"tools.latency_ms": [[1.0, 1.0] * (n % 2 == 0) for n in range(N)]},
            )
            write_scores(store, sample(rng, traffic(rng, N, truth), 0.1), **place)
            write_scores(store, census([at] * 50), **place, name="tone", scorer_version=str(at))
            write_scores(store, census([0] * 50), **place, name="style")
        place = {"version": "1.10", "name": "style", "scorer_version": "2"}
        write_scores(store, census([1] * 500), first=N + 50, **place)
        write_runs(store, 5, first=2 * N, version="2.0", origin="replay")
        for at, version in enumerate(["0.1", "1.9"]):
            write_runs(store, 1, first=-5 + at, service="sales", version=version)
        yield store


@pytest.fixture(scope="module")
def result(store):
    return compare(store, None, None, Period(), {"service": "support"})


def test_versions_come_in_the_order_of_their_first_runs(store, result):
    rows = list_versions(store, Period(), {"service": "support"})
    assert [(row["version"], row["runs"]) for row in rows] == [("1.10", N), ("1.9", N), ("0.1", 1)]
    assert (result["before"], result["after"]) == (rows[1], rows[0])


def test_real_changes_are_found_with_their_size(result):
    figures = result["rates"] | result["metrics"]
    for name, truth in {"hallucination": 0.15, "latency_ms": 50, "latency_p95_ms": 149.8}.items():
        assert figures[name]["change"] == "higher"
        assert figures[name]["difference"]["low"] < truth < figures[name]["difference"]["high"]


def test_the_verdict_depends_on_the_margin(store, result):
    assert (result["verdict"], result["rates"]["hallucination"]["verdict"]) == ("worse", "worse")
    assert result["metrics"]["error_rate"]["verdict"] == "no_worse"
    assert result["metrics"]["latency_ms"]["verdict"] == "worse"

    wide = compare(store, None, None, Period(), {"service": "support"}, margin=0.3)
    assert wide["rates"]["hallucination"]["verdict"] == "no_worse"
    assert (wide["verdict"], wide["runs_needed"]) == ("unclear", None)  # `tone` has a new judge.


@pytest.mark.parametrize("by", ["model", "prompt_version"])
def test_models_and_prompt_versions_are_compared_as_versions_are(by):
    with new_store() as store:
        for at, (name, failing) in enumerate([("old", 30), ("new", 30), ("best", 0)]):
            place = {"first": 300 * at, by: name}
            write_runs(store, 300, **place)
            write_scores(store, census([1] * failing + [0] * (300 - failing)), **place)

        newest = compare(store, None, None, Period(), {}, by)
        alike = compare(store, "old", "new", Period(), {}, by, margin=0.02)
        loose = compare(store, "old", "new", Period(), {}, by, margin=0.1)

    assert (newest["before"][by], newest["after"][by]) == ("new", "best")
    assert [each["verdict"] for each in (newest, alike, loose)] == ["better", "unclear", "no_worse"]
    assert 3500 < alike["runs_needed"] < 5500  # For a power of 80%, the usual formula has 3,532.


def test_what_did_not_change_is_not_called_a_change(result):
    metrics = result["metrics"]
    for name in ("error_rate", "tool_error_rate", "cost_usd"):
        assert metrics[name]["change"] == "unclear"
    assert metrics["tool_error_rate"]["after"]["estimate"] == 0.25
    assert metrics["cost_usd"]["after"]["n"] == N - 100
    assert "confidence" not in metrics


def test_a_changed_judge_is_no_change_in_the_agent(result):
    tone, style = result["rates"]["tone"], result["rates"]["style"]
    assert (tone["change"], tone["difference"]) == ("scorer_changed", None)
    assert (style["scorer_version"], style["difference"]["estimate"]) == ("1", 0)


def test_one_run_is_not_enough(store):
    result = compare(store, "0.1", "1.10", Period(), {})
    figures = result["rates"] | result["metrics"]
    for name in ("hallucination", "latency_ms", "latency_p95_ms"):
        assert (figures[name]["change"], figures[name]["difference"]) == ("not_enough_data", None)


@pytest.mark.parametrize(
    ("before", "after", "filters", "message"),
    [
        ("1.9", "1.11", {}, "unknown version '1.11'; did you mean '1.10'"),
        ("1.9", "1.9", {}, "two different"),
        ("0.1", "1.9", {}, "Name one of sales, support"),
        (None, "0.1", {"service": "sales"}, "No version came before"),
        (None, None, {"service": "o'brien"}, "no production run"),
    ],
)
def test_an_unclear_choice_is_refused(store, before, after, filters, message):
    with pytest.raises(InputError, match=message):
        compare(store, before, after, Period(), filters)
