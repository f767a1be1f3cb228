"""Reading case files. Every problem is reported with its line before anything runs."""

import difflib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

from goldspan_files.config import unknown
from goldspan_files.rows.read import read_rows
from goldspan_files.rows.row import Row, snake_case, unpacked
from goldspan_scorers.cases.case import EXPECTATIONS, Case, ExpectedTool
from goldspan_scorers.cases.cells import label, list_items, split_chat, tool_fields
from goldspan_scorers.cases.columns import ANY_INPUT, standardise, unread_columns
from goldspan_scorers.cases.promptfoo import refuse_indirect_variables, with_assertions
from goldspan_traces import InputError
from goldspan_traces.values import mapping

_DERIVED = ("structured_input", "accepted_answers")
_FIELDS = [field.name for field in fields(Case) if field.name not in _DERIVED]
_OF_EARLIER_RUNS = ("output", "tool_calls", "document_ids", "latency_ms")
_SPLITS = {"train": "train", "dev": "dev", "validation": "dev", "test": "test"}
_SOUNDS_EXPECTED = re.compile(r"expect|golden|forbid|must_|should_|(keyword|tool|intent|field)s?$")
_CHAT_WARNING = (
    "Of an input that is a chat, the agent is asked the user's last message. The messages before "
    "it are the case's context, which the agent gets only if it takes `context`, and those after "
    "it are not used."
)
_TOOL_RESULT_WARNING = "Expected tools are checked by name and arguments, but not by their output."


@dataclass(frozen=True)
class CaseSet:
    cases: tuple[Case, ...]
    name: str = ""
    warnings: tuple[str, ...] = ()  # What the file holds that is not used as its author may think.

    @cached_property
    def version(self) -> str:
        """A hash of the content: the same for any file format and any order of the cases."""
        return _digest(sorted((case.id, fingerprint(case)) for case in self.cases))


def load_cases(path: Path | str, *, allow_unchecked: bool = False) -> CaseSet:
    """Reads a case file. A case that expects nothing is an error, unless `allow_unchecked`."""
    path = Path(path)
    cases: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    reader = CaseReader(path.parent)
    for row in read_rows(path, required=[f"{ANY_INPUT}|turns|file"]):
        case = reader.read(row)
        if not (case.expects_something or allow_unchecked):
            others = f" (found {', '.join(map(repr, case.metadata))})" if case.metadata else ""
            raise InputError(
                f"{row.where}: The case has nothing to check{others}. "
                f"Give it one of {', '.join(EXPECTATIONS)}, or name a scorer with --scorer."
            )
        if not case.id:
            # From the content, not the position: a new row must not rename those under it.
            turns = [turn.input for turn in case.turns]
            name = "case-" + _digest([case.input, case.context, row.text("file"), turns])[:8]
            repeats[name] += 1
            case = replace(case, id=name if repeats[name] == 1 else f"{name}-{repeats[name]}")
        if case.id in cases:
            raise InputError(f"{row.where}: An earlier case has the id {case.id!r} too.")
        cases[case.id] = case
    return CaseSet(tuple(cases.values()), path.name, tuple(reader.warnings()))


def fingerprint(case: Case) -> str:
    """A hash of a case's content, with a document's bytes in the place of its path."""
    # Empty fields are left out, so that a field added to Case changes no hash.
    content = {key: value for key, value in vars(case).items() if value}
    content["any_tools"] = case.expected_tools is None
    content.pop("structured_input", None)  # `input` holds it too.
    content["turns"] = [fingerprint(turn) for turn in case.turns]
    if case.file:
        content["file"] = hashlib.sha256(Path(case.file).read_bytes()).hexdigest()
    if case.recording:  # Only `eval` needs the file, and says so if it is missing.
        content["recording"] = Path(case.recording).name
    return _digest(content)


