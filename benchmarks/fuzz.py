"""Coverage-guided fuzzing of goldspan's own parsers. It needs `pip install atheris`.

    python benchmarks/fuzz.py TARGET FOLDER [SECONDS]

The targets are protobuf, json, trace_file, case_file, config and time. A parser may refuse an input
with InputError. Any other exception is a fault: it is printed once, its input is saved in FOLDER,
and the search goes on. FOLDER also keeps the corpus, so a second run starts where the first ended.
"""

import contextlib
import dataclasses
import gzip
import hashlib
import itertools
import json
import random
import re
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["goldspan_traces", "goldspan_scorers", "goldspan_replay"]):
    from goldspan_files.config import load_config
    from goldspan_replay.config import EvalConfig
    from goldspan_scorers.cases.load import load_cases
    from goldspan_scorers.config import ScoringConfig
    from goldspan_scorers.registry import build_scorers
    from goldspan_scorers.scorer import apply
    from goldspan_traces import InputError
    from goldspan_traces.assembly.assemble import assemble
    from goldspan_traces.otlp import codec, files
    from goldspan_traces.otlp.span import read_trace
    from goldspan_traces.prices import Prices
    from goldspan_traces.redaction.redactor import Redaction, Redactor
with atheris.instrument_imports(include=["goldspan_collector"]):
    from goldspan_collector.config import Config
    from goldspan_collector.times import Period, iso

ROOT = Path(__file__).resolve().parents[1]
SCRATCH = tempfile.TemporaryDirectory()
MAX_BYTES = 16_000
PRICES = Prices()
REDACTOR = Redactor(Redaction(emails=True, phones=True, json_keys=("password",)), b"salt")
LOCAL = "grounding refusal personal_data tool_errors loops termination"
SCORERS = build_scorers(ScoringConfig(), LOCAL.split())
ODD = [None, True, -1, 0.5, 1e308, 2**64, 10**400, float("nan"), "", "\ud83d", "²", "9" * 5000]
ODD += [
    ["a{99999999999}"],
    ["(" * 500],
    "http://[",
    "\0",
    [],
    {},
    [[]],
    [None],
    {"": {}},
    json.loads("[" * 300 + "]" * 300),
]
CASE_FILES = (".jsonl", ".csv", ".yaml")


def through_the_pipeline(records):
    for trace in files.by_trace(map(REDACTOR.record, records)).values():
        if run := assemble(read_trace(trace), PRICES):
            json.dumps(dataclasses.asdict(run), allow_nan=False, ensure_ascii=False).encode()
            for score in (apply(scorer, run) for scorer in SCORERS):
                assert score.status != "error", f"{score.name}: {score.reason}"
    for line in codec.encode_json(records):
        kind = "logs" if line.startswith('{"resourceLogs') else "traces"
        assert not codec.decode(line.encode(), kind=kind, json=True).rejected


def request(data, *, as_json):
    records = []
    for kind in ("traces", "logs"):
        with contextlib.suppress(InputError):
            records += codec.decode(data, kind=kind, json=as_json).records
    through_the_pipeline(records)


def saved(data, suffix=""):
    path = Path(SCRATCH.name, f"input{suffix}")
    path.write_bytes(data)
    return path


def trace_file(data):
    files.is_trace_file(path := saved(data))
    files.read_traces(path)


def case_file(data):
    """The first byte chooses the format."""
    path = saved(data[1:], CASE_FILES[sum(data[:1]) % len(CASE_FILES)])
    assert load_cases(path, allow_unchecked=True).version


def config(data):
    for model in (Config, EvalConfig):
        with contextlib.suppress(InputError):
            load_config(saved(data), model)


def time(data):
    period = Period.parse(data.decode(errors="replace"))
    assert Period.parse(iso(period.since_ns)).since_ns == period.since_ns // 10**6 * 10**6


def recorded_requests():
    """The spans and log records of the recorded traces, each with its neighbours."""
    for path in sorted(ROOT.glob("tests/traces/recorded/*.gz")):
        records = list(files.read_records(path))
        for start, size in itertools.product(range(len(records)), (1, 4)):
            line = next(codec.encode_json(records[start : start + size])).encode()
            yield records[start], line


