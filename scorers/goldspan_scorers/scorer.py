"""The scorer interface, and `apply`, which turns any result or exception into a Score."""

import hashlib
import inspect
import json
import numbers
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from opentelemetry import context

from goldspan import origin
from goldspan_scorers.cases.case import Case
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.score import Score
from goldspan_traces import Run
from goldspan_user_code.event_loop import wait_for

OWN_ORIGIN = "goldspan"  # Of whatever is traced while a scorer runs.
_NUMBER = (float, numbers.Real, Decimal)
_to_json = json.JSONEncoder(
    ensure_ascii=False,
    default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
).encode
_from_json = json.JSONDecoder(parse_constant=lambda _: None).decode


class NoVerdictError(Exception):
    """Ends a built-in scorer early, with the skipped or failed score that says why."""

    def __init__(self, score: Score) -> None:
        super().__init__(score.reason)
        self.score = score


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the collector and `eval` need to know of a scorer. Each type declares its own."""

    sampled: bool = False  # The collector shows it a sample of the runs.
    guide: str | None = None  # The scorer whose values weight that sample. "" keeps it even.
    paid: bool = False  # It calls the judge model.
    per_conversation: bool = False  # It gets only the last run of a conversation that has ended.
    needs_case: bool = False  # It compares the run with a golden case.
    advisory: bool = False  # It is too often wrong to fail a case, unless it is asked for.
    needs_tool_calls: bool = False  # It cannot check a target that does not report its tool calls.
    request_only: bool = False  # In production, it applies only to the turn that makes a request.
    may_pass_later: bool = False  # A later turn of the conversation can still meet its expectation.
    # How it compares the answer with a case's golden output, if it does.
    compares_output: Literal["literally", "by_judge"] | None = None


@dataclass(frozen=True, kw_only=True)
class Scorer(Traits):
    """The one interface of checks, classifiers, judges and users' own scorers. See `apply`."""

    name: str
    version: str  # Changes whenever a verdict could.
    function: Callable[[Run, Case | None], object]
    model: ModelClient | None = None  # The model that it asks, if it is a judge.
    features: Callable[[Run], str | None] | None = None  # What it tells learned guides of a run.
    # Called with the runs that it is about to get, if it can do much of their work together.
    prepare: Callable[[Sequence[Run]], None] | None = None
    pure: bool = False  # It is built in and only computes, so any process gives the same score.
    unavailable: str | None = None  # Why it can give no verdict, such as a missing API key.
    threshold: float | None = None  # The least value that passes, in place of its own verdict.
    services: tuple[str, ...] = ()
    intents: tuple[str, ...] = ()
    attributes: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def reads_history(self) -> bool:
        """Whether a run whose trace has no history gets one, made of its earlier turns."""
        return self.per_conversation or self.needs_case

    def applies_to(self, run: Run) -> bool:
        """Whether the run is of the services, intents and attribute values it is limited to."""
        return (
            (not self.services or run.service in self.services)
            and (not self.intents or run.intent in self.intents)
            and (not self.attributes or self._has_attributes(run))
        )

    def _has_attributes(self, run: Run) -> bool:
        return all(
            _spelling(run.attributes.get(key, run.dimensions.get(key))) in map(_spelling, among)
            for key, among in self.attributes.items()
        )


def apply(scorer: Scorer, run: Run, case: Case | None = None) -> Score:
    """Scores a run. Safe from any thread, and a scorer's failure is a score, not an exception."""
    token = None if scorer.pure else context.attach(origin.mark(OWN_ORIGIN))
    try:
        fields = _settle(_call(scorer, run, case), scorer.threshold)
    except NoVerdictError as outcome:
        fields = vars(outcome.score)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Also sys.exit() and CancelledError in a user's function.
        fields = vars(Score.error(_describe(error), cause="exception"))
    finally:
        if token:
            context.detach(token)
    own: dict[str, Any] = {"name": scorer.name, "version": scorer.version}
    own["reason"] = encodable(fields["reason"])
    return Score(**fields | own)


def fingerprint(*parts: object) -> str:
    """A version made of everything that can change a verdict."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:10]


def encodable(text: str) -> str:
    """Without lone surrogates, which no request, file or database takes."""
    return text.encode(errors="replace").decode()


def _call(scorer: Scorer, run: Run, case: Case | None) -> object:
    if run.origin == OWN_ORIGIN:
        return Score.skipped("the run is a scorer's own work", cause="own_trace")
    if not scorer.applies_to(run):
        return Score.skipped("the scorer is limited to other runs", cause="filtered")
    if scorer.needs_case and case is None:
        return Score.skipped("there is no case to hold the run to", cause="no_case")
    result = scorer.function(run, case)
    if isinstance(result, Score):
        return result
    return wait_for(result, loop="scorers") if inspect.isawaitable(result) else result


def _describe(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # The message is the user's code too.
        return type(error).__name__


def _settle(result: object, threshold: float | None) -> dict[str, Any]:
    """Returns the fields of the score that a scorer's result stands for."""
    result = _native(result)
    if result is None:
        return vars(Score.skipped("the scorer returned None"))
    if isinstance(result, bool):
        return {"value": float(result), "passed": result, "reason": f"the scorer returned {result}"}
    if not isinstance(result, Score):
        result = Score(value=result, reason=f"the scorer returned {reprlib.repr(result)}")
    said: dict[str, Any] = {
        "reason": str(result.reason or ""),
        "cause": None if result.cause is None else str(result.cause),
        "details": _json_values(result.details),
        "cost_usd": _within(result.cost_usd, 1e9),
    }
    if result.status in ("skipped", "error"):
        said["cause"] = said["cause"] or "unstated"
        return said | {"status": result.status}
    passed = _native(result.passed)
    given = passed if result.value is None else result.value
    value = _within(given, 1)
    if result.status != "ok":
        fault = f"the status {result.status!r} is not ok, skipped or error"
    elif value is None:
        fault = f"{reprlib.repr(given)} is not a bool, a number from 0 to 1 or a Score with one"
    elif not isinstance(passed, bool | None):
        fault = f"passed is {reprlib.repr(passed)}, not a bool"
    else:
        if passed is None or threshold is not None:
            passed = value >= (0.5 if threshold is None else threshold)
        return said | {"value": value, "passed": passed}
    return vars(Score.error(f"bad result: {fault}", cause="bad_result", cost_usd=said["cost_usd"]))


def _native(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value  # numpy's scalars


def _within(value: object, limit: float) -> float | None:
    value = _native(value)
    if value is not None and isinstance(value, _NUMBER) and 0 <= float(value) <= limit:
        return float(value)
    return None


def _json_values(details: Mapping[str, Any]) -> dict[str, Any]:
    if not details:
        return {}
    return dict(_from_json(encodable(_to_json(dict(details)))))


def _spelling(value: object) -> str:
    # Dimensions are text, so `tier = 2` and `beta = true` must equal "2" and "True".
    return str(value).lower() if str(value) in ("True", "False") else str(value)
