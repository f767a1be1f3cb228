"""Adding a recorded run to a case file."""

import gzip
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from goldspan_files.config import Section
from goldspan_files.rows.append import with_row
from goldspan_replay.config import EvalConfig
from goldspan_replay.playback.drafting import draft_case, fails_run
from goldspan_replay.playback.promoted import recording_of
from goldspan_replay.playback.recording import Recording
from goldspan_replay.playback.stand_ins import GoldenCase
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.columns import ALIASES
from goldspan_scorers.cases.load import load_cases
from goldspan_traces import InputError, Run
from goldspan_traces.assembly.split import split
from goldspan_traces.otlp.codec import encode_json
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices

_CANNOT_FAIL = (
    "The recorded run passes this case, so the case cannot fail on the bug that this run may have. "
    "If the run is bad, add what it got wrong: expected_keywords, forbidden_tools, a rubric, or a "
    "scorer under must_pass."
)


@dataclass(frozen=True)
class Promotion:
    id: str
    row: dict[str, Any] | None  # None if the file has this run already, as the case `id`.
    fails_recorded_run: bool | None = None  # Whether the case would have caught that run.
    notes: tuple[str, ...] = ()


class CasesTable(Section):
    model_config = ConfigDict(extra="ignore")  # The other keys are the collector's.

    path: Path | None = None


class PromotionConfig(EvalConfig):
    cases: CasesTable = CasesTable()


def promotable(records: Sequence[Record]) -> list[Recording]:
    """The runs of a trace that hold a user's message, the earliest first."""
    recordings = (Recording.of(each, Prices()) for each in split(read_trace(records)))
    return [each for each in recordings if each and (each.run.input or "").strip()]


def promote(
    records: Sequence[Record],
    path: Path,
    *,
    run_id: str | None = None,
    config: EvalConfig | None = None,
    failed_online: Sequence[str] = (),
    golden: GoldenCase | None = None,
    failure_mode: str | None = None,
) -> Promotion:
    """Adds a run of a trace, by default the earliest. The file is replaced only by one that loads.

    `failed_online` and `golden` are those of `draft_case`. For the example of a `failure_mode`,
    the former are the scorers that saw the mode, and the case must pass only them.
    """
    runs = promotable(records)
    named = [each for each in runs if each.run.id == run_id]
    if not (named or (runs and run_id in (None, records[0].trace_id))):
        raise InputError(
            f"{run_id or records[0].trace_id} is not a run with a user's message to make a case "
            "of; was content turned off?"
        )
    recording, config = (named or runs)[0], config or EvalConfig()
    run = recording.run
    own = {span.span_id for span in recording.trace.spans}
    if len(own) < len(read_trace(records).spans):  # The trace's other runs may be other users'.
        records = [record for record in records if _span_id(record) in own]
    try:
        old = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    zipped = old.startswith(b"\x1f\x8b") or (not old and path.suffix == ".gz")
    cases = load_cases(path, allow_unchecked=True).cases if old.strip() else ()
    if duplicate := next((case for case in cases if _repeats(case, run)), None):
        return Promotion(duplicate.id, None)
    taken = {case.id for case in cases}
    ids = (f"trace-{run.id[:length]}" for length in (8, None))
    kept = Path(f"{path.name.partition('.')[0]}-recordings", f"{run.id}.jsonl")
    draft = draft_case(run, config, failed_online, golden, only=bool(failure_mode))
    row = {
        "id": next((each for each in ids if each not in taken), run.id),
        **draft.columns,
        "recording": kept.as_posix(),
        "metadata": {"trace_id": run.trace_id, "run_id": run.id, "recorded_output": run.output}
        | ({"failure_mode": failure_mode} if failure_mode else {}),
    }
    new = with_row(path, gzip.decompress(old) if zipped and old else old, row, ALIASES)
    trial = path.with_name(f".promoting-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        trial.write_bytes(gzip.compress(new) if zipped else new)
        if (added := _added_case(trial, cases)) is None:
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
    caught = draft.is_known_to_fail or fails_run(added, run, config)
    return Promotion(row["id"], row, caught, (*draft.notes, *(() if caught else (_CANNOT_FAIL,))))


def _span_id(record: Record) -> str | None:
    alone = read_trace([record])
    return alone.logs[0].span_id if alone.logs else record.id.hex()


def _repeats(case: Case, run: Run) -> bool:
    """The same trace, or the same words in the same circumstances."""
    source = case.metadata.get("run_id") or case.metadata.get("trace_id")
    if run.id in (source, Path(case.recording or "").stem):
        return True
    if case.turns or case.input.casefold().split() != (run.input or "").casefold().split():
        return False
    if not case.recording:
        return not run.history
    return _circumstances(recording_of(case).run) == _circumstances(run)


def _circumstances(run: Run) -> object:
    calls = [(call.name, call.arguments, call.result) for call in run.tool_calls]
    return [message.text for message in run.history], calls


def _added_case(path: Path, before: Sequence[Case]) -> Case | None:
    """The file's last case, if the file loads and its other cases are as they were."""
    try:
        *others, added = load_cases(path, allow_unchecked=True).cases
    except InputError:
        return None
    return added if others == list(before) else None
