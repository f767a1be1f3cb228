"""Case files. Every fault is found, and named with its line, before anything runs."""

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
from goldspan_files.rows.read import Row, read_rows, snake_case, unpacked
from goldspan_scorers.cases.case import EXPECTATIONS, Case, ExpectedTool
from goldspan_traces import InputError

_FIELDS = [field.name for field in fields(Case) if field.name != "structured_input"]
ALIASES = {
    **dict.fromkeys(("question", "query"), "input"),
    **dict.fromkeys(("answer", "expected_output", "expected_answer"), "golden_output"),
    **dict.fromkeys(("golden_answer", "ground_truth"), "golden_output"),
    "case_id": "id",
}
_SPLITS = {"train": "train", "dev": "dev", "validation": "dev", "test": "test"}
_SOUNDS_EXPECTED = re.compile(r"expect|golden|forbid|must_|should_|(keyword|tool|intent|field)s?$")


@dataclass(frozen=True)
class CaseSet:
    cases: tuple[Case, ...]
    name: str = ""

    @cached_property
    def version(self) -> str:
        """A hash of the content: the same for any file format and any order of the cases."""
        return _digest(sorted((case.id, fingerprint(case)) for case in self.cases))


def load_cases(path: Path | str, *, allow_unchecked: bool = False) -> CaseSet:
    """Reads a case file. A case that expects nothing is an error, unless `allow_unchecked`."""
    path = Path(path)
    cases: dict[str, Case] = {}
    repeats: Counter[str] = Counter()
    for row in read_rows(path, required=["input|turns|file"], aliases=ALIASES):
        case = read_case(row, path.parent)
        if not (case.expects_something or allow_unchecked):
            others = f" (found {', '.join(map(repr, case.metadata))})" if case.metadata else ""
            raise InputError(
                f"{row.where}: the case has nothing to check{others}; "
                f"give it one of {', '.join(EXPECTATIONS)}, or name a scorer with --scorer"
            )
        if not case.id:
            # From the content, not the position: a new row must not rename those under it.
            turns = [turn.input for turn in case.turns]
            name = "case-" + _digest([case.input, case.context, row.text("file"), turns])[:8]
            repeats[name] += 1
            case = replace(case, id=name if repeats[name] == 1 else f"{name}-{repeats[name]}")
        if case.id in cases:
            raise InputError(f"{row.where}: an earlier case has the id {case.id!r} too")
        cases[case.id] = case
    return CaseSet(tuple(cases.values()), path.name)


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


def read_case(row: Row, folder: Path) -> Case:
    """Paths in the row start from `folder`."""
    row = Row(_resolve(row), row.where)
    turns = tuple(_turns(row, folder))
    file, recording = _path(row, "file", folder), _path(row, "recording", folder)
    if file and not Path(file).is_file():
        raise InputError(f"{row.where}: there is no file {file!r}")
    split, priority = _label(row, "split"), _label(row, "priority")
    if split and split.lower() not in _SPLITS:
        raise InputError(f"{row.where}: {unknown('split', split, ['train', 'dev', 'test'])}")
    if priority and _likeness(normalize("NFKC", priority).lower(), "critical") > 0.85:
        priority = "critical"  # A slip here would switch off the gate's strictest rule.
    given, context = row.values.get("input"), row.values.get("context")
    if isinstance(context, list) and all(isinstance(part, str) for part in context):
        row.values["context"] = "\n\n".join(context)
    return Case(
        input=turns[0].input if turns else (row.text("input") or "") if file else row.need("input"),
        structured_input=given if isinstance(given, dict | list) else None,
        id=_label(row, "id") or "",
        golden_output=row.text("golden_output"),
        context=row.text("context"),
        category=_label(row, "category"),
        difficulty=_label(row, "difficulty"),
        priority=priority and priority.lower(),
        split=split and _SPLITS[split.lower()],
        expected_intent=_label(row, "expected_intent"),
        expected_keywords=_names(row, "expected_keywords"),
        expected_tools=_tools(row),
        forbidden_tools=_names(row, "forbidden_tools"),
        expected_fields=_object(row, "expected_fields"),
        expected_documents=_names(row, "expected_documents"),
        rubric=row.text("rubric"),
        file=file,
        recording=recording,
        turns=turns,
        metadata=(_object(row, "metadata") or {}) | _extras(row),
    )


