"""Checks of the tools that a run called, and of how it ended."""

import json
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from goldspan_scorers.cases.case import Case, ExpectedTool
from goldspan_scorers.checks.base import (
    Check,
    OneOrMore,
    expected,
    listed,
    pass_unless,
    require,
    skip,
)
from goldspan_scorers.checks.fields import compare_fields
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Traits
from goldspan_traces import Run, ToolCall

CUT_OFF_STOPS = ("max_tokens", "length", "max_output_tokens", "model_context_window_exceeded")
TOOL_STOPS = ("tool_use", "tool_call", "tool_calls")


class _ToolCheck(Check):
    traits: ClassVar[Traits] = Traits(needs_tool_calls=True)
    tools: OneOrMore[str] | None = None  # In place of the case's.
    whole_conversation: bool = False  # The calls of earlier turns count too.

    @property
    def needs_case(self) -> bool:
        return self.tools is None

    def _calls(self, run: Run) -> list[ToolCall]:
        _require_every_call(run)
        if self.whole_conversation:
            require(run, "history")
        history = run.history if self.whole_conversation else ()
        now = {call.call_id for call in run.tool_calls} - {None}
        earlier = [call for message in history for call in message.tool_calls]
        return [call for call in earlier if call.call_id not in now] + list(run.tool_calls)


def _require_every_call(run: Run) -> None:
    """Tools that have spans are all known, even if their arguments were cut."""
    if not any(call.span_id for call in run.tool_calls):
        require(run, "tool_calls")


class ExpectedTools(_ToolCheck):
    """Each expected call needs a call of its own. An empty list expects no call at all."""

    traits: ClassVar[Traits] = Traits(needs_tool_calls=True, may_pass_later=True)
    ordered: bool = False
    allow_extra: bool = True
    arguments: bool = True  # Whether the arguments that the case gives must match.

    def score(self, run: Run, case: Case) -> Score:
        wanted = case.expected_tools
        if self.tools is not None:
            wanted = tuple(ExpectedTool(name=name) for name in self.tools)
        if wanted is None:
            raise skip("the case has no expected tools", "no_expectation")
        calls = self._calls(run)
        fits = [[i for i, call in enumerate(calls) if self._fits(t, call)] for t in wanted]
        pairs = _pair_in_order(fits) if self.ordered else _pair(fits)
        unmet = [index for index in range(len(wanted)) if index not in pairs.values()]
        extra = [call.name for index, call in enumerate(calls) if index not in pairs]
        if self.allow_extra and wanted:
            extra = []
        if self.arguments and any(wanted[index].arguments for index in unmet):
            require(run, "tool_calls")
        unseen = unmet and all(_unseen_arguments(wanted[index], calls) for index in unmet)
        if unseen and self.arguments:
            raise skip("the tools' arguments were not captured", "no_content")
        problems = [self._why_not(wanted[index], calls, pairs) for index in unmet]
        problems += [f"not expected: {listed(extra)}"] if extra else []
        total = len(wanted) + len(extra)
        return Score(
            value=len(pairs) / total if total else 1.0,
            passed=not problems,
            reason="; ".join(problems[:5])
            or f"called {listed([c.name for c in calls]) or 'no tool'}",
            details={"missing": [wanted[index].name for index in unmet], "unexpected": extra},
        )

    def _fits(self, tool: ExpectedTool, call: ToolCall) -> bool:
        return tool.name == call.name and not (self.arguments and _wrong_arguments(tool, call))

    def _why_not(self, tool: ExpectedTool, calls: list[ToolCall], pairs: dict[int, int]) -> str:
        named = [index for index, call in enumerate(calls) if call.name == tool.name]
        spare = [calls[index] for index in named if index not in pairs]
        if not spare:
            return f"{tool.name} was {'called too few times' if named else 'not called'}"
        if any(self._fits(tool, call) for call in spare):
            return f"{tool.name} was called out of order"
        wrong = min((_wrong_arguments(tool, call) for call in spare), key=len)
        return f"{tool.name} was called with another {listed(wrong)}"


def _wrong_arguments(tool: ExpectedTool, call: ToolCall) -> list[str]:
    if not tool.arguments:
        return []
    return [path for path, same in compare_fields(tool.arguments, call.arguments, 0) if not same]


