"""The check of a case's assertions, which but for `resembles` are promptfoo's."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from goldspan_files.config import explain
from goldspan_files.rows.row import unpacked
from goldspan_scorers.cases.case import Assertion, Case
from goldspan_scorers.checks.base import (
    CaseCheck,
    Check,
    as_text,
    expected,
    pass_unless,
    whole_answer_of,
)
from goldspan_scorers.checks.fields import JsonSchema
from goldspan_scorers.checks.measurements import Cost, Latency
from goldspan_scorers.checks.text import Refusal, token_f1
from goldspan_scorers.score import Score
from goldspan_traces import Run

TYPES = (
    *("equals", "contains", "icontains", "contains-all", "contains-any", "icontains-all"),
    *("icontains-any", "starts-with", "regex", "is-json", "is-refusal", "latency", "cost"),
    "resembles",
)
_RESEMBLANCE = 0.8
_Test = Callable[[Run], bool]


class Assertions(CaseCheck):
    """Passes when each of the case's assertions holds."""

    def score(self, run: Run, case: Case) -> Score:
        failed = [
            f"{each.type} {'' if each.value is None else as_text(each.value)[:80]}".strip()
            for each in expected(case.assertions, "assertions")
            if not compile_assertion(each)(run)
        ]
        return pass_unless([f"does not hold: {each}" for each in failed], "every assertion holds")


def compile_assertion(assertion: Assertion) -> _Test:
    """Whether the assertion holds for a run. Raises ValueError if its value does not suit it."""
    kind = assertion.type.removeprefix("not-")
    try:
        test = _test(kind, assertion.value)
    except ValidationError as error:
        raise ValueError(explain(error)) from error
    except (re.error, OverflowError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from error
    return test if kind == assertion.type else lambda run: not test(run)


def _test(kind: str, value: Any) -> _Test:
    if kind == "latency":
        return _passes(Latency(max_ms=value))
    if kind == "cost":
        return _passes(Cost(max_usd=value))
    if kind == "is-json":
        if not isinstance(schema := unpacked(value) or {}, dict):
            raise ValueError("its schema must be a JSON object")
        return _passes(JsonSchema.model_validate({"schema": schema}))
    if kind == "is-refusal":
        return lambda run: not _passes(Refusal())(run)
    if value is None or (value in ("", []) and kind != "equals"):
        raise ValueError("it has no value")
    holds = _text_test(kind, value)
    return lambda run: holds(whole_answer_of(run))


def _text_test(kind: str, value: Any) -> Callable[[str], bool]:
    if kind == "equals" and isinstance(value, dict | list):
        return lambda answer: _parsed(answer) == value
    text = str(value) if isinstance(value, float) else as_text(value)
    if kind == "equals":
        return lambda answer: answer.strip() == text.strip()
    if kind == "starts-with":
        return lambda answer: answer.startswith(text)
    if kind == "resembles":
        return lambda answer: _resembles(answer, text)
    if kind == "regex":
        pattern = re.compile(text)
        return lambda answer: pattern.search(answer) is not None
    if kind not in TYPES:
        raise ValueError(f"{kind!r} is not a known type of assertion")
    wanted = [text]
    if kind.endswith(("-all", "-any")):
        items = value if isinstance(value, list) else text.split(",")
        wanted = [as_text(item).strip() for item in items]
    fold = str.casefold if kind.startswith("i") else str
    enough = any if kind.endswith("-any") else all
    return lambda answer: enough(fold(each) in fold(answer) for each in wanted)


def _resembles(answer: str, text: str) -> bool:
    """Whether the two have the same figures, and most of their words in common."""
    one, other = (set(re.findall(r"\d+(?:[.,]\d+)*", each)) for each in (answer, text))
    is_alike = answer.strip() == text.strip() or token_f1(answer, text) >= _RESEMBLANCE
    return is_alike and one == other


def _passes(check: Check) -> _Test:
    return lambda run: bool(check.score(run, Case(input="")).passed)


def _parsed(answer: str) -> Any:
    try:
        return json.loads(answer)
    except ValueError:
        return None
