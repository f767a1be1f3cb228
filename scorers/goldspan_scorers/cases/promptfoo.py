"""Reading promptfoo's assertions: `assert` lists, and the `__expected` columns of its CSV."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from goldspan_files.rows.row import Row, snake_case, unpacked
from goldspan_scorers.cases.case import Assertion
from goldspan_scorers.cases.columns import ALIASES
from goldspan_scorers.checks.assertions import TYPES, compile_assertion
from goldspan_traces import InputError

_RUBRICS = ("llm-rubric", "model-graded-closedqa", "g-eval", "grade")
_FACTS = ("factuality", "model-graded-factuality")
# A cell is "type(threshold): value". One that starts with no known type is the expected answer.
_OTHER_TYPES = (
    r"similar[\w:-]*?|javascript|python|ruby|fn|eval|file|webhook|levenshtein|bleu|gleu|meteor|pi"
    r"|classifier|moderation|guardrails|human|perplexity|perplexity-score|rouge-\w|select-best"
    r"|(?:is|contains|context|answer|conversation|trace|tool|search|max|finish|word|skill)-[\w-]+"
    r"|trajectory:[\w-]+|assert-set"
)
_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join([*TYPES, *_RUBRICS, *_FACTS])}|{_OTHER_TYPES}))"
    r"(?:\(([\d.]+)\))?(?::(.*))?",
    re.DOTALL,
)
# These change the prompt or the verdict in ways that goldspan does not follow.
_UNSUPPORTED_COLUMNS = re.compile(r"__(prefix|suffix|threshold|config\w*)")
_LIST_ITEM = re.compile(r'"((?:[^"]|"")*)"|([^,\s][^,]*)')


def with_assertions(row: Row) -> Row:
    """The row with `assertions` as a tuple. Those that need the judge become its own fields."""
    values = {key: value for key, value in row.values.items() if not key.startswith("__expected")}
    assertions, rubrics = [], [row.text("rubric")]
    for item in _items(row):
        kind, value = str(item.get("type")), item.get("value", item.get("threshold"))
        _refuse_unsupported(row, item, kind, value)
        if kind in _RUBRICS:
            rubrics += map(str, value if isinstance(value, list) else [value])
        elif kind in _FACTS:
            rubrics.append(f"The answer is consistent with this fact: {value}")
        else:
            assertions.append(_checked(row, Assertion(type=kind, value=value)))
        if item.get("plain") and values.get("golden_output") is None:
            values["golden_output"] = value
    if len(rubrics) > 1:
        values["rubric"] = "\n".join(filter(None, rubrics))
    return replace(row, values=values | {"assertions": tuple(assertions)})


def refuse_indirect_variables(row: Row) -> None:
    """promptfoo reads a variable from the file that it names, and repeats a test for a list."""
    variables = row.values.get("vars")
    if not isinstance(variables, dict):
        return
    for name, value in variables.items():
        is_input = len(variables) == 1 or ALIASES.get(snake_case(str(name))) == "input"
        if is_input and isinstance(value, list) and all(isinstance(each, str) for each in value):
            problem = "is a list. Write a test for each of its values"
        elif isinstance(value, str) and value.startswith("file://"):
            problem = "refers to a file. Write its value out"
        else:
            continue
        raise InputError(f"{row.where}: The promptfoo variable {str(name)[:40]!r} {problem}.")


def _items(row: Row) -> Iterator[dict[str, Any]]:
    defaults = row.wrapper.get("defaultTest") or {}
    if not isinstance(defaults, dict) or defaults.keys() - {"assert", "description", "metadata"}:
        raise InputError(
            f"{row.where}: Of promptfoo's defaultTest, only `assert` is read. "
            "Move its variables into the tests, and remove its other settings."
        )
    options = row.values.get("options")
    if row.values.get("assertions") and isinstance(options, dict) and options.get("transform"):
        raise InputError(f"{row.where}: promptfoo's 'transform' is not supported. Remove it.")
    for given in (unpacked(row.values.get("assertions")), defaults.get("assert")):
        for item in given if isinstance(given, list) else [given] if given else []:
            yield item if isinstance(item, dict) else _parse_cell(str(item))
    for key in row.values:
        if key.startswith("__expected") and row.text(key):
            yield _parse_cell(row.need(key))
        elif _UNSUPPORTED_COLUMNS.fullmatch(key) and row.text(key):
            raise InputError(
                f"{row.where}: promptfoo's column {key!r} is not supported. Remove it."
            )


def _parse_cell(cell: str) -> dict[str, Any]:
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell, "plain": True}
    kind, threshold, value = found[1], found[2], (found[3] or "").strip()
    if kind.endswith(("-all", "-any")):
        items = [
            quoted.replace('""', '"') or bare.strip() for quoted, bare in _LIST_ITEM.findall(value)
        ]
        return {"type": kind, "value": items}
    return {"type": kind, "value": value or threshold}


def _refuse_unsupported(row: Row, item: dict[str, Any], kind: str, value: Any) -> None:
    problem = None
    if kind.removeprefix("not-") not in TYPES and kind not in (*_RUBRICS, *_FACTS):
        problem = (
            f"is not supported. The supported ones are {', '.join(TYPES)} (each also with not-), "
            "llm-rubric and factuality. For others, write a scorer and name it with --scorer"
        )
    elif setting := next((key for key in ("transform", "config") if item.get(key)), None):
        problem = f"has a {setting!r}, which is not supported"
    elif item.get("weight") == 0:
        problem = "has the weight 0, but every assertion must hold. Remove it"
    elif re.search(r"file://|\{\{.+\}\}|\{%", json.dumps(value, indent=1)):
        problem = "refers to a file or a template variable. Write its value out"
    elif kind in (*_RUBRICS, *_FACTS) and not value:
        problem = "has no value"
    if problem:
        raise InputError(f"{row.where}: The promptfoo assertion {kind[:40]!r} {problem}.")


def _checked(row: Row, assertion: Assertion) -> Assertion:
    try:
        compile_assertion(assertion)
    except ValueError as error:
        raise InputError(
            f"{row.where}: The promptfoo assertion {assertion.type!r} cannot be used: {error}."
        ) from error
    return assertion