def _unseen_arguments(tool: ExpectedTool, calls: list[ToolCall]) -> bool:
    named = [call for call in calls if call.name == tool.name]
    return bool(tool.arguments and named) and all(call.arguments is None for call in named)


def _pair(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """Finds a maximum matching of calls to expectations, so a loose one blocks no strict one."""
    pairs: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for call in sorted(fits[wanted], key=pairs.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in pairs or place(pairs[call], tried):
                    pairs[call] = wanted
                    return True
        return False

    for wanted in range(len(fits)):
        place(wanted, set())
    return pairs


def _pair_in_order(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """The longest common subsequence, as call to expectation."""
    ending_at: dict[int, dict[int, int]] = {-1: {}}
    for wanted, calls in enumerate(fits):
        for call in reversed(calls):
            before = max((chain for end, chain in ending_at.items() if end < call), key=len)
            if len(before) >= len(ending_at.get(call, ())):
                ending_at[call] = {**before, call: wanted}
    return max(ending_at.values(), key=len)


class ForbiddenTools(_ToolCheck):
    def score(self, run: Run, case: Case) -> Score:
        patterns = expected(self.tools or case.forbidden_tools, "forbidden tools")
        names = dict.fromkeys(call.name for call in self._calls(run))
        used = [name for name in names if any(fnmatchcase(name, p) for p in patterns)]
        return pass_unless([f"called {name}" for name in used], "no forbidden tool was called")


class ToolErrors(Check):
    """The share of the tool calls that worked."""

    max_errors: NonNegativeInt = 0

    def score(self, run: Run, case: Case) -> Score:
        _require_every_call(run)
        if not run.tool_calls:
            raise skip("the run called no tool", "no_tools")
        failed = [call.name for call in run.tool_calls if call.error]
        return Score(
            value=1 - len(failed) / len(run.tool_calls),
            passed=len(failed) <= self.max_errors,
            reason=f"{len(failed)} of {len(run.tool_calls)} tool calls failed"
            + (f": {listed(failed)}" if failed else ""),
        )


def _outcome(call: ToolCall) -> str:
    return json.dumps([call.arguments, call.result], sort_keys=True, default=str)


class Loops(Check):
    """Fails a run that repeats itself. A call with a new result, as in polling, is no repeat."""

    max_repeats: NonNegativeInt = 2
    max_tool_calls: PositiveInt | None = None
    max_llm_calls: PositiveInt | None = None

    def score(self, run: Run, case: Case) -> Score:
        _require_every_call(run)
        uses = Counter(call.name for call in run.tool_calls)
        counts = Counter(
            (call.name, _outcome(call) if uses[call.name] > 1 else "")
            for call in run.tool_calls
            if call.arguments is not None  # Not captured: the calls may well differ.
        )
        problems = [
            f"{name} was called {count} times with the same arguments and result"
            for (name, _), count in counts.items()
            if count - 1 > self.max_repeats
        ]
        limits = (
            ("tool", len(run.tool_calls), self.max_tool_calls),
            ("model", run.llm_calls, self.max_llm_calls),
        )
        problems += [
            f"{n} {kind} calls, over {most}" for kind, n, most in limits if most and n > most
        ]
        if run.tool_calls and not counts and not (self.max_tool_calls or self.max_llm_calls):
            raise skip("the tools' arguments were not captured", "no_content")
        repeats = max(counts.values(), default=1) - 1
        reason = "; ".join(problems) or f"no call was repeated more than {self.max_repeats} times"
        return Score(passed=not problems, reason=reason, details={"repeats": repeats})


class Termination(Check):
    """Passes when the run came to its own end, rather than to an error or a limit."""

    def score(self, run: Run, case: Case) -> Score:
        stops = [call.stop_reason for call in run.model_calls if not call.embedding]
        stop = (stops[-1] or "").lower() if stops else ""
        problems = {
            "the run was cancelled": run.cancelled,
            f"the run ended in {run.error_type or 'an error'}": run.error and not run.cancelled,
            f"the last model call was cut off ({stop})": stop in CUT_OFF_STOPS,
            "the run ended while the model was still asking for tools": not run.output
            and stop in TOOL_STOPS,
            "the answer is empty": run.output is not None and not run.output.strip(),
        }
        return pass_unless(
            [problem for problem, found in problems.items() if found], "the run finished"
        )
