"""One thing that went wrong in one run."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from goldspan_text.centroids import Terms, terms_of
from goldspan_text.templates import signature

FailureKind = Literal[
    "run_error",
    "model_error",
    "tool_error",
    "unknown_tool",
    "invalid_arguments",
    "loop",
    "no_answer",
    "unsupported_claim",
    "rubric",
    "expectation",
    "feedback",
    "score",
]
MODE_ID = re.compile(r"[0-9a-f]{12}")
BEFORE_CATEGORY = ": "  # In an error's label.


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: FailureKind
    # Where and how it failed, such as "search failed: timeout". It never quotes the run.
    label: str
    # The message's template or the claim's wording. It may quote the run, so it is content.
    text: str = ""
    message: str | None = None  # An error as it was recorded. It is not stored.
    tool: str | None = None
    recovered: bool | None = None  # A later call of the same tool, or of a model, worked.
    free_text: bool = False  # Failures with similar texts are one mode, not only equal ones.
    label_is_guessed: bool = False  # It may join a mode of its kind that has another label.

    @cached_property
    def fingerprint(self) -> str:
        key = "\0".join((self.kind, self.label, signature(self.text)))
        return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.text)


def title_of(kind: str, label: str, tool: str | None, text: str | None) -> str:
    """A mode's title. Without a text, as after its content has expired, it is the label."""
    if not text:
        return label
    where = without_category(label) if kind.endswith("_error") else label
    return f"{tool if kind == 'tool_error' and where == f'{tool} failed' else where}: {text}"


def without_category(label: str) -> str:
    return label.partition(BEFORE_CATEGORY)[0]
