"""The real Claude Code, Gemini CLI and Codex, recorded against a scripted model.

Each was asked for a port. It read one file that exists and one that does not, and then answered.
Both model calls had 1,000 input tokens (400 cached), and 20 and 30 output tokens. "content" has the
switches for text on, "default" has them off, and in "down" the model refuses the request. Paths,
prompts of the agents' own and attributes of the machine were removed.
"""

from pathlib import Path

import pytest

from goldspan_traces.assembly.assemble import assemble_runs
from goldspan_traces.otlp.files import read_traces
from goldspan_traces.prices import Prices

QUESTION, ANSWER = "Which port does the app listen on?", "The app listens on port 8080."


def runs_of(name):
    path = Path(__file__).parent / "recorded/coding-agents" / f"{name}.jsonl.gz"
    runs = [run for trace in read_traces(path) for run in assemble_runs(trace, Prices())]
    return sorted(runs, key=lambda run: run.start_ns)


def usage_of(run):
    return run.llm_calls, run.input_tokens, run.cache_read_tokens, run.output_tokens


def test_claude_code_gives_the_turn_with_its_text_and_its_failed_tool():
    (run,) = runs_of("claude-code-2.1-content")

    assert (run.input, run.output, run.error) == (QUESTION, ANSWER, False)
    assert usage_of(run) == (2, 2000, 800, 50)
    assert run.cost_usd == pytest.approx(0.00074 + 0.00079)  # What it reports itself.
    found, missing = run.tool_calls
    assert (found.name, found.arguments) == ("Read", {"file_path": "/app/config.txt"})
    assert (found.result, found.error) == ("port = 8080\n", False)
    assert missing.error
    assert missing.error_message.startswith("File does not exist.")


@pytest.mark.parametrize("name", ["claude-code-2.1-default", "codex-0.177-default"])
def test_a_placeholder_for_text_is_not_the_text(name):
    (run,) = runs_of(name)

    assert (run.input, run.output) == (None, None)
    assert usage_of(run) == (2, 2000, 800, 50)
    assert len(run.tool_calls) == 2


@pytest.mark.parametrize("name", ["claude-code-2.1-down", "gemini-cli-0.72-down"])
def test_a_refused_request_fails_the_run(name):
    (run,) = runs_of(name)

    assert (run.error, run.llm_calls, run.unpriced_calls) == (True, 1, 0)
    assert "The model is not available." in run.error_message


def test_codex_gives_the_turn_with_its_prompt_and_its_commands():
    (run,) = runs_of("codex-0.177-content")

    assert (run.input, run.model, run.agent) == (QUESTION, "gpt-5", "codex")
    assert usage_of(run) == (2, 2000, 800, 50)
    assert run.cost_usd == pytest.approx(0.0021)
    assert run.session_id
    assert [call.arguments["cmd"] for call in run.tool_calls] == [
        "cat config.txt",
        "cat missing.txt",
    ]
    assert run.tool_calls[0].result.endswith("port = 8080\n")
    assert [call.error for call in run.tool_calls] == [False, True]


def test_gemini_cli_makes_a_trace_of_each_model_call():
    first, last = runs_of("gemini-cli-0.72-content")

    assert first.session_id == last.session_id is not None
    assert (first.input, first.output, first.tool_calls) == (QUESTION, None, ())
    assert (last.input, last.output) == (QUESTION, ANSWER)
    assert [(call.name, call.error) for call in last.tool_calls] == [
        ("read_file", False),
        ("read_file", True),
    ]
    assert first.input_tokens == last.input_tokens == 1000


def test_gemini_cli_by_default_records_neither_text_nor_tokens():
    runs = runs_of("gemini-cli-0.72-default")

    assert [(run.input, run.output, run.input_tokens) for run in runs] == [(None, None, None)] * 2
