"""Rows of input, context and output as runs, with the label that each was given."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from goldspan_files.rows.read import Row, read_rows, unpacked
from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import as_text
from goldspan_traces import Document, InputError, Run, ToolCall

_ALIASES = {
    **dict.fromkeys(("question", "query", "user_input"), "input"),
    **dict.fromkeys(("answer", "response", "actual_output"), "output"),
    **dict.fromkeys(("contexts", "documents", "retrieved_contexts"), "context"),
    **dict.fromkeys(("expected_output", "expected_answer", "ground_truth"), "golden_output"),
}
_YES_NO = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False),
}
_PASS_FAIL = {
    **dict.fromkeys(("pass", "passed", "good", "ok", "correct"), True),
    **dict.fromkeys(("grounded", "supported", "faithful", "factual"), True),
    **dict.fromkeys(("fail", "failed", "bad", "incorrect", "wrong"), False),
    **dict.fromkeys(("hallucinated", "hallucination", "unsupported", "unfaithful"), False),
}
_EXPECTATION = re.compile("expect|golden|forbid|rubric$")


@dataclass(frozen=True, kw_only=True)
class Labelled:
    id: str  # The row's own, else its number.
    run: Run
    case: Case
    passed: bool | None  # None where the row has no label.
    source_id: str | None  # Rows about one source are not independent.
    values: Mapping[str, Any]


def read_labelled(
    path: Path, *, labels: bool = True, read_case: Callable[[Row], Case] | None = None
) -> list[Labelled]:
    """Every row, in order. Expectations other than the golden output need a `read_case`."""
    rows = read_rows(path, required=["output|input"], aliases=_ALIASES)
    if not any("output" in row.values for row in rows):
        raise InputError(f"{path}: no 'output'; found {', '.join(map(repr, rows[0].values))}")
    return [
        Labelled(
            id=(row.text("id") or str(number)).strip(),
            run=(run := _run(row)),
            case=_case(row, run, read_case),
            passed=_label(row) if labels else None,
            source_id=row.text("source_id"),
            values=row.values,
        )
        for number, row in enumerate(rows, 1)
    ]


def _run(row: Row) -> Run:
    output = row.values.get("output")
    return Run(
        input=row.text("input"),
        output=output if isinstance(output, str) else row.text("output"),
        system_prompt=row.text("system_prompt"),
        documents=tuple(_documents(row)),
        tool_calls=tuple(_tool_calls(row)),
        service=row.text("service"),
        intent=row.text("intent"),
        latency_ms=_latency(row),
        attributes={k: v for k, v in row.values.items() if isinstance(v, str | int | float)},
    )


def _case(row: Row, run: Run, read_case: Callable[[Row], Case] | None) -> Case:
    context = "\n\n".join(document.text or "" for document in run.documents) or None
    expectations = {key: value for key, value in row.values.items() if _EXPECTATION.match(key)}
    if row.text("answer") and not row.text("golden_output"):
        # Beside an `output`, it means what it does in a case file.
        expectations["golden_output"] = row.text("answer")
    case = Case(input="", golden_output=Row(expectations, row.where).text("golden_output"))
    if read_case and expectations:
        # A case needs an input, which a row that already has its output can do without.
        case = read_case(Row({**expectations, "input": "-"}, row.where))
    return replace(
        case,
        id=row.text("id") or "",
        input=run.input or "",
        context=context,
        category=row.text("category"),
        difficulty=row.text("difficulty"),
        priority=row.text("priority"),
        metadata=row.values,
    )


def _documents(row: Row) -> Iterator[Document]:
    context = unpacked(row.values.get("context"))
    if isinstance(context, list) and all(map(_is_passage, context)):
        for item in context:
            if isinstance(item, dict):
                id_ = None if item.get("id") is None else str(item["id"])
                yield Document(text=item.get("text") or item.get("content"), id=id_)
            elif item.strip():
                yield Document(text=item)
    elif text := row.text("context"):
        yield Document(text=text)


def _is_passage(item: object) -> bool:
    if isinstance(item, dict) and item.keys() <= {"id", "text", "content", "score"}:
        return isinstance(item.get("text") or item.get("content"), str)
    return isinstance(item, str)


def _tool_calls(row: Row) -> Iterator[ToolCall]:
    calls = unpacked(row.values.get("tool_calls")) or []
    for call in calls if isinstance(calls, list) else [None]:
        if isinstance(call, str):
            yield ToolCall(name=call)
        elif isinstance(call, dict) and isinstance(call.get("name"), str):
            yield ToolCall(
                name=call["name"],
                arguments=unpacked(call.get("arguments")),
                result=call.get("result"),
                error=bool(call.get("error")),
            )
        else:
            raise InputError(
                f"{row.where}: 'tool_calls' must be a JSON list of names, "
                "or of objects with 'name', 'arguments' and 'result'"
            )


def _latency(row: Row) -> float | None:
    text = row.text("latency_ms")
    if text is not None and not re.fullmatch(r"\d+(\.\d*)?([eE][+-]?\d\d?)?", text.strip()):
        raise InputError(f"{row.where}: 'latency_ms' is {text[:40]!r}, not a number such as 1250.5")
    return None if text is None else float(text)


def _label(row: Row) -> bool | None:
    for key in ("hallucinated", "passed", "label"):
        if row.text(key) is None:
            continue
        word = as_text(row.values[key]).strip().lower()
        if word in _YES_NO:
            return _YES_NO[word] != (key == "hallucinated")
        if word in _PASS_FAIL:
            return _PASS_FAIL[word]
        raise InputError(f"{row.where}: {key!r} is {word[:40]!r}; use true or false, pass or fail")
    return None
