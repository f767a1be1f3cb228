"""Reads labelled rows: outputs to score as runs, and texts with their intents."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from goldspan_files.rows.numbers import number_column
from goldspan_files.rows.read import read_rows
from goldspan_files.rows.row import Row, unpacked
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.cells import label, list_items, split_chat, tool_fields
from goldspan_scorers.cases.columns import ANY_INPUT, ANY_OUTPUT, standardise, unread_columns
from goldspan_scorers.cases.load import CaseReader, read_golden_output
from goldspan_scorers.checks.base import as_text
from goldspan_traces import Document, InputError, Message, Run, ToolCall
from goldspan_traces.assembly.tool_errors import returned_error
from goldspan_traces.assembly.tool_results import tool_result

_YES_NO = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "1,0", "1.00", "1,00"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "0,0", "0.00", "0,00"), False),
}
_PASS_FAIL = {
    **dict.fromkeys(("pass", "passed", "good", "ok", "correct"), True),
    **dict.fromkeys(("grounded", "supported", "faithful", "factual"), True),
    **dict.fromkeys(("fail", "failed", "bad", "incorrect", "wrong"), False),
    **dict.fromkeys(("hallucinated", "hallucination", "unsupported", "unfaithful"), False),
}
_LABELS = ("hallucinated", "passed", "label")
# In order of precedence: a golden case may have both `expected_intent` and `category`.
_INTENTS = ("expected_intent", "intent", "label", "category")
_EXPECTATION = re.compile("expect|golden|forbid|(rubric|assertions)$|__")
_READ = {
    *("id", "input", "output", "context", "document_ids", "system_prompt", "tool_calls", "service"),
    *("intent", "latency_ms", "category", "difficulty", "priority", "split", "metadata"),
    *("source_id", "probability", *_LABELS),
}
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")
_PASSAGE_TEXTS = ("text", "content", "page_content", "context")


@dataclass(frozen=True, kw_only=True)
class Labelled:
    id: str  # The row's own, else its number.
    run: Run
    case: Case
    passed: bool | None  # None where the row has no label.
    source_id: str | None  # Rows about one source are not independent.
    values: Mapping[str, Any]


def read_labelled(
    path: Path,
    *,
    labels: bool = True,
    expectations: bool = False,
    warn: Callable[[str], object] = lambda _: None,
) -> list[Labelled]:
    """Every row, in order. `warn` is told of columns that nothing reads.

    A row whose expectations cannot be read is an error only if a scorer needs `expectations`.
    """
    given = read_rows(path, required=[f"{ANY_OUTPUT}|{ANY_INPUT}"])
    rows = [standardise(row, has_output=True) for row in given]
    first, last = next(iter(given[-1].values.values())), rows[-1]
    if not last.text("output") and _TOTAL.fullmatch(str(first)):
        raise InputError(f"{last.where}: This row holds totals, and no output. Remove it.")
    runs = list(map(_run, rows, number_column(rows, "latency_ms", "ms")))
    if not any("output" in row.values or run.output for row, run in zip(rows, runs, strict=True)):
        found = ", ".join(map(repr, given[0].values))
        raise InputError(f"{path}: There is no 'output'; found {found}.")
    probabilities = number_column(rows, "probability") if labels else []
    for row, probability in zip(rows, probabilities, strict=False):
        if "probability" in row.values:
            row.values["probability"] = probability
    reader = CaseReader(path.parent)
    labelled = [
        Labelled(
            id=(row.text("id") or str(number)).strip(),
            run=run,
            case=_case(row, run, reader, expectations),
            passed=_label(row) if labels else None,
            source_id=label(row, "source_id"),
            values=row.values,
        )
        for number, (row, run) in enumerate(zip(rows, runs, strict=True), 1)
    ]
    filled = {key: None for row in rows for key, value in row.values.items() if value is not None}
    unread = (key for key in filled if key not in _READ and not _EXPECTATION.match(key))
    for warning in (*reader.warnings(), *unread_columns(unread)):
        warn(warning)
    return labelled


def read_examples(path: Path) -> tuple[list[str], list[str]]:
    """The texts of a file of rows, and their intents."""
    texts, intents = [], []
    for row in read_rows(path, required=[f"text|{ANY_INPUT}", "|".join(["intent", *_INTENTS])]):
        if "text" in row.values:
            texts.append(row.need("text"))
        else:
            texts.append(standardise(row, has_output=True).need("input"))
        key = next(key for key in _INTENTS if key in row.values)
        intents.append(label(row, key) or row.need(key))
    return texts, intents


def _run(row: Row, latency_ms: float | None) -> Run:
    output = row.values.get("output")
    run = Run(
        input=row.text("input"),
        output=output if isinstance(output, str) else row.text("output"),
        system_prompt=row.text("system_prompt"),
        documents=_with_ids(row, tuple(_documents(row))),
        tool_calls=tuple(_tool_calls(row)),
        service=label(row, "service"),
        intent=label(row, "intent"),
        latency_ms=latency_ms,
        attributes={k: v for k, v in row.values.items() if isinstance(v, str | int | float)},
    )
    if not (chat := split_chat(row.values.get("input"))):
        return run
    before, question, after = chat
    if not run.tool_calls:
        # ragas expects the tools of the whole conversation, and its messages have no `role`.
        is_ragas = "role" not in unpacked(row.values["input"])[0]
        run = replace(run, tool_calls=_calls_in([*before, *after] if is_ragas else after))
    if run.output is None and after and after[-1].role == "assistant":
        run = replace(run, output=after.pop().text)
    prompts = [run.system_prompt, *(each.text for each in before if each.role == "system")]
    return replace(
        run,
        input=question,
        system_prompt="\n\n".join(filter(None, prompts)) or None,
        history=tuple(each for each in (*before, *after) if each.role != "system"),
    )


def _case(row: Row, run: Run, reader: CaseReader, is_needed: bool) -> Case:
    golden_output, accepted_answers = read_golden_output(row)
    case = Case(input="", golden_output=golden_output, accepted_answers=accepted_answers)
    if expectations := {k: v for k, v in row.values.items() if _EXPECTATION.match(k)}:
        try:
            # A case needs an input, which a row that already has its output can do without.
            case = reader.read(replace(row, values={**expectations, "input": "-"}))
        except InputError:
            if is_needed:
                raise
    return replace(
        case,
        id=row.text("id") or "",
        input=run.input or "",
        context="\n\n".join(document.text or "" for document in run.documents) or None,
        category=label(row, "category"),
        difficulty=label(row, "difficulty"),
        priority=label(row, "priority"),
        metadata=row.values,
    )


def _documents(row: Row) -> Iterator[Document]:
    context = unpacked(row.values.get("context"))
    if isinstance(context, list) and all(map(_is_passage, context)):
        for item in context:
            if isinstance(item, dict):
                id_ = None if item.get("id") is None else str(item["id"])
                yield Document(text=next(filter(None, map(item.get, _PASSAGE_TEXTS))), id=id_)
            elif item.strip():
                yield Document(text=item)
    elif text := row.text("context"):
        yield Document(text=text)


def _is_passage(item: object) -> bool:
    """Whether it is text, or an object that holds nothing but a text and what describes it."""
    if isinstance(item, dict) and item.keys() <= {"id", "score", "source", *_PASSAGE_TEXTS}:
        return isinstance(next(filter(None, map(item.get, _PASSAGE_TEXTS)), None), str)
    return isinstance(item, str)


def _with_ids(row: Row, documents: tuple[Document, ...]) -> tuple[Document, ...]:
    ids = [str(each) for each in list_items(row, "document_ids")]
    if len(ids) == len(documents):
        return tuple(replace(each, id=id_) for each, id_ in zip(documents, ids, strict=True))
    return (*(Document(id=id_) for id_ in ids), *documents)


def _tool_calls(row: Row) -> Iterator[ToolCall]:
    for item in list_items(row, "tool_calls"):
        call = tool_fields(item)
        if not isinstance(call.get("name"), str):
            raise InputError(
                f"{row.where}: 'tool_calls' must be a list of names, "
                "or of objects with 'name', 'arguments' and 'result'."
            )
        arguments, failed = unpacked(call.get("arguments")), bool(call.get("error"))
        asked = ToolCall(name=call["name"], arguments=arguments, error=failed)
        yield _with_result(asked, call.get("result"))


def _calls_in(messages: list[Message]) -> tuple[ToolCall, ...]:
    """The calls that the messages ask for. Results follow their calls in order."""
    calls: list[ToolCall] = []
    waiting = 0
    for message in messages:
        if message.tool_calls:
            waiting = len(calls)
            calls += message.tool_calls
        elif message.role == "tool" and waiting < len(calls):
            calls[waiting] = _with_result(calls[waiting], message.text)
            waiting += 1
    return tuple(calls)


def _with_result(call: ToolCall, result: Any) -> ToolCall:
    if not call.error and (message := returned_error(tool_result(result), call.arguments)):
        call = replace(call, error=True, error_returned=True, error_message=message)
    return replace(call, result=result)


def _label(row: Row) -> bool | None:
    for key in _LABELS:
        if row.text(key) is None:
            continue
        word = as_text(row.values[key]).strip().lower()
        if word in _YES_NO:
            return _YES_NO[word] != (key == "hallucinated")
        if word in _PASS_FAIL:
            return _PASS_FAIL[word]
        raise InputError(f"{row.where}: {key!r} is {word[:40]!r}. Use true, false, pass or fail.")
    return None
