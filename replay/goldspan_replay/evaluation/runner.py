"""Running every case: workers, repeats, the spending cap and the journal to resume from."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from goldspan_replay.config import Settings
from goldspan_replay.evaluation.scheduler import run_jobs
from goldspan_replay.results.result import Outcome, Result, plain
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError

Attempt = Callable[[Case], Outcome]
Progress = Callable[[int, int], None]  # Takes how many runs are done, and of how many.
_Key = tuple[str, int]  # A case's id, and the number of the attempt.
_WARM = -1
_JOURNAL_VERSION = 1
_LINE = TypeAdapter(tuple[int, str, int, Outcome])


@dataclass(frozen=True)
class Journal:
    """A line for each finished run, so that an interruption loses only those in progress."""

    path: Path
    resume: bool = False

    def read(self) -> dict[_Key, Outcome]:
        done = {}
        lines = self.path.read_bytes().splitlines() if self.resume and self.path.exists() else []
        for line in lines:
            try:
                version, case, number, outcome = _LINE.validate_json(line)
            except ValueError:  # The process died in the middle of this line.
                continue
            if version > _JOURNAL_VERSION:
                raise InputError(
                    f"{self.path} was written by a newer goldspan. Upgrade this one to resume."
                )
            if not outcome.scoring_failed:
                done[case, number] = outcome
        return done

    @contextmanager
    def writer(self) -> Iterator[Callable[[_Key, Outcome], object]]:
        try:
            self.path.parent.mkdir(exist_ok=True)
            file = self.path.open("a" if self.resume else "w", buffering=1)
        except OSError as error:
            raise InputError(
                f"Finished cases cannot be saved in {self.path.parent}: {error.strerror}. Remove "
                "it, or run from another folder."
            ) from error
        with file:
            yield lambda key, outcome: file.write(
                f"\n{json.dumps([_JOURNAL_VERSION, *key, plain(outcome)])}\n"
            )


def run_cases(
    cases: Sequence[Case],
    attempt: Attempt,
    settings: Settings,
    *,
    warm: Attempt | None = None,
    journal: Journal | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """The results in the order of the cases. `warm` makes a second pass, after all the rest."""
    done = journal.read() if journal else {}
    passes = [([(case, n) for n in range(settings.repeats) for case in cases], attempt)]
    if warm:
        passes.append(([(case, _WARM) for case in cases], warm))
    total = sum(len(jobs) for jobs, _ in passes)
    with journal.writer() if journal else nullcontext(None) as write:
        for jobs, function in passes:
            waiting = [(case, number) for case, number in jobs if (case.id, number) not in done]
            spent = sum(outcome.spent_usd for outcome in done.values())
            for key, outcome in _work(waiting, function, settings, spent):
                done[key] = outcome
                if write:
                    write(key, outcome)
                if progress:
                    progress(len(done), total)
    reason = f"not run: the spending cap of ${settings.max_cost or 0:g} was reached"
    missing = Outcome(status="not_run", error=reason)
    return [
        replace(
            Result.of(
                case, tuple(done.get((case.id, n), missing) for n in range(settings.repeats))
            ),
            warm=done.get((case.id, _WARM), missing) if warm else None,
        )
        for case in cases
    ]


def _work(
    jobs: Sequence[tuple[Case, int]], attempt: Attempt, settings: Settings, spent: float
) -> Iterator[tuple[_Key, Outcome]]:
    """Yields outcomes as they finish. No job starts past the spending cap."""

    def is_affordable() -> bool:
        return settings.max_cost is None or spent < settings.max_cost

    for key, outcome in run_jobs(
        jobs,
        lambda job: [((job[0].id, job[1]), attempt(job[0]))],
        workers=settings.workers,
        may_start=is_affordable,
        # A recording answers every thread of the process, so its case has it to itself.
        runs_alone=lambda job: bool(job[0].recording),
    ):
        spent += outcome.spent_usd
        yield key, outcome
