"""Which cases an evaluation runs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from goldspan_replay.config import Settings
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.load import CaseSet, load_cases
from goldspan_scorers.scorer import fingerprint
from goldspan_traces import InputError


def case_set(source: Path | str | CaseSet | Iterable[Case], *, allow_unchecked: bool) -> CaseSet:
    if isinstance(source, CaseSet):
        return source
    if isinstance(source, Path | str):
        return load_cases(source, allow_unchecked=allow_unchecked)
    cases = [replace(case, id=case.id or str(number)) for number, case in enumerate(source, 1)]
    for id_, count in Counter(case.id for case in cases).items():
        if count > 1:
            raise InputError(f"{count} cases have the id {id_!r}. Give each its own.")
    return CaseSet(tuple(cases))


def select(everything: CaseSet, settings: Settings) -> tuple[Case, ...]:
    split = settings.split
    cases = [case for case in everything.cases if split is None or case.split == split]
    if not cases:
        problem = f"{everything.name or 'the set'} has no cases"
        if split:
            splits = ", ".join(sorted({case.split for case in everything.cases if case.split}))
            remedy = f"it has {splits}" if splits else "none of its cases has a 'split'"
            problem += f" in the split {split!r}; {remedy}"
        raise InputError(problem)
    if settings.sample and settings.sample < len(cases):
        # Drawn by id, so that an added case does not reshuffle the sample under a baseline.
        drawn = sorted(cases, key=lambda case: fingerprint(settings.seed, case.id))
        chosen = {case.id for case in drawn[: settings.sample]}
        cases = [case for case in cases if case.id in chosen]
    return tuple(cases)
