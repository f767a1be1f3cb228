"""The one table of column names, for every command that reads rows.

It covers goldspan's own names and those of ragas, deepeval, OpenAI evals, LangSmith and promptfoo.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from goldspan_files.rows.row import Row, snake_case, unpacked
from goldspan_scorers.cases.case import EXPECTATIONS
from goldspan_scorers.cases.cells import reply_text
from goldspan_traces import InputError

# For each field, groups of names in order of precedence. The first group that a row has is read,
# and the columns of later groups keep their own names.
_COLUMNS: dict[str, tuple[str, ...]] = {
    "id": ("id case_id",),
    "input": (
        *("input question query", "user_input", "inputs", "messages"),
        *("text", "utterance", "sentence", "message", "prompt"),
    ),
    "output": (
        *("output", "actual_output", "response"),
        *("completion", "output_text", "__provider_output"),
    ),
    "golden_output": (
        "golden_output expected_output expected_answer golden_answer ground_truth",
        *("ground_truths", "reference_outputs", "reference_output", "reference_answer"),
        *("expected_response", "correct_answer", "accepted_answers", "answers"),
        *("ideal", "reference"),
    ),
    "context": (
        "retrieval_context retrieved_contexts context contexts documents source_documents",
        "reference_contexts",
    ),
    "document_ids": ("document_ids", "retrieved_context_ids"),
    "expected_documents": ("expected_documents", "reference_context_ids"),
    "tool_calls": ("tool_calls", "tools_called"),
    "expected_tools": ("expected_tools", "reference_tool_calls", "expected_tool_calls"),
    "assertions": ("assertions assert",),
    "metadata": ("metadata", "additional_metadata"),
}
_GROUPS = {key: [group.split() for group in groups] for key, groups in _COLUMNS.items()}
ALIASES = {name: key for key, groups in _GROUPS.items() for group in groups for name in group}
# These hold what the agent said in a row that has no other output, and else what it should say.
_ANSWER_COLUMNS = ("answer", "outputs")
# Objects whose keys stand for columns, in OpenAI's Evals API and in promptfoo.
_WRAPPERS = ("item", "sample", "vars")
# LangSmith's CSV spreads each of its objects over columns such as `input_question`.
_SPREAD = {
    "inputs": re.compile(r"inputs?_(?!token)(\w+)"),
    "outputs": re.compile(r"outputs?_(?!token)(\w+)"),
    "reference_outputs": re.compile(r"reference_outputs?_(\w+)"),
}
# Columns that hold neither evidence nor an expectation, so that ignoring them needs no mention.
_DESCRIPTIVE = re.compile(
    r"notes?|comments?|description|name|tags?|authors?|owner|date|\w+_(at|id)|source_file|unnamed_0"
    r"|persona_name|query_style|query_length|synthesizer_name|\w*token_(count|cost)|multimodal"
    r"|__(description|metric|metadata\w*|index\w*)"
)


def _names_of(key: str) -> list[str]:
    return [name for group in _GROUPS[key] for name in group]


# In an example's outputs, the keys that hold the answer, and those that are columns of their own.
_ANSWERS = {"answer", "expected", *_names_of("output"), *_names_of("golden_output")}
_ANSWERS -= {"reference"}
_LIFTED = {*EXPECTATIONS, "tool_calls"} - {"golden_output"}
# The patterns by which a header is recognised.
ANY_INPUT = "|".join([*_names_of("input"), r"inputs?_\w+|item|vars|__expected\d*"])
ANY_OUTPUT = "|".join([*_names_of("output"), *_ANSWER_COLUMNS])


def standardise(row: Row, *, has_output: bool) -> Row:
    """The row with goldspan's names for its columns.

    `has_output` is true for a row that holds what the agent said, and false for a case.
    """
    values = dict(row.values)
    if not _has(values, "input"):
        _unwrap(values)
    if values.keys().isdisjoint(set(_names_of("input")) - {"inputs"}):
        _read_langsmith(values)
    _place_answer(row, values, has_output)
    if values.get("expected") is not None:
        is_object = isinstance(unpacked(values["expected"]), dict)
        _rename(row, values, ["expected"], "expected_fields" if is_object else "golden_output")
    needs_input = not (values.get("turns") or values.get("file"))
    for key, groups in _GROUPS.items():
        if key == "input" and not needs_input:
            groups = groups[:1]
        if key == "context" and not has_output and values.get(key):
            continue  # The case says what to give to the agent.
        for group in groups:
            if names := [name for name in group if name in values]:
                _rename(row, values, names, key)
                break
    if needs_input and "input" not in values:
        _read_variables(row, values)
    if needs_input and not has_output and "input" not in values:
        found = ", ".join(map(repr, values))[:200]
        raise InputError(f"{row.where}: There is no 'input'; found {found}.")
    return replace(row, values=values)


def unread_columns(names: Iterable[str]) -> Iterator[str]:
    """Yields a warning if any of these columns, which nothing reads, could matter."""
    if unread := [repr(name) for name in dict.fromkeys(names) if not _DESCRIPTIVE.fullmatch(name)]:
        columns = "the column" if len(unread) == 1 else "the columns"
        yield f"No built-in scorer reads {columns} {', '.join(unread[:20])}."


def _has(values: dict[str, Any], key: str) -> bool:
    return any(ALIASES.get(name) == key for name in values)


def _unwrap(values: dict[str, Any]) -> None:
    for name in _WRAPPERS:
        if isinstance(values.get(name), dict):
            for key, value in values.pop(name).items():
                values.setdefault(snake_case(key), value)


def _read_langsmith(values: dict[str, Any]) -> None:
    """Takes the question, the answer and the context out of an example's objects."""
    for name, pattern in _SPREAD.items():
        parts = {key: found[1] for key in values if (found := pattern.fullmatch(key))}
        if parts and name not in values and not (name == "outputs" and "output" in values):
            values[name] = {part: values.pop(key) for key, part in parts.items()}
        if "inputs" not in values:
            return
        if not isinstance(given := unpacked(values.get(name)), dict):
            continue
        inner = {}
        for key, value in given.items():
            column = ALIASES.get(snake_case(key), snake_case(key))
            if (column == "context" and len(given) > 1) or (name != "inputs" and column in _LIFTED):
                values.setdefault(snake_case(key), value)
            elif not (key == "tools" and not value):  # A chat's inputs have this key, used or not.
                inner[key] = value
        answers = [key for key in inner if key in _ANSWERS]
        if name != "inputs" and answers:
            values[name] = inner.pop(answers[0])
            values.update({f"{name}_{key}": value for key, value in inner.items()})
        else:
            values[name] = next(iter(inner.values())) if len(inner) == 1 else inner or None
        if name != "inputs":
            values[name] = reply_text(values[name])


