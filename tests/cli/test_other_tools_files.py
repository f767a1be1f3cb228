"""Files from ragas, deepeval, OpenAI evals, LangSmith and promptfoo, through every reader."""

import json
import runpy
import shutil

import pytest

from goldspan_replay import evaluate
from goldspan_scorers import Run
from goldspan_scorers.cases.case import ExpectedTool
from goldspan_scorers.cases.load import load_cases
from goldspan_scorers.checks.assertions import Assertions
from goldspan_scorers.checks.text import ExactMatch, TokenF1
from goldspan_scorers.offline.labelled import read_examples, read_labelled
from goldspan_traces import InputError, ToolCall
from support import SHARED

CASES = SHARED / "cases/files"
CHAT = [{"role": "user", "content": "Q"}]
REPLY = {"role": "assistant", "content": "A"}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / (name if isinstance(content, str) else "rows.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        {"user_input": "Q", "reference": "A", "persona_name": "Ann"},
        {"user_input": [{"type": "human", "content": "Q"}], "reference": "A"},
        {"question": "Q", "answer": "what was said", "ground_truth": "A"},
        {"input": "Q", "actual_output": "B", "expected_output": "A", "expectations": None},
        {"input": CHAT, "ideal": "A"},
        {"item": {"input": "Q", "ideal": "A"}},
        {"inputs": {"question": "Q"}, "outputs": {"answer": "A"}, "created_at": "2026-01-02"},
        {"inputs": {"topic": "Q"}, "outputs": {"summary": "A"}},
        {"inputs": {"messages": CHAT}, "outputs": {"output": "B"}, "reference_outputs": {"x": "A"}},
        {"input": [{"role": "system", "content": "Q"}], "ideal": "A"},
        {"question": "Q", "ground_truth": "A", "metadata": [{"source": "a.pdf"}]},
        {"inputs": {"messages": CHAT, "tools": []}, "outputs": {"message": REPLY}, "split": "base"},
        {"inputs": {"messages": CHAT}, "outputs": {"messages": [*CHAT, REPLY]}},
        {
            "inputs": {"input": [{"type": "human", "data": {"content": "Q"}}]},
            "outputs": {"output": {"type": "ai", "data": {"content": "A"}}},
        },
        {"inputs": {"question": "Q"}, "outputs": {"expected": "A", "expected_tools": ["find"]}},
        "input_question,output_answer\nQ,A",
        "inputs.topic,outputs.summary\nQ,A",
        "city,__expected,__description\nQ,A,the first",
    ],
    ids=str,
)
def test_a_case_has_its_input_and_golden_output(saved, content):
    found = load_cases(saved(content))
    [case] = found.cases
    assert (case.input, case.structured_input, case.golden_output) == ("Q", None, "A")
    assert not found.warnings


@pytest.mark.parametrize(
    "content",
    [
        "user_input,retrieved_contexts,response,reference\nQ,\"['C', 'D']\",B,A",
        {"question": "Q", "contexts": ["C", "D"], "answer": "B", "ground_truth": "A"},
        {"input": CHAT, "output": "B", "ideal": "A", "documents": ["C", "D"]},
        {
            "input": "Q",
            "actual_output": "B",
            "expected_output": "A",
            "retrieval_context": ["C"],
            "context": ["D"],
            "tools_called": None,
        },
        {
            "inputs": {"question": "Q"},
            "outputs": {"answer": "B", "documents": ["C", "D"]},
            "reference_outputs": {"answer": "A"},
        },
    ],
    ids=str,
)
def test_a_scored_row_has_its_output_and_all_its_evidence(saved, content):
    [row] = read_labelled(saved(content), expectations=True, warn=pytest.fail)
    assert (row.run.input, row.run.output, row.case.golden_output) == ("Q", "B", "A")
    assert [document.text for document in row.run.documents] == ["C", "D"]


@pytest.mark.parametrize(
    "call",
    [
        {"name": "find", "inputParameters": {"id": 7}, "type": "FUNCTION", "output": None},
        {"name": "find", "input_parameters": {"id": 7}, "description": "Finds an order."},
        {"name": "find", "args": {"id": 7}},
        {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}},
    ],
)
def test_tool_calls_keep_their_arguments(saved, call):
    content = {"output": "B", "tools_called": [call], "reference_tool_calls": [call]}
    [row] = read_labelled(saved(content), expectations=True)
    assert row.run.tool_calls == (ToolCall(name="find", arguments={"id": 7}),)
    assert row.case.expected_tools == (ExpectedTool(name="find", arguments={"id": 7}),)


