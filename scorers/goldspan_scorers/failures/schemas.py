"""Checks a tool call's arguments against the schema that the model was offered."""

import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError

# Schemas come from traces, and a hostile pattern could take for ever to match.
_UNCHECKED = ("pattern", "patternProperties", "uniqueItems", "unevaluatedProperties")
_REDACTED = re.compile(r"\[[^\]]{3,60}\]|<[^>]{3,60}>")


def violation(schema: Mapping[str, Any] | None, arguments: Any) -> str | None:
    """Says how the arguments break the schema, without quoting their values."""
    if not schema or arguments is None or _is_redacted(arguments):
        return None
    if isinstance(arguments, str):  # A tool with one parameter may be recorded by its value alone.
        return "they are not valid JSON" if arguments.lstrip().startswith('{"') else None
    if not isinstance(arguments, dict):
        return None
    from referencing import Registry

    try:
        errors = _validator()(schema, registry=Registry()).iter_errors(arguments)
        return next((_describe(each) for each in errors if not _is_redacted(each.instance)), None)
    except Exception:  # The schema itself is broken, or refers to another document.
        return None


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    def additional(validator: Any, allowed: Any, instance: Any, schema: Any) -> Any:
        if "patternProperties" not in schema:
            check = Draft202012Validator.VALIDATORS["additionalProperties"]
            yield from check(validator, allowed, instance, schema)

    skipped = dict.fromkeys(_UNCHECKED, lambda *_: None)
    return validators.extend(Draft202012Validator, {**skipped, "additionalProperties": additional})  # type: ignore[no-untyped-call]


def _is_redacted(value: Any) -> bool:
    return isinstance(value, str) and bool(_REDACTED.search(value[:2000]))


def _describe(error: "ValidationError") -> str:
    path = [part for part in error.absolute_path if isinstance(part, str)]
    wanted: Any = error.validator_value
    if error.validator == "required":
        given: Any = error.instance
        missing = next(name for name in wanted if name not in given)
        return f"{'.'.join([*path, missing])} is missing"[:160]
    if error.validator == "type" and isinstance(wanted, list):
        wanted = " or ".join(wanted)
    problems = {
        "type": f"is not of type {wanted}",
        "enum": "is not one of the allowed values",
        "additionalProperties": "has a field that the schema lacks",
    }
    problem = problems.get(str(error.validator), f"breaks the rule {error.validator}")
    return f"{'.'.join(path) or 'the call'} {problem}"[:160]
