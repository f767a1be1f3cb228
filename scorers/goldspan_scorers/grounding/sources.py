"""Finds the texts of a run that its answer may rest on. Instructions alone are no evidence."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count
from typing import Any

from goldspan_scorers.checks.base import as_text
from goldspan_scorers.grounding.instructions import facts_in
from goldspan_scorers.grounding.text import word_set, words
from goldspan_traces import Run

NO_EVIDENCE = (
    "the run has no documents, tool results or facts in its prompts, "
    "and instructions alone are no evidence to check an answer against"
)

_INTRODUCES_A_PASSAGE = re.compile(
    r"\b(?:context|passages?|documents?|article|sources?|text|excerpt|transcript|facts) ?\d?[:>\]]"
    r"|\b(?:summari[sz]e|tl;dr|according to th(?:is|ese)|based on th(?:is|ese)|the following)\b"
)
_FIRST_PERSON = word_set("i my me")
_PASSAGE_CHARACTERS = 200  # This many characters of facts are a passage, even with no heading.
_LONGEST_READ = 20_000
_OPENING, _FEW_DRAFTS = 20, 200  # A shorter output is no draft. Each of a few is searched for.


def has_evidence(run: Run) -> bool:
    """Whether the run has anything that its answer can be checked against.

    Documents and tool results count. So do a system prompt that holds facts, and passages pasted
    into a prompt or a user's message. "You are a helpful assistant" and a question do not.
    """
    return (
        any(_retrieved(run))
        or any(map(_holds_facts, _system_prompts(run)))
        or any(pasted_into_prompts(run))
        or any(map(_holds_a_passage, [*earlier_requests(run), run.input or ""]))
    )


def sources_of(run: Run) -> list[str]:
    """The run's evidence, or nothing if it has none. A tool's arguments are never evidence."""
    if not has_evidence(run):
        return []
    found = [*_retrieved(run), *_system_prompts(run), *pasted_into_prompts(run)]
    if not any(_retrieved(run)):
        found += filter(_holds_a_passage, [*earlier_requests(run), run.input or ""])
    return list(dict.fromkeys(found))


def evidence_of(run: Run) -> list[str]:
    """The sources and the user's earlier messages, or nothing if the run has no evidence."""
    sources = sources_of(run)
    return list(dict.fromkeys([*sources, *earlier_requests(run)])) if sources else []


def earlier_requests(run: Run) -> list[str]:
    return [message.text for message in run.history if message.role == "user" and message.text]


def _retrieved(run: Run) -> Iterator[str]:
    found: list[Any] = [document.text for document in run.documents]
    found += [each for call in run.tool_calls for each in (call.result, call.error_message)]
    for message in run.history:
        found += [call.result for call in message.tool_calls]
        if message.role == "tool":
            found.append(message.text)
    texts = (as_text(each) for each in found if each is not None)
    return (text for text in texts if text and not text.isspace())


def _system_prompts(run: Run) -> list[str]:
    found = [message.text for message in run.history if message.role == "system"]
    return [text for text in [*found, run.system_prompt] if text and not text.isspace()]


def pasted_into_prompts(run: Run) -> Iterator[str]:
    """The facts that the program added to its prompts, if the trace has no documents."""
    if any(document.text for document in run.documents):
        return
    known = {run.input, run.system_prompt, *(message.text for message in run.history)}
    drafts = _Drafts()  # A model's output is no evidence when it is passed to the next call.
    for call in run.model_calls:
        for message in call.input:
            if message.role in ("user", "system") and message.text and message.text not in known:
                known.add(text := message.text)
                text = drafts.removed_from(text)
                if _holds_facts(text.replace(run.input, "\n") if run.input else text):
                    yield text
        for each in call.output:
            drafts.add(each.text or "")


class _Drafts:
    """The outputs of a run's model calls, by their openings, since a long run has thousands."""

    def __init__(self) -> None:
        self._by_opening: dict[str, list[tuple[int, str]]] = {}
        self._numbers = count()

    def add(self, text: str) -> None:
        if len(text) > _OPENING:
            self._by_opening.setdefault(text[:_OPENING], []).append((next(self._numbers), text))

    def removed_from(self, text: str) -> str:
        openings: Iterable[str] = self._by_opening
        if len(self._by_opening) > _FEW_DRAFTS:
            openings = self._by_opening.keys() & (text[n : n + _OPENING] for n in range(len(text)))
        for _, draft in sorted(each for opening in openings for each in self._by_opening[opening]):
            text = text.replace(draft, "\n")
        return text


@lru_cache(maxsize=64)  # A service sends the same system prompt with every run.
def _holds_facts(prompt: str) -> bool:
    return any(facts_in(prompt[:_LONGEST_READ]))


def _holds_a_passage(message: str) -> bool:
    """Whether a user's message brings a text of its own, and does not only describe a problem."""
    is_introduced = _INTRODUCES_A_PASSAGE.search(message[:_LONGEST_READ].lower())
    if not is_introduced and len(message) < _PASSAGE_CHARACTERS:
        return False
    if is_introduced:
        after = message[is_introduced.end() :]
        if len(after) >= _PASSAGE_CHARACTERS or any(facts_in(after)):
            return True
    facts = (s for s in facts_in(message[:_LONGEST_READ]) if _FIRST_PERSON.isdisjoint(words(s)))
    return sum(map(len, facts)) >= _PASSAGE_CHARACTERS
