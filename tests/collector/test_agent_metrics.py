"""The agents' own figures in /metrics, as a parser and as Prometheus itself read them."""

import json
import subprocess

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from goldspan_collector.limits import Limits
from support.collector import eventually, free_port, running
from support.otlp import agent, chat

ODD = 'sh"op\\ é'


def send(collector, service, answers):
    for answer in answers:
        root = agent("Hi", answer, trace_id=f"{abs(hash((service, answer))):032x}")
        collector.send(
            root, chat(parent=root, tokens=(100, 10)), resource={"service.name": service}
        )


def test_figures_equal_the_summary_and_labels_are_bounded():
    with running(limits=Limits(metrics_services=1)) as collector:
        send(collector, "shop", ["", "It ships today.", "It has shipped.", "It is late."])
        send(collector, "one", ["Hello there"])
        send(collector, "two", ["Hello there"])
        collector.drain()
        summary = collector.get("/api/summary", service="shop")
        found = {
            (sample.name.removeprefix("goldspan_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(collector.http.get("/metrics").text)
            for sample in family.samples
        }
    runs = {key[1]: value for key, value in found.items() if key[0] == "agent_runs"}
    assert runs == {"shop": 4, "(other)": 2}
    assert found["agent_cost_usd", "shop"] == pytest.approx(summary["cost_usd"])
    assert found["agent_latency_seconds", "95", "shop"] > 0
    rate = summary["rates"]["no_answer"]
    assert rate["estimate"] == 0.25
    for suffix, column in (("", "estimate"), ("_low", "low"), ("_high", "high")):
        assert found[f"scorer_failure_rate{suffix}", "no_answer", "shop"] == pytest.approx(
            rate[column]
        )
    assert ("scorer_failure_rate", "tool_errors", "shop") not in found  # Unknown is not 0.


@pytest.mark.slow
@pytest.mark.prometheus
def test_prometheus_scrapes_them_with_the_key_for_figures(tmp_path):
    with running(key="all", figures_key="figures") as collector:
        send(collector, ODD, ["", "It ships today."])
        collector.drain()
        text = collector.http.get("/metrics").content
        lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
        assert not lint.returncode, lint.stderr
        job = {
            "job_name": "goldspan",
            "scrape_interval": "3s",
            "authorization": {"credentials": "figures"},
            "static_configs": [{"targets": [collector.url.removeprefix("http://")]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        address = f"127.0.0.1:{free_port()}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = ["prometheus", *options, f"--web.listen-address={address}"]

        def ask():
            query = 'goldspan_scorer_failure_rate{scorer="no_answer"} > 0.1'
            try:
                reply = httpx2.get(f"http://{address}/api/v1/query", params={"query": query})
            except httpx2.TransportError:
                return None
            return reply.is_success and reply.json()["data"]["result"]

        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
            try:
                (series,) = eventually(ask, timeout=120, first_pause=0.5)
            finally:
                server.terminate()
    assert series["metric"]["service"] == ODD
    assert series["value"][1] == "0.5"