def _path(row: Row, key: str, folder: Path) -> str | None:
    if (name := row.text(key)) is None:
        return None
    try:
        (path := (folder / name).resolve()).exists()  # Raises if the name is too long.
    except (OSError, ValueError):
        raise InputError(f"{row.where}: {name[:40]!r} cannot be a file's name") from None
    return str(path)


def _resolve(row: Row) -> dict[str, Any]:
    """The values under their own names. `expected` is named by what it holds."""
    values: dict[str, Any] = {}
    for key, value in row.values.items():
        name = ALIASES.get(key, key)
        if key == "expected":
            name = "expected_fields" if isinstance(unpacked(value), dict) else "golden_output"
        if value is not None and values.get(name) not in (None, value):
            raise InputError(f"{row.where}: {name!r} is given twice, under two names")
        if values.get(name) is None:
            values[name] = value
    return values


def _extras(row: Row) -> dict[str, Any]:
    """Columns of the user's own, such as notes. One that looks like a slip for ours is refused."""
    extras = {key: value for key, value in row.values.items() if key not in _FIELDS}
    unused = [name for name in _FIELDS if name in EXPECTATIONS or name not in row.values]
    if "critical" in extras:  # It would switch off the gate's strictest rule.
        raise InputError(f"{row.where}: a critical case has 'priority' set to 'critical'")
    for key in extras:
        near = difflib.get_close_matches(key, [*unused, "answer", "expected"], n=1, cutoff=0.8)
        if near or _SOUNDS_EXPECTED.match(key):
            meant = near[0] if near else max(EXPECTATIONS, key=lambda name: _likeness(key, name))
            raise InputError(
                f"{row.where}: unknown field {key!r}; did you mean {meant!r}? "
                "Fields of your own can go under 'metadata'"
            )
    return {key: value for key, value in extras.items() if value is not None}


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()


def _turns(row: Row, folder: Path) -> Iterator[Case]:
    turns = unpacked(row.values.get("turns"))
    if not turns:
        return
    if not isinstance(turns, list) or row.text("input"):
        raise InputError(f"{row.where}: 'turns' is a list, and takes the place of 'input'")
    for number, turn in enumerate(turns, 1):
        values = turn if isinstance(turn, dict) else {"input": turn}
        values = {snake_case(key): value for key, value in values.items()}
        if "turns" in values or "role" in values:
            raise InputError(f"{row.where}: a turn is the user's text, or an object with 'input'")
        yield read_case(Row(values, f"{row.where}, turn {number}"), folder)


def _label(row: Row, key: str) -> str | None:
    return (row.text(key) or "").strip() or None


def _list(row: Row, key: str) -> list[Any]:
    value = unpacked(row.values.get(key))
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if value is None else [value]
    if value.lstrip().startswith(("[", "{")):
        raise InputError(f"{row.where}: {key!r} is not a valid JSON list: {value[:40]!r}")
    # The comma of 1,250 separates nothing.
    separator = r"[;|\n]" if re.search(r"[;|\n]", value) else r"(?<!\d),|,(?!\d{3}\b)"
    return [part.strip() for part in re.split(separator, value) if part.strip()]


def _names(row: Row, key: str) -> tuple[str, ...]:
    items = _list(row, key)
    if any(
        isinstance(item, dict | list) or item is None or not str(item).strip() for item in items
    ):
        raise InputError(f"{row.where}: {key!r} must be a list of words, none of them empty")
    return tuple(map(str, items))


def _object(row: Row, key: str) -> dict[str, Any] | None:
    if row.text(key) is None:
        return None
    value = unpacked(row.values[key])
    if not isinstance(value, dict):
        raise InputError(f"{row.where}: {key!r} must be an object, not {row.need(key)[:40]!r}")
    return dict(value)


def _tools(row: Row) -> tuple[ExpectedTool, ...] | None:
    text = row.text("expected_tools")
    if text is None:
        return None
    items: Iterable[Any] = () if text.lower() == "none" else _list(row, "expected_tools")
    tools = []
    for item in items:
        tool = dict(item) if isinstance(item, dict) else {"name": item}
        name = tool.pop("name", None)
        arguments = unpacked(next((tool.pop(k) for k in ("arguments", "args") if k in tool), None))
        if tool or not (name and isinstance(name, str) and isinstance(arguments, dict | None)):
            raise InputError(
                f"{row.where}: an expected tool is a name, or an object with 'name' and "
                f"'arguments', not {json.dumps(item)[:60]}"
            )
        tools.append(ExpectedTool(name=name, arguments=arguments))
    return tuple(tools)