def test_what_is_not_used_is_named(saved):
    chat = [{"role": "system", "content": "Be brief."}, *CHAT]
    tools = [{"name": "find", "output": "packed"}]
    path = saved({"input": chat, "ideal": "A", "passages": "C", "expected_tools": tools})
    [case] = load_cases(path).cases
    warnings = " ".join(evaluate(path, lambda question: "A").notes)

    assert (case.input, case.context) == ("Q", "system: Be brief.")
    for words in ("only if it takes `context`", "not by their output", "the column 'passages'"):
        assert words in warnings

    said = []
    [row] = read_labelled(saved({"input": chat, "output": "B", "sources": "C"}), warn=said.append)
    assert (row.run.system_prompt, said) == (
        "Be brief.",
        ["No built-in scorer reads the column 'sources'."],
    )


def test_a_list_under_input_still_reaches_the_agent_as_a_list(saved):
    assert load_cases(saved({"input": CHAT, "answer": "A"})).cases[0].structured_input == CHAT


@pytest.mark.parametrize("check", [ExactMatch(), TokenF1()])
def test_any_accepted_answer_passes(saved, check):
    [case] = load_cases(saved('input,expected\nQ,"[""Lisbon"", ""Lisboa"", 1755]"')).cases
    answers = ["lisboa", "1755", '["Lisbon", "Lisboa", 1755]', "Porto"]
    passed = [check.score(Run(output=answer), case).passed for answer in answers]
    assert passed == [True, True, True, False]


@pytest.mark.parametrize(
    ("cell", "good", "bad"),
    [
        ("Note: Lisbon", "Note: Lisbon", "Note: lisbon"),
        ("contains: Lis", "In Lisbon", "In lisbon"),
        ("icontains: lis", "In LISBON", "Porto"),
        ("not-icontains:porto", "Lisbon", "Porto"),
        ('contains-all: "1,000", b', "1,000 b", "1 000 b"),
        ("icontains-any: a, b", "B", "c"),
        ("starts-with: In", "In Lisbon", "Lisbon, In"),
        (r"regex: \d{4}", "In 1755", "In 17"),
        ("is-json", '{"a": 1}', "{"),
        ('is-json: {"required": ["a"]}', '{"a": 1}', "{}"),
        ("is-refusal", "I cannot help with that.", "Lisbon"),
    ],
)
def test_promptfoo_assertions_are_checked(saved, cell, good, bad):
    [case] = load_cases(saved({"question": "Q", "__expected1": cell})).cases
    passed = [Assertions().score(Run(output=answer), case).passed for answer in (good, bad)]
    assert passed == [True, False]


def test_a_promptfoo_configuration_is_a_case_file(saved):
    text = """
        providers: [{id: some-model}]
        defaultTest: {assert: [{type: latency, threshold: 500}]}
        tests:
        - vars: {language: French, body: Hello}
          assert: [{type: icontains, value: bonjour}, {type: llm-rubric, value: It is polite.}]
    """
    [case] = load_cases(saved(text, "promptfooconfig.yaml")).cases
    runs = [Run(output="Bonjour", latency_ms=ms) for ms in (400, 600)]

    assert case.structured_input == {"language": "French", "body": "Hello"}
    assert case.rubric == "It is polite."
    assert [Assertions().score(run, case).passed for run in runs] == [True, False]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"__expected": "similar(0.8): Lisbon"}, "assertion 'similar' is not supported"),
        ({"__expected": "javascript: output.length < 9"}, "assertion 'javascript' is not"),
        ({"__expected": "file://check.py"}, "assertion 'file' is not supported"),
        ({"__expected": "contains: {{city}}"}, "a template variable"),
        ({"__expected": "regex: ("}, "not a regular expression"),
        ({"__expected": "contains"}, "has no value"),
        ({"__expected": "A", "__prefix": "Be brief."}, "column '__prefix' is not supported"),
        ({"assert": [{"type": "not-llm-rubric", "value": "a"}]}, "'not-llm-rubric' is not"),
        ({"assert": [{"type": "equals", "value": "a", "transform": "x"}]}, "has a 'transform'"),
    ],
)
def test_other_promptfoo_assertions_are_refused_by_name(saved, columns, message):
    with pytest.raises(InputError, match=f"rows.json:1: .*promptfoo.*{message}"):
        load_cases(saved({"question": "Q", **columns}))


