"""A golden case: an input, and what a good run on it looks like."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ExpectedTool:
    name: str
    arguments: Mapping[str, Any] | None = None  # Those given must match; others are free.


@dataclass(frozen=True, kw_only=True)
class Case:
    input: str
    id: str = ""
    golden_output: str | None = None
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
    metadata: Mapping[str, Any] = field(default_factory=dict)
