"""Refusing query parameters that a route would ignore, such as a filter with a typo."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args, get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant

from goldspan_traces import InputError


def refuse_unknown(request: Request) -> None:
    """A route takes only the parameters that it declares, and only a list more than once."""
    given = request.query_params
    repeats = declared(request) if given else {}
    for name in given:
        if name not in repeats:
            close = "".join(
                f" Did you mean {n}?" for n in get_close_matches(name, repeats, 1, 0.75)
            )
            custom = " Write a custom dimension as slice=NAME=VALUE." if "slice" in repeats else ""
            raise InputError(
                f"The parameter {name[:60]!r} is unknown.{close or custom} "
                f"This address takes {', '.join(sorted(repeats)) or 'none'}."
            )
        if not repeats[name] and len(set(given.getlist(name))) > 1:
            raise InputError(f"The parameter {name!r} takes one value, but was given several.")


async def check_api_request(request: Request) -> None:
    """Exporters, probes and links from other sites may add what they like to other addresses."""
    if request.scope["route"].path.startswith(("/api/", "/metrics")):
        refuse_unknown(request)


def declared(request: Request) -> dict[str, bool]:
    """The route's query parameters, each with whether it may be repeated."""
    return dict(_declared(request.scope["route"].dependant))


def _declared(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    for field in dependant.query_params:
        annotation = field.field_info.annotation
        yield field.alias, list in map(get_origin, (annotation, *get_args(annotation)))
    for each in dependant.dependencies:
        yield from _declared(each)