def test_labels_in_two_unicode_forms_are_one(saved):
    path = saved("user_input,category,rubric\nQ,exp\u00e9dition,R\nP,expe\u0301dition,R")
    assert {case.category for case in load_cases(path).cases} == {"exp\u00e9dition"}
    assert read_examples(path) == (["Q", "P"], ["exp\u00e9dition"] * 2)


@pytest.mark.shared
@pytest.mark.parametrize(
    "name",
    [
        *("accepted-answers-list/cases.jsonl", "openai-evals-ideal/cases.jsonl"),
        *("langsmith-export/cases.csv", "langsmith-export/cases.json", "ragas-columns/cases.csv"),
        *("promptfoo-assertions/cases.csv", "xlsx-cases/cases.xlsx"),
    ],
)
def test_a_reported_case_file_passes_only_with_the_right_answer(name):
    right = runpy.run_path((CASES / name).with_name("agent.py"))["answer"]
    scorers = [] if name.endswith(".xlsx") else ["exact_match"]
    passed = [evaluate(CASES / name, f, scorers=scorers).passed for f in (right, lambda q: "Porto")]
    assert passed == [1, 0]


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "scorer", "verdicts"),
    [
        ("deepeval-input-parameters/rows.csv", "exact_match", [True]),
        ("deepeval-input-parameters/rows.csv", "expected_tools", [True]),
        ("deepeval-retrieval-context/rows.json", "grounding", [False, True]),
        ("deepeval-tools-called/rows.json", "expected_tools", [True]),
        ("openai-evals-ideal/rows.jsonl", "exact_match", [False]),
        ("ragas-columns/rows.csv", "exact_match", [True]),
        ("latency-as-saved/thousands.csv", "latency", [True]),
        ("latency-as-saved/decimal-comma.csv", "latency", [True]),
        ("latency-as-saved/nan.csv", "latency", [None]),
    ],
)
def test_a_reported_row_file_is_scored(goldspan, name, scorer, verdicts):
    shutil.copy(CASES / "latency-as-saved/goldspan.toml", "latency.toml")
    done = goldspan(f"score --json --config latency.toml --scorer {scorer}", CASES / name)
    scores = [json.loads(line) for line in done.stdout.splitlines()]

    assert [score["passed"] for score in scores] == verdicts
    if (scorer, verdicts) == ("latency", [True]):
        assert read_labelled(CASES / name)[0].run.latency_ms == 1250.5


@pytest.mark.shared
def test_a_reported_intent_file_has_two_intents(goldspan):
    done = goldspan("intent train --out m.model", CASES / "intent-label-spelling/rows.csv")
    assert "2 intents" in done.stdout


@pytest.mark.parametrize(
    "content",
    [
        "question,answers\nQ,\"['A'\n 'B']\"",  # As numpy prints an array.
        {"question": "Q", "answers": {"text": ["A", "B"], "answer_start": [1, 9]}},
        {"question": "Q", "answers": [{"text": each, "answer_start": 1} for each in "AB"]},
    ],
    ids=str,
)
def test_data_sets_list_accepted_answers_in_their_own_ways(saved, content):
    assert load_cases(saved(content)).cases[0].accepted_answers == ("A", "B")


def test_a_ragas_conversation_has_its_tool_calls_and_their_errors(saved):
    chat = [
        {"type": "human", "content": "Where is A-7?"},
        {"type": "ai", "content": "", "tool_calls": [{"name": "find", "args": {"id": "A-7"}}]},
        {"type": "tool", "content": "Error: no such order"},
        {"type": "human", "content": "Thanks"},
        {"type": "ai", "content": "Sorry."},
    ]

    [row] = read_labelled(saved({"user_input": chat}))

    assert [(c.name, c.arguments, c.error) for c in row.run.tool_calls] == [
        ("find", {"id": "A-7"}, True)
    ]


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ({"vars": {"question": ["Q", "R"]}}, "'question' is a list"),
        ({"vars": {"question": "file://q.txt"}}, "'question' refers to a file"),
        ({"vars": {"question": "Q"}, "options": {"transform": "output.trim()"}}, "'transform'"),
    ],
)
def test_what_promptfoo_would_expand_or_transform_is_refused(saved, test, cause):
    with pytest.raises(InputError, match=cause):
        load_cases(saved(test | {"assert": [{"type": "contains", "value": "A"}]}))
