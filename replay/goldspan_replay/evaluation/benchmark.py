"""Data sets with a format and metrics of their own."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from goldspan_files.rows.read import read_rows
from goldspan_files.rows.row import Row
from goldspan_scorers.cases.case import Case
from goldspan_scorers.cases.load import CaseSet
from goldspan_scorers.checks.base import as_text
from goldspan_scorers.checks.text import normalise, token_f1
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer
from goldspan_traces import InputError, Run


class Benchmark(ABC):
    """An example is whatever `load` gives. Override `shape`, `context` and `extract` at will."""

    metrics: ClassVar[tuple[str, ...]] = ("correct",)  # The first decides whether a case passes.

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    @abstractmethod
    def load(self) -> Mapping[str, Iterable[Any]]:
        """The examples of each split."""

    @abstractmethod
    def id(self, example: Any) -> str: ...

    @abstractmethod
    def label(self, example: Any) -> Any: ...

    @abstractmethod
    def evaluate(self, prediction: Any, label: Any) -> Mapping[str, float]:
        """A bool or a number from 0 to 1 for each of `metrics`."""

    def shape(self, example: Any) -> Any:
        """The agent's input."""
        return example["input"]

    def context(self, example: Any) -> str | None:
        """What the agent gets as `context`, if it takes that."""
        return None

    def category(self, example: Any) -> str | None:
        return None

    def extract(self, output: str) -> Any:
        """The prediction in the agent's output."""
        return output


class HotpotQA(Benchmark):
    """HotpotQA (Yang et al., 2018): a file or a folder of them, with its answer metrics."""

    metrics = ("exact_match", "f1")

    def load(self) -> Mapping[str, Iterable[Row]]:
        if not self.path.is_dir():
            return {_split_of(self.path): self._rows(self.path)}
        files: dict[str, Path] = {}
        for file in sorted(self.path.glob("hotpot*.json*")):
            if "test" not in file.name:  # The official test file has no answers.
                files.setdefault(_split_of(file), file)
        if not files:
            raise InputError(f"{self.path} holds no hotpot*.json file with answers.")
        return {split: self._rows(file) for split, file in files.items()}

    def _rows(self, file: Path) -> Iterable[Row]:
        yield from read_rows(file, required=["id", "question", "answer"])

    def id(self, example: Row) -> str:
        return example.need("id")

    def label(self, example: Row) -> str:
        return example.need("answer")

    def shape(self, example: Row) -> Any:
        return example.need("question")

    def context(self, example: Row) -> str | None:
        paragraphs = example.values.get("context") or []
        try:
            if isinstance(paragraphs, dict):  # As Hugging Face's copy has them.
                paragraphs = zip(paragraphs["title"], paragraphs["sentences"], strict=True)
            return "\n\n".join(f"{title}: {''.join(text)}" for title, text in paragraphs) or None
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"{example.where}: 'context' must be a list of [title, sentences] pairs."
            ) from error

    def category(self, example: Row) -> str | None:
        return example.text("type")

    def evaluate(self, prediction: str, label: str) -> Mapping[str, float]:
        same = normalise(prediction) == normalise(label)
        return {"exact_match": same, "f1": token_f1(prediction, label)}


def _split_of(file: Path) -> str:
    found = re.search(r"(?<![a-z])(train|dev|test)(?![a-z])", file.name.lower())
    return found[0] if found else "dev"


def read_benchmark(benchmark: Benchmark, split: str | None) -> tuple[CaseSet, list[Scorer]]:
    """The cases of one split (by default test, else dev), and a scorer for each metric."""
    name = type(benchmark).__name__
    cases, labels = [], {}
    try:
        splits = benchmark.load()
        split = split or next(
            each for each in ("test", "dev", *splits, "") if each in splits or not each
        )
        if split not in splits:
            raise InputError(
                f"{name} has no split {split!r}; it has {', '.join(splits) or 'none'}."
            )
        for example in splits[split]:
            id_, given = str(benchmark.id(example)), benchmark.shape(example)
            if id_ in labels:
                raise InputError(f"{name}: Two examples have the id {id_!r}.")
            labels[id_] = benchmark.label(example)
            case = Case(
                id=id_,
                input=as_text(given),
                structured_input=None if isinstance(given, str) else given,
                golden_output=as_text(labels[id_]),
                context=benchmark.context(example),
                category=benchmark.category(example),
                split=split,
            )
            cases.append(case)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be loaded: {type(error).__name__}: {error}") from error

    @functools.lru_cache(maxsize=256)  # One evaluation serves all of its metrics.
    def judge(id_: str, output: str) -> tuple[Any, Mapping[str, float]]:
        prediction = benchmark.extract(output)
        return prediction, benchmark.evaluate(prediction, labels[id_])

    def score(metric: str, run: Run, case: Case | None) -> Score:
        assert case is not None
        prediction, values = judge(case.id, run.output or "")
        return Score(
            value=values[metric], reason=f"the prediction is {as_text(prediction)[:200]!r}"
        )

    scorers = [
        Scorer(
            name=metric, version=name, function=functools.partial(score, metric), needs_case=True
        )
        for metric in benchmark.metrics
    ]
    return CaseSet(tuple(cases), f"{name} {split}"), scorers
