import gzip
import json
import random
import subprocess
import sys
import time

import pytest

import goldspan
from goldspan.attributes import DROPPED_SPANS as DROPPED
from goldspan.export import sender
from support.sdk_spans import Receiver


@goldspan.agent
def answer(question):
    return goldspan.trace_id()


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


def spans_in(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [
        span
        for line in content.splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


@pytest.mark.parametrize("suffix", ["", "/", "/v1/traces"])
def test_spans_reach_the_endpoint_with_the_key(receiver, suffix):
    goldspan.init("support", "1.4", environment="eu", endpoint=receiver.url + suffix, api_key="k")

    answer("half a pair \ud83d")

    assert goldspan.flush()
    path, headers, _ = receiver.requests[0]
    assert (path, headers["authorization"]) == ("/v1/traces", "Bearer k")
    names = ("service.name", "service.version", "deployment.environment.name")
    assert [receiver.spans[0][name] for name in names] == ["support", "1.4", "eu"]
    assert "half a pair \ufffd" in receiver.spans[0]["gen_ai.input.messages"]


def test_the_standard_variables_apply_but_a_vendors_key_goes_to_the_vendor_only(
    receiver, monkeypatch
):
    with Receiver() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=secret")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "named")
        for endpoint in (None, receiver.url):
            goldspan.init(endpoint=endpoint)
            answer("hi")
            assert goldspan.flush()

    assert other.spans[0]["service.name"] == "named"
    assert other.requests[0][1]["x-team"] == "secret"
    assert "secret" not in receiver.requests[0][1].values()


@pytest.mark.parametrize(("limit", "lost"), [(1e3, 199_000), ("1000", 199_000), (None, 100_000)])
def test_a_limit_that_is_no_integer_does_not_raise_in_the_host(receiver, limit, lost):
    goldspan.init(endpoint=receiver.url, max_characters=limit)

    assert goldspan.step(lambda: "x" * 200_000)() == "x" * 200_000

    assert goldspan.flush()
    assert f"[truncated {lost} characters]" in receiver.spans[0]["goldspan.result"]


def test_an_infinite_limit_cuts_nothing(receiver):
    goldspan.init(endpoint=receiver.url, max_characters=float("inf"))

    goldspan.step(lambda: "x" * 200_000)()

    assert goldspan.flush()
    assert "x" * 200_000 in receiver.spans[0]["goldspan.result"]


def test_otel_sdk_disabled_is_obeyed(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    goldspan.init(endpoint=receiver.url)

    assert answer("hi") is None


@pytest.mark.parametrize("name", ["traces.jsonl", "new/traces.jsonl.gz"])
def test_a_file_gets_otlp_json_lines_with_hex_ids(tmp_path, name):
    goldspan.init(file=tmp_path / name)

    first = goldspan.step(lambda: answer("hi"))()
    assert goldspan.flush()
    second = answer("again")
    assert goldspan.flush()

    inner, outer, last = spans_in(tmp_path / name)
    assert [inner["traceId"], last["traceId"]] == [first, second]
    assert (inner["parentSpanId"], len(outer["spanId"]), inner["kind"]) == (outer["spanId"], 16, 1)


def test_init_again_moves_on_and_loses_nothing(receiver):
    with Receiver() as second:
        goldspan.init(version="1", endpoint=receiver.url)
        answer("old")
        goldspan.init(version="2", endpoint=second.url)
        answer("new")
        assert goldspan.flush()

    assert [span["service.version"] for span in receiver.spans] == ["1"]
    assert [span["service.version"] for span in second.spans] == ["2"]


def test_flush_is_false_after_a_refusal_and_true_after_recovery(receiver):
    goldspan.init(endpoint=receiver.url)
    receiver.status = 401
    answer("lost")
    assert not goldspan.flush()

    receiver.status = 200
    answer("kept")
    assert goldspan.flush()
    answer("later")
    assert goldspan.flush()
    assert [span.get(DROPPED) for span in receiver.spans] == [1, None]


def test_an_unwritable_file_is_reported_and_not_raised(tmp_path, caplog):
    goldspan.init(file=tmp_path)

    assert answer("hi")
    assert not goldspan.flush()
    assert str(tmp_path) in caplog.text


def test_a_silent_collector_holds_up_no_call_and_the_queue_is_bounded(receiver):
    receiver.hang = True
    goldspan.init(endpoint=receiver.url, limits=goldspan.DeliveryLimits(queue_characters=100_000))
    answer("first")
    assert not goldspan.flush(0.05)

    for _ in range(200):
        answer("x" * 7000)

    receiver.closing.set()
    assert not goldspan.flush()
    assert 5 < len(receiver.spans) <= 11
    reports = {(s.get("goldspan.dropped.report_id"), s.get(DROPPED)) for s in receiver.spans}
    assert sum(count or 0 for _, count in reports) == 201 - len(receiver.spans)


@pytest.mark.parametrize("status", [503, 429, 500, 404])
def test_a_batch_is_kept_until_the_collector_is_back(receiver, status):
    goldspan.init(endpoint=receiver.url)
    receiver.status = status
    sent = [answer("hi") for _ in range(3)]
    while len(receiver.requests) < 12:  # Twice what OpenTelemetry's exporter would try.
        assert not goldspan.flush(0.01)
    sent.append(answer("meanwhile"))

    receiver.status = 200

    assert goldspan.flush()
    assert [span["span"].trace_id.hex() for span in receiver.spans] == sent


def test_spans_wait_for_a_collector_that_is_not_there_yet(caplog):
    with Receiver() as gone:
        goldspan.init(endpoint=gone.url)
    answer("hi")
    while "keeps them to try again" not in caplog.text:
        assert not goldspan.flush(0.01)

    with Receiver(port=int(gone.url.rpartition(":")[2])) as back:
        assert goldspan.flush()

    assert len(back.spans) == 1


def test_a_batch_that_always_breaks_the_server_does_not_block_the_rest(receiver):
    goldspan.init(endpoint=receiver.url)
    receiver.poison = b"poison"
    answer("poison")
    while len(receiver.requests) < 2 * sender.LIMITED_ATTEMPTS:
        goldspan.flush(0.01)
    goldspan.flush()

    answer("next")

    assert goldspan.flush()
    assert [span[DROPPED] for span in receiver.spans] == [1]


@pytest.mark.parametrize("status", [404, 500])
def test_a_proxy_that_fails_every_request_for_long_loses_nothing(receiver, status):
    goldspan.init(endpoint=receiver.url)
    receiver.status = status
    answer("hi")
    while len(receiver.requests) < 3 * sender.LIMITED_ATTEMPTS:
        goldspan.flush(0.01)

    receiver.status = 200

    assert goldspan.flush()
    assert len(receiver.spans) == 1


def test_a_batch_too_large_for_a_proxy_is_split(receiver):
    goldspan.init(endpoint=receiver.url)
    receiver.max_bytes = 50_000
    for _ in range(20):
        answer("word " * 1000)

    assert goldspan.flush()
    assert len(receiver.spans) == 20


def test_the_process_waits_three_seconds_at_most_though_the_collector_hangs(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")  # The exporter never gives up.
    receiver.hang = True
    code = """if True:
        import sys, threading, goldspan
        goldspan.init(endpoint=sys.argv[1])
        goldspan.agent(str)("hi")
        goldspan.flush(0)
        input()
        threading.Event.wait = lambda _, timeout: print(timeout)  # The time passes at once.
    """
    command = [sys.executable, "-c", code, receiver.url]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        while not receiver.requests and process.poll() is None:
            time.sleep(0.01)
        waited, _ = process.communicate(b"\n", timeout=60)

    assert process.returncode == 0
    assert 0 < float(waited) <= 3


def test_forked_children_send_their_own_spans_once_and_at_exit(tmp_path):
    code = """if True:
        import multiprocessing, os, sys, goldspan
        goldspan.init(file=sys.argv[1])
        run = lambda name: goldspan.step(name=name)(str)()
        run("before")
        if not os.fork():
            run("child")
            sys.exit()
        os.wait()
        worker = multiprocessing.get_context("fork").Process(target=run, args=["worker"])
        worker.start()
        worker.join()
        run("after")
    """

    run_python(code, tmp_path / "traces")

    spans = spans_in(tmp_path / "traces")
    assert sorted(span["name"] for span in spans) == ["after", "before", "child", "worker"]
    assert len({span["traceId"] for span in spans}) == 4


def test_seeding_random_neither_repeats_ids_nor_is_disturbed(spans):
    ids, draws = set(), set()
    for _ in range(2):
        random.seed(0)
        ids.add(answer("hi"))
        draws.add(random.random())

    assert len(ids) == 2
    assert draws == {random.Random(0).random()}


def test_importing_loads_only_opentelemetry_and_the_standard_library():
    code = """if True:
        import sys, opentelemetry.sdk.trace
        before = set(sys.modules)
        import goldspan
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """

    assert set(run_python(code).split()) <= {"goldspan", "opentelemetry"}


@pytest.mark.parametrize(
    ("value", "key", "kind"), [(4, "value", "double"), ("late", "label", "string")]
)
def test_feedback_may_be_a_rating_or_a_category(receiver, value, key, kind):
    goldspan.init(endpoint=receiver.url)
    assert goldspan.feedback("a" * 32, value)
    goldspan.flush()
    ((event,),) = (span["span"].events for span in receiver.spans)
    given = {pair.key: getattr(pair.value, f"{kind}_value") for pair in event.attributes}
    assert given[f"gen_ai.evaluation.score.{key}"] == value


def test_feedback_joins_its_trace_later(receiver):
    goldspan.init(endpoint=receiver.url)
    trace_id = answer("hi")

    assert goldspan.feedback(trace_id, False, comment="Wrong day")
    assert not goldspan.feedback("order-7", True)
    assert not goldspan.feedback(None, True)
    assert not goldspan.feedback(trace_id, 500)

    assert goldspan.flush()
    _, feedback = (span["span"] for span in receiver.spans)
    assert (feedback.name, feedback.trace_id.hex()) == ("goldspan.feedback", trace_id)
    (event,) = feedback.events
    values = {each.key: each.value for each in event.attributes}
    assert event.name == "gen_ai.evaluation.result"
    assert values["gen_ai.evaluation.score.value"].HasField("double_value")
    assert values["gen_ai.evaluation.explanation"].string_value == "Wrong day"
