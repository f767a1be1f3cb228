"""Expectations that stand in for a failure which no scorer can find again in a new run.

Nobody gives feedback on that run, it is matched to no golden case, and a model's outage is no
fault of the agent, which can only cope with it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.fixes import RUN_ERROR
from goldspan_scorers.catalog import MATCHED_CASE_DEFAULTS, ONLINE_DEFAULTS
from goldspan_scorers.failures.check import check_name
from goldspan_scorers.failures.of_run import outages_of
from goldspan_scorers.registry import build_scorers
from goldspan_traces import Run

GoldenCase = Mapping[str, Any]  # As `GET /api/cases/{id}` gives it.


@dataclass
class StandIns:
    covered: set[str] = field(default_factory=set)  # Of the names of what the run failed.
    expectations: dict[str, Any] = field(default_factory=dict)  # Columns of a case.
    must_pass: list[str] = field(default_factory=list)
    rubric: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stand_ins(
    run: Run, failed: Collection[str], golden: GoldenCase | None, config: EvalConfig
) -> StandIns:
    found = StandIns()
    _for_feedback(found, run, failed, config)
    _for_outages(found, run, failed)
    if golden:
        _for_golden_case(found, run, failed, golden)
    return found


def _for_feedback(found: StandIns, run: Run, failed: Collection[str], config: EvalConfig) -> None:
    comments: dict[str, str | None] = {}  # By the name of the feedback's score.
    for each in sorted(run.feedback, key=lambda each: each.time_ns):
        is_a_scorers = each.name in (*ONLINE_DEFAULTS, *config.scorers)
        for name in (f"{each.name}_feedback", *([] if is_a_scorers else [each.name])):
            comments |= {name: each.comment} if name in failed else {}
    if not comments:
        return
    found.covered |= comments.keys()
    _demand_another_answer(found, run)
    said = [comment for comment in comments.values() if comment]
    if said and not any(each.unavailable for each in build_scorers(config, ["rubric"])):
        found.rubric += [f"The answer gives no cause for this complaint: {each}" for each in said]
    else:
        found.notes.append(
            "The case fails while the agent gives the answer that was rejected. Add what a right "
            "one must say, since any other answer passes."
        )


def _for_outages(found: StandIns, run: Run, failed: Collection[str]) -> None:
    outages = [each for each in outages_of(run) if check_name(each.fingerprint) in failed]
    if not outages:
        return
    found.covered |= {check_name(each.fingerprint) for each in outages}
    found.must_pass += [RUN_ERROR, "no_answer"]
    if not (run.error or any(each.recovered for each in outages)):
        _demand_another_answer(found, run)
    found.notes.append(
        "The model's outage comes again from the recording. The case passes when the agent gets "
        "past it, as by a retry or another model."
    )


def _demand_another_answer(found: StandIns, run: Run) -> None:
    found.must_pass.append("no_answer")
    if (run.output or "").strip():
        found.expectations["assertions"] = [{"type": "not-resembles", "value": run.output}]


def _for_golden_case(
    found: StandIns, run: Run, failed: Collection[str], golden: GoldenCase
) -> None:
    """Takes what holds for another user's request too, as the collector does."""
    unmet = MATCHED_CASE_DEFAULTS.keys() & failed
    found.covered |= unmet
    for name in sorted(unmet & {"expected_intent", "forbidden_tools"}):
        found.expectations[name] = golden[name]
    if "expected_tools" in unmet and golden["expected_tools"] is not None:
        earlier = {call.name for message in run.history for call in message.tool_calls}
        tools = [tool["name"] for tool in golden["expected_tools"] if tool["name"] not in earlier]
        found.expectations["expected_tools"] = tools
        if missing := sorted(set(tools) - {call.name for call in run.tool_calls}):
            found.notes.append(
                f"The recording has no result of {', '.join(missing)}, so a fixed agent needs "
                f"--live {','.join(missing)}."
            )
    if "rubric" in unmet and golden["rubric"]:
        found.rubric.append(golden["rubric"])
    if "golden_output" in unmet and golden["golden_output"]:
        found.rubric.append(
            "Whatever its names and figures, the answer deals with the request as this answer "
            f"dealt with a similar one: {golden['golden_output']}"
        )
