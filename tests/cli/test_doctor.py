"""`goldspan doctor` against real collectors. The judge is scripted, and so are store failures."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from goldspan_cli.doctor_checks import examine
from goldspan_collector.queries import doctor as checkup
from goldspan_collector.store import StoreError, processes, queue
from support import run_goldspan
from support.collector import eventually, running
from support.scoring import scorer_named

KEY, JUDGE_KEY = "a-test-key", "a-scripted-judge-key"


class ModelsApi(BaseHTTPRequestHandler):
    """Anthropic's Models API for GET. For POST, somebody else's OTLP endpoint."""

    def do_GET(self):
        models = self.server.models
        given = self.headers["x-api-key"] or self.headers.get("authorization", "").split(" ")[-1]
        name = self.path.partition("?")[0].removeprefix("/v1/models").strip("/")
        if models is None or not self.path.startswith("/v1/models"):
            self.answer(404, {"detail": "Not Found"})
        elif given != JUDGE_KEY:
            self.answer(401, {"error": {"message": f"invalid key {given}"}})
        elif not name:
            self.answer(200, {"data": [{"id": each} for each in models], "has_more": False})
        elif name in models:
            self.answer(200, {"id": name, "type": "model"})
        else:
            self.answer(404, {"error": {"type": "not_found_error", "message": f"model: {name}"}})

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.posts.append((self.path, self.headers.get("authorization")))
        self.answer(200, {})

    def answer(self, status, body):
        if self.path.startswith("/dead"):
            return  # The connection closes without a word.
        self.send_response(status)
        self.send_header("content-type", "text/html" if "page" in self.path else "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def servers():
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), ModelsApi) as other,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        other.url = f"http://127.0.0.1:{other.server_port}"
        patch.setenv("ANTHROPIC_BASE_URL", other.url)
        patch.setenv("ANTHROPIC_API_KEY", JUDGE_KEY)
        patch.setenv("GOLDSPAN_API_KEY", KEY)
        with running(key=KEY, sampling={"rate": 1}) as collector:
            eventually(lambda: collector.store.query("SELECT 1 FROM shards WHERE worked"))
            yield SimpleNamespace(collector=collector, other=other)
        other.shutdown()


@pytest.fixture
def doctor(servers, monkeypatch):
    """Runs the checks with these variables. In them, {collector} and {other} are addresses."""
    servers.other.models, servers.other.posts = [servers.collector.collector.config.judge.model], []
    addresses = {"collector": servers.collector.url, "other": servers.other.url}

    def run(url="{collector}", timeout=0, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(**addresses))
        checks = {each.name: each for each in examine(url.format(**addresses), timeout)}
        assert list(checks) == ["collector", "store", "judge", "span"]
        assert not any(secret in str(checks) for secret in (KEY, JUDGE_KEY, "hush"))
        return {name: f"{each.status}: {each.detail}" for name, each in checks.items()}

    return run


def test_a_sound_setup_passes_and_neither_spends_nor_counts(servers, doctor):
    collector = servers.collector
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{KEY}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_RESOURCE_ATTRIBUTES": "goldspan.origin=production",
    }

    done = run_goldspan("doctor", "--collector", collector.url, "--json", env=env)

    report = json.loads(done.stdout)
    assert [check["status"] for check in report["checks"]] == ["ok"] * 4
    assert (done.returncode, report["ok"], done.stderr) == (0, True, "")
    assert collector.run(report["checks"][3]["detail"].split()[1])["origin"] == "doctor"
    summary = collector.settle()
    assert (summary["runs"], summary["rates"], collector.get("/api/versions")) == (0, {}, [])
    assert servers.other.posts == []


def test_without_a_collector_it_exits_1_and_says_how_to_start_one(servers, goldspan):
    done = goldspan("doctor", "--collector", f"{servers.other.url}/dead")

    first, *others = done.stdout.splitlines()
    assert (done.returncode, first.split()[:2]) == (1, ["failed", "collector"])
    assert "goldspan serve" in first
    assert [line.split()[0] for line in others] == ["skipped"] * 3


@pytest.mark.parametrize(
    ("url", "key", "words"),
    [
        ("{collector}", "", "needs its key in GOLDSPAN_API_KEY"),
        ("{collector}", "hush", "refuses the key in GOLDSPAN_API_KEY"),
        ("{collector}", "hush\nhush", "an HTTP header cannot hold"),
        ("{other}", KEY, "not as a collector does"),
        ("{other}/page", KEY, "not as a collector does"),
        ("ftp://user:hush@127.0.0.1", KEY, "No collector answers at ftp://127.0.0.1"),
    ],
)
def test_a_wrong_address_or_key_is_named(doctor, url, key, words):
    found = doctor(url, GOLDSPAN_API_KEY=key)["collector"]
    assert found.startswith("failed")
    assert words in found


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({"ANTHROPIC_API_KEY": ""}, "warning", "ANTHROPIC_API_KEY is not set"),
        ({"ANTHROPIC_API_KEY": "hush"}, "failed", "Give the collector a valid ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_BASE_URL": "{other}/dead"}, "failed", "check ANTHROPIC_BASE_URL"),
        ({"ANTHROPIC_BASE_URL": "{other}/gateway"}, "warning", "cannot be checked for free"),
    ],
)
def test_a_judge_that_would_not_work_is_named(
    servers, doctor, monkeypatch, variables, status, words
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(other=servers.other.url))
    monkeypatch.setattr(servers.collector.collector, "scorers", [scorer_named("hallucination")])
    found = doctor()["judge"]
    assert found.startswith(status)
    assert words in found


def test_an_unknown_model_is_named_with_the_nearest(servers, doctor):
    servers.other.models = ["claude-opus-4-5", "claude-haiku-4-5"]
    assert doctor()["judge"].endswith("did you mean 'claude-haiku-4-5'?")


def test_a_spent_budget_and_an_old_backlog_are_warnings(doctor, monkeypatch):
    monkeypatch.setattr(checkup, "spent_today", lambda _: 5.0)
    monkeypatch.setattr(queue, "backlog", lambda _: queue.Backlog(9, 0, 3600))

    found = doctor()

    assert found["judge"].startswith("warning")
    assert "raise sampling.daily_budget_usd" in found["judge"]
    assert found["store"].startswith("warning")
    assert "one for 60 minutes" in found["store"]


def test_a_shard_that_nobody_works_is_a_failure(doctor, monkeypatch):
    monkeypatch.setattr(processes, "unworked_shards", lambda _: ["1/2"])

    found = doctor()["store"]

    assert found.startswith("failed")
    assert found.endswith("start `goldspan serve --role worker --shard 1/2`")


def test_a_store_that_fails_or_hangs_is_named_without_its_password(doctor, servers, monkeypatch):
    def fail(store):
        raise StoreError("no route to http://writer:hush@db:8123")

    monkeypatch.setattr(queue, "backlog", fail)
    failing, released = doctor(), threading.Event()
    monkeypatch.setattr(queue, "backlog", lambda _: released.wait())
    with servers.collector.limited(doctor_seconds=0.05):
        hanging = doctor()
    released.set()

    assert failing["store"].startswith("failed: ClickHouse fails (no route to")
    assert (failing["judge"][:2], failing["span"][:7]) == ("ok", "skipped")
    assert hanging["store"].startswith("failed: no answer within")


ENDPOINT, TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
WITH_KEY = {"OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{KEY}"}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({ENDPOINT: "{collector}"}, "answered 401; set OTEL_EXPORTER_OTLP_HEADERS="),
        ({ENDPOINT: "{collector}/v1/traces"} | WITH_KEY, "is given without /v1/traces"),
        ({TRACES_ENDPOINT: "{collector}"} | WITH_KEY, "ends with /v1/traces"),
        ({ENDPOINT: "{other}/dead", "OTEL_EXPORTER_OTLP_TIMEOUT": "0.5"}, "does not use gRPC"),
        ({"OTEL_SDK_DISABLED": "true"}, "Unset it"),
    ],
)
def test_settings_with_which_the_sdk_would_lose_spans_are_named(doctor, variables, words):
    found = doctor(**variables)["span"]
    assert found.startswith("failed")
    assert words in found


def test_spans_that_go_elsewhere_are_noticed_and_our_key_stays_here(servers, doctor):
    found = doctor(timeout=0.01, **{ENDPOINT: "{other}"})["span"]

    assert found.startswith("failed")
    assert f"check that {servers.other.url} ({ENDPOINT}) forwards to" in found
    assert servers.other.posts == [("/v1/traces", None)]


def test_without_variables_the_span_goes_to_the_collector_with_its_key(doctor):
    assert doctor(timeout=60)["span"].startswith("ok")
    assert "give a longer --timeout" in doctor(timeout=0)["span"]
