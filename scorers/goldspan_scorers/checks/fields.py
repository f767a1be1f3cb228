"""Checks of an answer that is JSON."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, field_validator, model_validator

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import (
    CaseCheck,
    Check,
    Share,
    expected,
    listed,
    pass_unless,
    whole_answer_of,
)
from goldspan_scorers.score import Score
from goldspan_traces import Run

_MISSING = object()
_FENCE = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_AMOUNT = re.compile(r"(-?)[$€£¥]? ?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)")


class FieldAccuracy(CaseCheck):
    """The share of the expected fields, nested ones counted singly, that the answer has right."""

    tolerance: NonNegativeFloat = 0.01
    threshold: Share = 1.0

    def score(self, run: Run, case: Case) -> Score:
        fields = expected(case.expected_fields, "expected fields")
        answer = _object_in(whole_answer_of(run))
        verdicts = list(compare_fields(fields, answer, self.tolerance))
        wrong = [path for path, right in verdicts if not right]
        count = len(verdicts) - len(wrong)
        reason = f"{count} of {len(verdicts)} fields" + (f"; wrong: {listed(wrong)}" * bool(wrong))
        return Score(
            value=count / len(verdicts),
            passed=count / len(verdicts) >= self.threshold,
            reason="the answer holds no JSON object" if answer is None else reason,
            details={"wrong": wrong},
        )


def compare_fields(
    wanted: Any, given: Any, tolerance: float, path: str = ""
) -> Iterator[tuple[str, bool]]:
    """Each leaf of `wanted`, and whether `given` agrees. Extra keys are free; extra items not."""
    if isinstance(wanted, Mapping) and wanted:
        for key, value in wanted.items():
            inner = f"{path}.{key}" if path else str(key)
            yield from compare_fields(value, _look_up(given, str(key)), tolerance, inner)
    elif isinstance(wanted, list | tuple) and wanted:
        items = given if isinstance(given, list | tuple) else []
        for index, (value, item) in enumerate(zip_longest(wanted, items, fillvalue=_MISSING)):
            yield from compare_fields(value, item, tolerance, f"{path}[{index}]")
    else:
        yield path, _same(wanted, given, tolerance)


def _look_up(given: Any, key: str) -> Any:
    if not isinstance(given, Mapping):
        return _MISSING
    if key in given:
        return given[key]
    for name, value in given.items():
        if _plain(name) == _plain(key):
            return value
    head, dot, rest = key.partition(".")
    return _look_up(_look_up(given, head), rest) if dot else _MISSING


def _same(wanted: Any, given: Any, tolerance: float) -> bool:
    if wanted is _MISSING or given is _MISSING:
        return False
    if any(value is None or isinstance(value, Mapping | list) for value in (wanted, given)):
        return bool(wanted == given)
    # Two texts are amounts only if one has cents: the ids "007" and "7" differ.
    if not all(
        isinstance(value, str) and not re.search(r"\.\d\d$", value) for value in (wanted, given)
    ):
        first, second = _number(wanted), _number(given)
        if first is not None and second is not None:
            return abs(first - second) <= Decimal(str(tolerance))
    return _plain(wanted) == _plain(given)


def _number(value: Any) -> Decimal | None:
    # In floats, 100.01 - 100 is more than 0.01.
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = Decimal(str(value))
        return number if number.is_finite() else None
    match = _AMOUNT.fullmatch(str(value).strip())
    if match is None or match[0].count("-") > 1:
        return None
    return Decimal(match[1] + match[2].replace(",", ""))


def _plain(value: Any) -> str:
    return " ".join(str(value).casefold().split())


def _object_in(answer: str) -> Any:
    """The first JSON object, also inside a code fence or a sentence."""
    decoder = json.JSONDecoder()
    for text in (*_FENCE.findall(answer), answer):
        for opening in islice(re.finditer(r'\{\s*"', text), 20):
            try:
                return decoder.raw_decode(text, opening.start())[0]
            except (ValueError, RecursionError):
                continue
    return None


class JsonSchema(Check):
    """Passes when the whole answer, fenced or not, is JSON that fits the schema."""

    schema_: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies it, and owns the name `schema`)

    @model_validator(mode="before")
    @classmethod
    def _rename(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"schema_" if key == "schema" else key: value for key, value in table.items()}

    @field_validator("schema_", mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        """A table, JSON text, or the path of a JSON file."""
        import jsonschema

        try:
            if isinstance(given, str):
                inline = given.lstrip().startswith("{")
                given = json.loads(given if inline else Path(given).read_bytes())
            if isinstance(given, dict):
                jsonschema.validators.validator_for(given).check_schema(given)
        except OSError as error:
            raise ValueError(f"{given}: {error.strerror}") from error
        except jsonschema.SchemaError as error:
            raise ValueError(f"This is not a JSON schema: {error.message}.") from error
        return given

    @cached_property
    def _validator(self) -> Any:
        import jsonschema
        from referencing import Registry

        # An empty registry, or a $ref would be fetched from the network.
        kind = jsonschema.validators.validator_for(self.schema_)
        return kind(self.schema_, registry=Registry(), format_checker=kind.FORMAT_CHECKER)

    def score(self, run: Run, case: Case) -> Score:
        answer = whole_answer_of(run).strip()
        fenced = _FENCE.fullmatch(answer)
        try:
            value = json.loads(fenced[1] if fenced else answer, parse_constant=_not_json)
        except (ValueError, RecursionError) as error:
            return Score(passed=False, reason=f"not JSON: {error}")
        errors = islice(self._validator.iter_errors(value), 20)
        problems = [f"{error.json_path}: {error.message[:200]}" for error in errors]
        return pass_unless(problems, "fits the schema")


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