def as_protobuf(record):
    layout = codec.LAYOUTS[codec.kind_of(record)]
    scope = layout.scope(**{layout.fields[2]: [layout.item.FromString(record.payload)]})
    resource = layout.resource(**{layout.fields[1]: [scope]})
    return layout.request(**{layout.fields[0]: [resource]}).SerializeToString()


def trace_file_seeds():
    for record, line in list(recorded_requests())[::40]:
        binary, pretty = as_protobuf(record), json.dumps(json.loads(line), indent=1).encode()
        yield from (line, pretty, binary, len(binary).to_bytes(4) + binary, gzip.compress(line))


def case_file_seeds():
    case = {
        "input": "Where is order 7?",
        "priority": "critical",
        "expected_keywords": ["shipped"],
        "expected_tools": [{"name": "find_order", "arguments": {"id": 7}}],
        "expected_fields": {"total": 3.1},
        "metadata": {"by": "us"},
    }
    yield b"\0" + json.dumps(case).encode()
    yield b"\0" + json.dumps({"cases": [{"turns": ["Hi", case], "file": None}]}).encode()
    yield b"\0" + json.dumps({"file": "input.jsonl", "recording": "a.jsonl"}).encode()
    yield b"\1" + (ROOT / "examples/shop/golden.csv").read_bytes()[:1200]
    yield b"\2cases:\n- &a {input: Hi, expected: {a: 1.50}}\n- <<: *a\n  id: 2\n  rubric: |\n    x"


def config_seeds():
    for page in sorted(ROOT.glob("docs/*.md")):
        for block in page.read_text().split("```toml\n")[1:]:
            yield block.partition("```")[0].encode()


TARGETS = {
    "protobuf": (
        lambda data: request(data, as_json=False),
        lambda: (as_protobuf(record) for record, _ in recorded_requests()),
    ),
    "json": (
        lambda data: request(data, as_json=True),
        lambda: (line for _, line in recorded_requests()),
    ),
    "trace_file": (trace_file, trace_file_seeds),
    "case_file": (case_file, case_file_seeds),
    "config": (config, config_seeds),
    "time": (time, lambda: (b"2026-03-18T09:00:00.5+02:00", b"now-6h", b"1790000000.25")),
}


def with_odd_value(value, draw):
    """One value is replaced, also inside JSON that a string holds. Changed bytes seldom do that."""
    if isinstance(value, str) and value[:1] in ("[", "{") and draw.random() < 0.9:
        return json.dumps(with_odd_value(json.loads(value), draw))
    if not (isinstance(value, dict | list) and value) or draw.random() < 0.04:
        return draw.choice(ODD)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    (key,) = draw.choices(keys, [len(str(value[key])) ** 0.7 + 1 for key in keys])
    value[key] = with_odd_value(value[key], draw)
    return value


def mutate(data, size, seed):
    draw = random.Random(seed)
    head = data[:1] if data[1:2] == b"{" else b""
    if draw.random() < 0.3 and (settings := list(re.finditer(rb"(?<== ).*", data))):  # TOML.
        start, end = draw.choice(settings).span()
        return (data[:start] + json.dumps(draw.choice(ODD)).encode() + data[end:])[:size]
    if draw.random() < 0.6:
        with contextlib.suppress(ValueError, RecursionError):
            changed = with_odd_value(json.loads(data[len(head) :]), draw)
            return (head + json.dumps(changed).encode())[:size]
    return atheris.Mutate(data, size)


def main(name, folder, seconds="60"):
    target, seeds = TARGETS[name]
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        if len(seed) <= MAX_BYTES:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    seen = set()

    def attempt(data):
        try:
            target(data)
        except InputError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := (type(error), frames[-1].filename, frames[-1].lineno)) not in seen:
                seen.add(place)
                path = Path(folder, f"fault-{name}-{hashlib.sha1(data).hexdigest()[:8]}")
                path.write_bytes(data)
                print(f"FAULT {path}\n{traceback.format_exc(limit=-4)[:2000]}", flush=True)

    limits = [f"-max_total_time={seconds}", f"-max_len={MAX_BYTES}", "-timeout=20"]
    reports = [f"-artifact_prefix={folder}/", "-print_final_stats=1", "-verbosity=0"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *reports], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
