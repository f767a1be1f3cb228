"""Adding a recorded run to a case file."""

import gzip
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from goldspan_files.config import Section
from goldspan_files.rows.append import with_row
from goldspan_replay.playback.matching import leaves, texts
from goldspan_replay.playback.promoted import recording_of
from goldspan_replay.playback.recording import Recording
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.columns import ALIASES
from goldspan_scorers.cases.load import load_cases
from goldspan_traces import InputError, Run
from goldspan_traces.otlp.codec import encode_json
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices

_FIGURE = re.compile(r"(?<![\w.,:-])(?=[\w.,:-]*\d)\w[\w.,:-]+\w")  # An id, amount, date or time.
_KEYWORDS = 5


@dataclass(frozen=True)
class Promotion:
    id: str
    row: dict[str, Any] | None  # None if the file has this run already, as the case `id`.


class CasesTable(Section):
    model_config = ConfigDict(extra="ignore")  # The other keys are the collector's.

    path: Path | None = None


class PromotionConfig(Section):
    cases: CasesTable = CasesTable()


def is_run(records: Sequence[Record]) -> bool:
    return _asked(records) is not None


def _asked(records: Sequence[Record]) -> Run | None:
    """The trace's run, if it holds a user's message."""
    recording = Recording.of(read_trace(records), Prices())
    return recording.run if recording and (recording.run.input or "").strip() else None


def promote(records: Sequence[Record], path: Path) -> Promotion:
    """Adds one trace. The file is replaced at once, and only by one that loads."""
    if (run := _asked(records)) is None:
        raise InputError(
            f"trace {records[0].trace_id} holds no user's message to make a case of; "
            "was content turned off?"
        )
    try:
        old = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    zipped = old.startswith(b"\x1f\x8b") or (not old and path.suffix == ".gz")
    cases = load_cases(path, allow_unchecked=True).cases if old.strip() else ()
    if twin := next((case for case in cases if _repeats(case, run)), None):
        return Promotion(twin.id, None)
    taken = {case.id for case in cases}
    ids = (f"trace-{run.trace_id[:length]}" for length in (8, 32))
    kept = Path(f"{path.name.partition('.')[0]}-recordings", f"{run.trace_id}.jsonl")
    row = {
        "id": next((each for each in ids if each not in taken), run.trace_id),
        **draft(run),
        "recording": kept.as_posix(),
        "metadata": {"trace_id": run.trace_id, "recorded_output": run.output},
    }
    new = with_row(path, gzip.decompress(old) if zipped and old else old, row, ALIASES)
    trial = path.with_name(f".promoting-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        trial.write_bytes(gzip.compress(new) if zipped else new)
        if not _extends(trial, cases):
            raise InputError(f"{path}: cannot add to a file of this layout; add {json.dumps(row)}")
        (path.parent / kept).parent.mkdir(exist_ok=True)
        lines = "".join(f"{line}\n" for line in encode_json(records))
        (path.parent / kept).write_text(lines, encoding="utf-8")
        if old:
            shutil.copymode(path, trial)
        trial.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    finally:
        if trial.exists():
            trial.unlink()
    return Promotion(row["id"], row)


def draft(run: Run) -> dict[str, Any]:
    """What is safe to expect even of a bad run. Its answer is not, so it is no golden output."""
    # A tool within another is not called again while the outer one answers from the recording.
    steps = {step.span_id: step for step in run.steps}

    def is_hidden(span_id: str | None) -> bool:
        step, delegated = steps.get(span_id or ""), False
        while step and (step := steps.get(step.parent_id or "")):
            if step.kind in ("tool", "retriever", "llm") and not delegated:
                return True
            delegated |= step.kind == "agent"
        return False

    drafted = {
        "input": run.input,
        "expected_intent": run.intent,
        "expected_tools": [call.name for call in run.tool_calls if not is_hidden(call.span_id)],
        "expected_keywords": list(dict.fromkeys(_facts(run)))[:_KEYWORDS] or None,
    }
    return {name: value for name, value in drafted.items() if value is not None}


def _facts(run: Run) -> Iterator[str]:
    """What the answer repeats from its tools' results and its documents."""
    answer, results = run.output or "", [call.result for call in run.tool_calls if not call.error]
    evidence = [*leaves(results), *(document.text for document in run.documents)]
    supported = set(_FIGURE.findall(" ".join(map(str, evidence))))
    yield from (figure for figure in _FIGURE.findall(answer) if figure in supported)
    for value in texts(results):
        if 3 <= len(value.strip()) <= 30 and re.search(rf"\b{re.escape(value)}\b", answer):
            yield value


def _repeats(case: Case, run: Run) -> bool:
    """The same trace, or the same words in the same circumstances."""
    named = (case.metadata.get("trace_id"), Path(case.recording or "").stem)
    if run.trace_id in named:
        return True
    if case.turns or case.input.casefold().split() != (run.input or "").casefold().split():
        return False
    if not case.recording:
        return not run.history
    return _circumstances(recording_of(case).run) == _circumstances(run)


def _circumstances(run: Run) -> object:
    calls = [(call.name, call.arguments, call.result) for call in run.tool_calls]
    return [message.text for message in run.history], calls


def _extends(path: Path, cases: Sequence[Case]) -> bool:
    try:
        return load_cases(path, allow_unchecked=True).cases[:-1] == tuple(cases)
    except InputError:
        return False
