"""A golden case: an input, and what a good run on it looks like."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

EXPECTATIONS = (
    *("golden_output", "expected_intent", "expected_keywords", "expected_tools"),
    *("forbidden_tools", "expected_fields", "expected_documents", "rubric", "assertions"),
    "must_pass",
)


@dataclass(frozen=True, kw_only=True)
class ExpectedTool:
    name: str
    arguments: Mapping[str, Any] | None = None  # Those given must match; others are free.


@dataclass(frozen=True, kw_only=True)
class Assertion:
    """A check of the answer in promptfoo's terms, such as `icontains` or `not-regex`."""

    type: str
    value: Any = None  # Text, a list of texts, a JSON schema, or the limit of `latency` or `cost`.


@dataclass(frozen=True, kw_only=True)
class Case:
    input: str
    id: str = ""
    golden_output: str | None = None
    accepted_answers: tuple[str, ...] = ()  # The items of a golden output that is a list.
    context: str | None = None
    category: str | None = None
    difficulty: str | None = None
    priority: str | None = None
    split: str | None = None
    expected_intent: str | None = None
    expected_keywords: tuple[str, ...] = ()
    expected_tools: tuple[ExpectedTool, ...] | None = None  # Empty means "no tool"; None, "any".
    forbidden_tools: tuple[str, ...] = ()
    expected_fields: Mapping[str, Any] | None = None
    expected_documents: tuple[str, ...] = ()  # Ids of the documents that retrieval should find.
    rubric: str | None = None
    assertions: tuple[Assertion, ...] = ()
    must_pass: tuple[str, ...] = ()  # Scorers that the run has to pass, or "error" for no error.
    structured_input: Any = None  # What the agent is given, where `input` is only its JSON.
    file: str | None = None  # The path of a document that goes to the agent with the input.
    recording: str | None = None  # The path of a trace from which the tools answer.
    # A conversation: `input` is its first turn's, and the expectations above hold for the whole.
    turns: tuple["Case", ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def critical(self) -> bool:
        return self.priority == "critical"

    @property
    def golden_outputs(self) -> tuple[str, ...]:
        """Every right answer: each accepted one, and the golden output as a whole."""
        return (*self.accepted_answers, *filter(None, [self.golden_output]))

    @property
    def expects_something(self) -> bool:
        return (
            self.expected_tools is not None
            or any(getattr(self, name) for name in EXPECTATIONS)
            or any(turn.expects_something for turn in self.turns)
        )
