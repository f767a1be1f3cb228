"""The failures that a run shows by itself: errors, unknown tools and invalid arguments."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from goldspan.attributes import FAILED_RESULT
from goldspan_scorers.failures.categories import category_of, is_outage
from goldspan_scorers.failures.failure import BEFORE_CATEGORY, Failure
from goldspan_scorers.failures.schemas import violation
from goldspan_text.causes import cause_of
from goldspan_text.templates import signature, template
from goldspan_traces import Run, ToolCall
from goldspan_traces.run import ModelCall

MAX_FAILURES = 20  # Distinct ones in a run.
_MAX_ARGUMENT_VALUES, _MAX_CODE_CHARACTERS = 200, 4000
# Arguments of which an error may echo a part. One that was recorded without its name may be one.
_CODE_ARGUMENT = re.compile(r"^$|query|sql|statement|command|cmd|code$|script|expr|args|input")
# Types that only carry a tool's message, and differ by framework.
_PLAIN_TYPES = frozenset(
    (
        *("Exception", "Error", "ToolException", "ToolError", "ModelRetry", "ToolRetryError"),
        *("_OTHER", "error", "tool_error", FAILED_RESULT),
    )
)
_UNKNOWN_TOOL = re.compile(
    r"is not a valid tool|\bunknown tool\b|no such tool|\btool \S+ (?:not found|does not exist)",
    re.IGNORECASE,
)
_REJECTED_ARGUMENTS = re.compile(
    r"valid|required|missing|argument|parameter|schema|must be|expected", re.IGNORECASE
)


def failures_of_run(run: Run) -> list[Failure]:
    """Each distinct failure once. A call's error that ends the run is not also the run's error."""
    found = [*_of_tools(run), *_of_models(run)]
    if run.error and not run.cancelled and not _came_from_a_call(run):
        label, text = _error("The run", run.error_type, run.error_message)
        found.insert(
            0,
            Failure(
                kind="run_error", label=label, text=text, message=run.error_message, recovered=False
            ),
        )
    # The last occurrence says whether the agent got past it.
    return list({failure.fingerprint: failure for failure in found}.values())[:MAX_FAILURES]


def met_an_outage(call: ModelCall) -> bool:
    return call.error and is_outage(call.error_type, _error("", None, call.error_message)[1])


def outages_of(run: Run) -> list[Failure]:
    """Those of the run's failures that are outages of a model."""
    calls = tuple(call for call in run.model_calls if not call.error or met_an_outage(call))
    return list(
        {each.fingerprint: each for each in _of_models(replace(run, model_calls=calls))}.values()
    )


def _error(
    where: str, kind: str | None, message: str | None, call: ToolCall | None = None
) -> tuple[str, str]:
    """Returns an error's label and its message's template."""
    named, line = cause_of(message or "")
    name = (kind or "").rpartition(".")[2][:80] or None
    name = None if name in _PLAIN_TYPES else name
    text = template(line, *_echoes(call)) if call else template(line)
    if named and named != name and named not in _PLAIN_TYPES:
        text = f"{named}: {text}" if text else named
    text = "" if text == name or message == kind else text
    label = f"{where} raised {name}" if name else f"{where} failed"
    return BEFORE_CATEGORY.join(filter(None, (label, category_of(text)))), text


def _echoes(call: ToolCall) -> tuple[list[str], set[str]]:
    """The arguments' values, and the words of those that are a query, a command or code."""
    given = list(islice(_values(call.arguments), _MAX_ARGUMENT_VALUES))
    # "order not found" is the tool's own wording, also where an argument happens to be "order".
    own = set(re.findall("[a-z]+", " ".join((call.name, *(key for key, _ in given))).lower()))
    code = " ".join(value for key, value in given if _CODE_ARGUMENT.search(key.lower()))
    words = re.findall(r"\w+", code[:_MAX_CODE_CHARACTERS].lower())
    return [value for _, value in given if value.lower() not in own], set(words)


def _values(arguments: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(arguments, str):
        yield key, arguments.strip()
    elif isinstance(arguments, dict) and depth < 6:
        for name, each in arguments.items():
            yield from _values(each, str(name), depth + 1)
    elif isinstance(arguments, list) and depth < 6:
        for each in arguments:
            yield from _values(each, key, depth + 1)


def _came_from_a_call(run: Run) -> bool:
    def cause(message: str | None) -> str:
        return signature(template(cause_of(message or "")[1]))

    own = cause(run.error_message)
    last: list[ToolCall | ModelCall] = [*run.tool_calls[-8:], *run.model_calls[-1:]]
    return any(
        own == cause(call.error_message) and (own or run.error_type == call.error_type)
        for call in last
        if call.error
    )


def _of_models(run: Run) -> Iterator[Failure]:
    worked = {call.embedding: at for at, call in enumerate(run.model_calls) if not call.error}
    for at, call in enumerate(run.model_calls):
        if call.error and not (run.cancelled and "Cancel" in (call.error_type or "")):
            model = (call.requested_model or call.model or "A model call")[:80]
            label, text = _error(model, call.error_type, call.error_message)
            yield Failure(
                kind="model_error",
                label=label,
                text=text,
                message=call.error_message,
                recovered=worked.get(call.embedding, -1) > at,
            )


def _of_tools(run: Run) -> Iterator[Failure]:
    if not run.tool_calls:
        return
    offered = {tool.name: tool for tool in run.offered_tools}
    # Only a model that was offered tools can ask for a wrong one. Code may call any function.
    requested = {
        asked.name
        for call in run.model_calls
        if call.tools
        for message in call.output
        for asked in message.tool_calls
    }
    outcomes = []
    for call in run.tool_calls:
        tool = offered.get(call.name)
        checked = tool and not call.hosted and not run.lacks("tool_calls")
        fault = violation(tool.parameters, call.arguments) if tool and checked else None
        unoffered = call.name in requested and not tool and not call.hosted and not run.truncated
        outcomes.append(_of_call(call, fault, unoffered=unoffered, cancelled=run.cancelled))
    worked = {call.name: at for at, call in enumerate(run.tool_calls) if not call.error}
    for at, (call, failure) in enumerate(zip(run.tool_calls, outcomes, strict=True)):
        if failure:
            any_tool = failure.kind == "unknown_tool"
            last = max(worked.values(), default=-1) if any_tool else worked.get(call.name, -1)
            recovered = last > at if call.error or any_tool else None
            yield replace(failure, message=call.error_message, recovered=recovered)


def _of_call(
    call: ToolCall, fault: str | None, *, unoffered: bool, cancelled: bool
) -> Failure | None:
    tool = call.name[:120]
    message = call.error_message or ""
    never_ran = call.span_id is None and call.result is None
    said_unknown = call.error and call.name in message and _UNKNOWN_TOOL.search(message[:300])
    if said_unknown or (unoffered and (call.error or never_ran)):
        return Failure(kind="unknown_tool", label=f"{tool} is not a tool of the agent", tool=tool)
    if fault and (not call.error or not message or _REJECTED_ARGUMENTS.search(message)):
        label = f"{tool} got invalid arguments"
        return Failure(kind="invalid_arguments", label=label, text=fault, tool=tool)
    if not call.error or (cancelled and "Cancel" in (call.error_type or "")):
        return None
    label, text = _error(tool, call.error_type, message, call)
    return Failure(kind="tool_error", label=label, text=text, tool=tool)