def _place_answer(row: Row, values: dict[str, Any], has_output: bool) -> None:
    name = next((name for name in _ANSWER_COLUMNS if name in values), None)
    if name is None:
        return
    # In older ragas files and in LangSmith's experiments, the reference stands beside it.
    references = ("ground_truth", "ground_truths") if name == "answer" else ("reference_outputs",)
    if not _has(values, "output") and (has_output or any(map(values.get, references))):
        _rename(row, values, [name], "output")
    elif (name == "answer" and not has_output) or not _has(values, "golden_output"):
        _rename(row, values, [name], "golden_output")


def _rename(row: Row, values: dict[str, Any], names: list[str], key: str) -> None:
    """Joins columns that mean the same. Only evidence may differ from one to the other."""
    given = []
    for name in dict.fromkeys([*names, key]):
        if (value := values.pop(name, None)) is not None and value not in given:
            given.append(value)
    if len(given) > 1 and key == "context":
        lists = [unpacked(one) if isinstance(unpacked(one), list) else [one] for one in given]
        given = [[passage for passages in lists for passage in passages]]
    if len(given) > 1:
        raise InputError(f"{row.where}: {key!r} is given twice, under two names.")
    values[key] = given[0] if given else None


def _read_variables(row: Row, values: dict[str, Any]) -> None:
    """promptfoo's variables have any names. One is the input, and several are an object."""
    names = row.values.get("vars")
    if names is None and any(key.startswith("__expected") for key in values):
        names = {key: None for key in values if not key.startswith("__")}
    if isinstance(names, dict):
        own = [name for name in names if snake_case(name) in values.keys() - _GROUPS.keys()]
        variables = {name: values.pop(snake_case(name)) for name in own}
        values["input"] = variables[own[0]] if len(own) == 1 else variables or None
