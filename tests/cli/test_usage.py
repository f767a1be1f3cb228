"""Help, the version, and what is said of a configuration that is wrong."""

import itertools
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from goldspan_cli.terminal.paths import check_outputs
from goldspan_collector.config import Config
from goldspan_files.config import TABLES, load_config
from goldspan_replay.config import EvalConfig
from goldspan_traces import InputError
from goldspan_traces.otlp.codec import encode_json
from support import otlp
from support.servers.endpoint import serving

HELP = """
import contextlib, sys
from goldspan_cli.main import _EXTRAS, main

for sys.argv[1:] in (["--help"], ["eval", "--help"], ["serve", "--help"]):
    with contextlib.suppress(SystemExit):
        main()
# Typer itself loads rich and pydantic.
heavy = {*" ".join(_EXTRAS.values()).split(), "opentelemetry"} - {"typer", "rich", "pydantic"}
print(sorted(heavy.intersection(sys.modules)), file=sys.stderr)
"""


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    assert (done.stdout.count("Usage:"), done.stderr) == (3, "[]\n")


def test_the_version_is_one_line(goldspan):
    done = goldspan("--version")
    assert (done.returncode, done.stdout) == (0, f"goldspan {version('goldspan')}\n")


def test_a_group_without_its_command_names_the_commands(goldspan):
    done = goldspan("alerts")
    assert (done.returncode, done.stderr) == (2, "goldspan: alerts needs one of: list, accept\n")


def test_a_wrong_flag_leads_to_the_commands_help(goldspan):
    done = goldspan("alerts list --fired")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.endswith("(see `goldspan alerts list --help`)\n")
    assert "--firing" in goldspan("alerts list -h").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval cases.csv --agent a:b --report ./cases.csv", "would be overwritten"),
        ("replay t.jsonl --agent a:b --report r --junit r", "would be overwritten"),
        ("compare cases.csv --agent a:b --junit cases.csv/r.xml", "cannot be written"),
        (f"grounding train cases.csv --out {'long' * 99}", "too long"),
        ("export --out .", "is a folder"),
        ("eval cases.csv --agent a:b --max-cost -1", "goldspan: --max-cost: "),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(goldspan, tmp_path, command, message):
    (tmp_path / "cases.csv").write_text("input\nhi\n")
    done = goldspan(command)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


@pytest.mark.parametrize("answer", ["ok", {"ok": True}, [], (302, {}, {"location": "/sign-in"})])
def test_what_is_no_collector_is_named_and_not_exported(goldspan, tmp_path, answer):
    with serving(lambda _: answer) as other:
        for command in ("export --out runs.jsonl", "alerts list", "reprice", "failures"):
            done = goldspan(f"{command} --collector", other.url)
            assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
            assert "not as a collector does" in done.stderr


def test_import_waits_while_the_collector_is_busy(goldspan, tmp_path):
    (tmp_path / "run.jsonl").write_text(next(encode_json(otlp.records(otlp.agent("Hi", "Hello")))))
    statuses = iter((429, 200))
    with serving(lambda _: (next(statuses), {}, {"goldspan-collector": "1"})) as busy:
        done = goldspan("import run.jsonl --collector", busy.url)
    assert (done.returncode, done.stdout, len(busy.requests)) == (0, "Imported 1 trace.\n", 2)


def test_help_shows_a_flag_without_a_value_and_a_summary_whole(goldspan):
    assert "bool" not in goldspan("eval --help").stdout
    assert "..." not in goldspan("--help").stdout.partition("Commands:")[2]


def test_one_file_serves_every_command():
    assert set(TABLES) == {*Config.model_fields, *EvalConfig.model_fields}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sampling]\nbudget = 1", "sampling: unknown key 'budget'; did you mean 'daily_budget_u"),
        ("[runs]\nsettle-seconds = 1", "did you mean 'settle_seconds'?"),
        ("[redaction]\nemail = true", "redaction: unknown key 'email'"),
        ('[prices."a.b"]\ninptu = 1', "prices.a.b: unknown key 'inptu'"),
        ("[monitors.limits]\nrate = {}", "limits: unknown key 'rate'; did you mean 'rates'?"),
        ("[[alerts.webhooks]]\nuri = 'x'", "webhooks.0: unknown key 'uri'; did you mean 'url'?"),
        ("[gate]\n[judge]\nxyz = 1", "judge: unknown key 'xyz'; known: "),
        ("[judge]\ndaily_budget_usd = 1", "judge: unknown key 'daily_budget_usd'"),
        ("settle_seconds = 1", "The key 'settle_seconds' is under no table"),
        ("[limits]\ndaily_cost_usd = 1", "unknown table 'limits'"),
        ("[scorer.x]\nuse = 'a:b'", "unknown table 'scorer'; did you mean 'scorers'?"),
        ("[redaction]\npatterns = ['a{99999999999}']", "is not a regular expression"),
        pytest.param("[runs]\nx = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("[runs]\nsettle_seconds = " + "9" * 5000, "not valid TOML", id="long"),
    ],
)
def test_a_wrong_key_is_named_with_its_table(tmp_path, text, message):
    (tmp_path / "goldspan.toml").write_text(text)

    with pytest.raises(InputError) as refusal:
        load_config(tmp_path / "goldspan.toml", Config)

    assert message in str(refusal.value)


ODD = ["true", "-1", "nan", "1e308", str(2**64), '""', '"\\u0000"', '"http://["', "2026-01-02"]
ODD += ["[]", "[[]]", '[""]', "[{}]", "{}", "{ a = {} }"]


@pytest.mark.parametrize("model", [Config, EvalConfig])
def test_any_value_under_any_key_is_taken_or_refused_with_its_table(tmp_path, model):
    path, refusals = tmp_path / "goldspan.toml", []
    for table, defaults in model().model_dump().items():
        for key, value in itertools.product(defaults or ["name"], ODD):
            path.write_text(f"[{table}]\n{key} = {value}")
            try:
                load_config(path, model)
            except InputError as error:
                refusals.append((str(error), f"{path}: {table}"))

    assert len(refusals) > 300
    assert [message for message, start in refusals if not message.startswith(start)] == []


def test_a_stream_takes_several_reports_and_a_file_one(tmp_path):
    check_outputs(*map(Path, ["/dev/null", "/dev/null", "/dev/stdout", "/dev/stderr"]))
    with pytest.raises(InputError, match="given twice"):
        check_outputs(tmp_path / "report", tmp_path / "report")