def _digest(value: Any) -> str:
    text = json.dumps(
        value, sort_keys=True, default=lambda v: vars(v) if is_dataclass(v) else str(v)
    )
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class CaseReader:
    """Reads the rows of one file as cases, and notes what it cannot use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder  # Paths in the rows start from here.
        self._unread: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    def warnings(self) -> list[str]:
        return [*self._warnings, *unread_columns(self._unread)]

    def read(self, given: Row) -> Case:
        refuse_indirect_variables(given)
        row = with_assertions(standardise(given, has_output=False))
        # A list under goldspan's own `input` is passed to the agent as it is.
        if "ideal" in given.values or not given.values.keys() & {"input", "question", "query"}:
            self._read_chat(row)
        turns = tuple(self._turns(row))
        file, recording = (_path(row, key, self._folder) for key in ("file", "recording"))
        if file and not Path(file).is_file():
            raise InputError(f"{row.where}: There is no file {file!r}.")
        extras = _extras(row)
        self._unread |= dict.fromkeys(key for key in extras if key not in _OF_EARLIER_RUNS)
        value = row.values.get("input")
        text = turns[0].input if turns else (row.text("input") or "") if file else row.need("input")
        golden_output, accepted_answers = read_golden_output(row)
        return Case(
            input=text,
            structured_input=value if isinstance(value, dict | list) else None,
            id=(row.text("id") or "").strip(),
            golden_output=golden_output,
            accepted_answers=accepted_answers,
            context=_context(row),
            category=label(row, "category"),
            difficulty=label(row, "difficulty"),
            priority=_priority(row),
            split=_split(row),
            expected_intent=label(row, "expected_intent"),
            expected_keywords=_names(row, "expected_keywords"),
            expected_tools=self._tools(row),
            forbidden_tools=_names(row, "forbidden_tools"),
            expected_fields=_object(row, "expected_fields"),
            expected_documents=_names(row, "expected_documents"),
            rubric=row.text("rubric"),
            assertions=row.values["assertions"],
            must_pass=_names(row, "must_pass"),
            file=file,
            recording=recording,
            turns=turns,
            metadata=_metadata(row) | extras,
        )

    def _read_chat(self, row: Row) -> None:
        if chat := split_chat(row.values.get("input")):
            before, row.values["input"], after = chat
            earlier = [f"{message.role}: {message.text}" for message in before]
            row.values["context"] = [*earlier, *filter(None, [_context(row)])]
            if before or after:
                self._warnings[_CHAT_WARNING] = None

    def _turns(self, row: Row) -> Iterator[Case]:
        turns = unpacked(row.values.get("turns"))
        if not turns:
            return
        if not isinstance(turns, list) or row.text("input"):
            raise InputError(f"{row.where}: 'turns' must be a list, in place of 'input'.")
        for number, turn in enumerate(turns, 1):
            values = turn if isinstance(turn, dict) else {"input": turn}
            values = {snake_case(key): value for key, value in values.items()}
            if "turns" in values or "role" in values:
                raise InputError(
                    f"{row.where}: A turn must be the user's text, or an object with 'input'."
                )
            yield self.read(Row(values, f"{row.where}, turn {number}"))

    def _tools(self, row: Row) -> tuple[ExpectedTool, ...] | None:
        text = row.text("expected_tools")
        if text is None:
            return None
        items: Iterable[Any] = () if text.lower() == "none" else list_items(row, "expected_tools")
        tools = []
        for item in items:
            tool = tool_fields(item)
            name, arguments = tool.pop("name", None), unpacked(tool.pop("arguments", None))
            if tool.pop("result", None) is not None:
                self._warnings[_TOOL_RESULT_WARNING] = None
            if tool or not (name and isinstance(name, str) and isinstance(arguments, dict | None)):
                raise InputError(
                    f"{row.where}: An expected tool must be a name, or an object with 'name' and "
                    f"'arguments', not {json.dumps(item)[:60]}."
                )
            tools.append(ExpectedTool(name=name, arguments=arguments))
        return tuple(tools)


def read_golden_output(row: Row) -> tuple[str | None, tuple[str, ...]]:
    """The golden output and, where it is a list of texts or numbers, the accepted answers."""
    items = unpacked(row.values.get("golden_output"))
    if isinstance(items, dict) and items.keys() == {"text", "answer_start"}:  # SQuAD's two forms.
        items = items["text"]
    elif isinstance(items, list) and all("answer_start" in mapping(item) for item in items):
        items = [mapping(item).get("text") for item in items]
    if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
        return row.text("golden_output"), ()
    texts = (Row({"item": item}, row.where).text("item") for item in items)
    return json.dumps(items, ensure_ascii=False), tuple(filter(None, texts))


def _context(row: Row) -> str | None:
    passages = unpacked(row.values.get("context"))
    if isinstance(passages, list) and all(isinstance(passage, str) for passage in passages):
        return "\n\n".join(passages) or None
    return row.text("context")


def _split(row: Row) -> str | None:
    # LangSmith lists an example's splits, and calls that of one without any "base".
    named = [str(each).strip() for each in list_items(row, "split") if each != "base"]
    split = ", ".join(named) or None
    if split and split.lower() not in _SPLITS:
        raise InputError(f"{row.where}: {unknown('split', split, ['train', 'dev', 'test'])}")
    return split and _SPLITS[split.lower()]


def _priority(row: Row) -> str | None:
    priority = label(row, "priority")
    if priority and _likeness(normalize("NFKC", priority).lower(), "critical") > 0.85:
        return "critical"  # A typo here would switch off the gate's strictest rule.
    return priority and priority.lower()


def _path(row: Row, key: str, folder: Path) -> str | None:
    if (name := row.text(key)) is None:
        return None
    try:
        (path := (folder / name).resolve()).exists()  # Raises if the name is too long.
    except (OSError, ValueError):
        raise InputError(f"{row.where}: {name[:40]!r} cannot be a file's name.") from None
    return str(path)


def _extras(row: Row) -> dict[str, Any]:
    """Columns of the user's own, such as notes. One that looks like a typo for ours is refused."""
    extras = {k: v for k, v in row.values.items() if k not in _FIELDS and v is not None}
    unused = [name for name in _FIELDS if name in EXPECTATIONS or name not in row.values]
    if "critical" in extras:  # It would switch off the gate's strictest rule.
        raise InputError(f"{row.where}: To mark a case, set 'priority' to 'critical'.")
    for key in (key for key in extras if key not in _OF_EARLIER_RUNS):
        near = difflib.get_close_matches(key, [*unused, "answer", "expected"], n=1, cutoff=0.8)
        if (near and not key.startswith("__")) or _SOUNDS_EXPECTED.match(key):
            meant = near[0] if near else max(EXPECTATIONS, key=lambda name: _likeness(key, name))
            raise InputError(
                f"{row.where}: unknown field {key!r}; did you mean {meant!r}? "
                "Fields of your own can go under 'metadata'."
            )
    return extras


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()


def _names(row: Row, key: str) -> tuple[str, ...]:
    items = list_items(row, key)
    if any(
        isinstance(item, dict | list) or item is None or not str(item).strip() for item in items
    ):
        raise InputError(f"{row.where}: {key!r} must be a list of words, none of them empty.")
    return tuple(map(str, items))


def _metadata(row: Row) -> dict[str, Any]:
    listed = unpacked(row.values.get("metadata"))  # ragas has an object for each source.
    return {"sources": listed} if isinstance(listed, list) else _object(row, "metadata") or {}


def _object(row: Row, key: str) -> dict[str, Any] | None:
    if row.text(key) is None:
        return None
    value = unpacked(row.values[key])
    if not isinstance(value, dict):
        raise InputError(f"{row.where}: {key!r} must be an object, not {row.need(key)[:40]!r}.")
    return dict(value)
