"""Turns runs into what a learned guide reads: grounding's features, wording, intent and tools."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from goldspan_scorers.grounding import guide_features
from goldspan_scorers.grounding.text import normalise, words
from goldspan_stats.learning import Features
from goldspan_traces import Run

_COLUMNS = 2**18
_TEXT_CHARS = 3000  # Less than is stored of a run, so that new and stored runs read the same.
# How strongly each kind of term can move a prediction. That of a text is shared by its words.
_ANSWER, _PAIRS, _REQUEST, _NEW_WORD, _NAME = 1.1, 1.2, 0.7, 0.25, 0.7


class RunSummary(NamedTuple):
    """The parts of a run that a guide may use. All are known before the run is drawn."""

    guide_value: float | None = None
    grounding_features: str | None = None
    input: str | None = None
    output: str | None = None
    intent: str | None = None
    tools: Sequence[str] = ()
    tool_errors: Sequence[bool] = ()


def summarise(run: Run, guide_value: float | None, grounding_features: str | None) -> RunSummary:
    tools, errors = [call.name for call in run.tool_calls], [call.error for call in run.tool_calls]
    texts = run.input, run.output, run.intent
    return RunSummary(guide_value, grounding_features, *texts, tools, errors)


def features_of(runs: Sequence[RunSummary]) -> Features:
    numbers, columns, entries, sizes = [], [], [], [0]
    for run in runs:
        of_grounding, new_words = guide_features.decode(run.grounding_features)
        request, answer = _words(run.input), _words(run.output)
        lengths = np.log1p([len(request), len(answer), len(run.tools)])
        numbers.append(np.concatenate([of_grounding, lengths]))
        said = _hashed("answer", answer)
        texts = (
            (_ANSWER, np.unique(said)),
            (_PAIRS, np.unique(said[:-1] * 31 + said[1:])),
            (_REQUEST, np.unique(_hashed("request", request))),
        )
        parts = [(scale / np.sqrt(max(len(terms), 1)), terms) for scale, terms in texts]
        parts += [(_NEW_WORD, _hashed("new", new_words)), (_NAME, _hashed("name", _names(run)))]
        columns += [terms % _COLUMNS for _, terms in parts]
        entries += [np.full(len(terms), scale) for scale, terms in parts]
        sizes.append(sum(len(terms) for _, terms in parts))
    terms = (np.concatenate(entries), np.concatenate(columns), np.cumsum(sizes))
    return Features(
        guide_values=np.array([run.guide_value for run in runs], dtype=np.float64),
        numbers=np.array(numbers),
        terms=sparse.csr_array(terms, shape=(len(runs), _COLUMNS)),
    )


def _names(run: RunSummary) -> list[str]:
    tools = zip(run.tools, run.tool_errors, strict=True)
    names = {f"tool {name}" for name in run.tools} | {f"failed {n}" for n, error in tools if error}
    return [*sorted(names), f"intent {run.intent}", f"compared {bool(run.grounding_features)}"]


def _words(text: str | None) -> list[str]:
    return words(normalise((text or "")[:_TEXT_CHARS]).lower())


def _hashed(kind: str, terms: Iterable[str]) -> NDArray[np.int64]:
    seed = zlib.crc32(kind.encode())
    return np.array([zlib.crc32(term.encode(errors="replace"), seed) for term in terms], np.int64)
