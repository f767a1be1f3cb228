"""What a reader has to know beside a backtest's figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from goldspan_replay.backtest.candidate import Candidate
from goldspan_replay.backtest.result import DROPPED_TOOL_CALLS, Backtest
from goldspan_replay.backtest.tool_definitions import RebuiltTools
from goldspan_replay.backtest.tool_loop import ToolLoop
from goldspan_scorers.scorer import Scorer


def of_sample(candidate: Candidate, loops: Mapping[str, ToolLoop], outages: int) -> Iterator[str]:
    """What is known before anything is spent."""
    if outages:
        yield (
            f"Recorded runs that ended in their provider's error are left out, since any candidate "
            f"would beat them: {outages:,}."
        )
    prompts = {loop.system for loop in loops.values()} - {None}
    if candidate.system_prompt and len(prompts) > 1:
        yield (
            f"The recorded runs have {len(prompts):,} different system prompts, and each is "
            "replaced whole. Whatever the agent fills in, such as a date or documents, is lost."
        )
    others = sum(any(not call.embedding for call in loop.others) for loop in loops.values())
    if others and (candidate.model or candidate.system_prompt):
        yield (
            "Only the calls that lead to the answer get the new model or prompt. Runs that also "
            f"ask a router, a guardrail or a sub-agent: {others:,}."
        )
    calls = [call for loop in loops.values() for call in loop.calls]
    if any(call.usage.cache_read_tokens for call in calls):
        yield (
            "The recorded cost has a prompt cache's discount. In production the candidate's cache "
            "may be used more than it is here."
        )


def of_requests(tools: RebuiltTools, runs_without_prompt: int) -> Iterator[str]:
    """What a model with no agent is not sent."""
    if runs_without_prompt:
        yield (
            f"At least {runs_without_prompt:,} runs hold no system prompt, though their input "
            "tokens show that the model was sent more. The candidate gets none, so it may seem "
            "worse and cheaper than it is. Give the prompt with --system-prompt FILE."
        )
    if tools.from_spans or tools.inferred:
        yield (
            "The recorded model calls hold no tool definitions, so the candidate is offered the "
            f"tools that this sample calls: {len(tools.from_spans | tools.inferred):,}. If the "
            "agent has others, its input tokens and cost will be higher than they are here."
        )
    if tools.inferred:
        yield (
            f"The parameters of {', '.join(sorted(tools.inferred))} are inferred from their "
            "recorded calls, so the candidate is told less than the recorded model was. For the "
            "real definitions, give --agent."
        )


def of_results(report: Backtest, scorers: Sequence[Scorer]) -> Iterator[str]:
    if unknown := sum(bool(result.outcome.error) for result in report.results):
        yield (
            f"{unknown:,} of the {len(report.results):,} runs diverged or could not be played. "
            "Each interval reaches from all of them passing to all of them failing."
        )
    sides = [side for each in report.results for side in (each.before, each.outcome) if side]
    scores = [score for side in sides for score in side.scores]
    errors = [score for score in scores if score.status == "error"]
    for name, count in Counter(score.name for score in errors).items():
        reason = next(score.reason for score in errors if score.name == name)
        yield f"Scores of {name} that are unknown, since the scorer failed: {count:,} ({reason})."
    if idle := [scorer.name for scorer in scorers if scorer.name not in report.rates]:
        yield f"These scorers found nothing to score on either side: {', '.join(idle)}."
    dropped = report.rates.get(DROPPED_TOOL_CALLS)
    if dropped and dropped.after and dropped.verdict == "unclear":
        own = (score for score in scores if score.name == DROPPED_TOOL_CALLS)
        tools = Counter(tool for score in own for tool in score.details["tools"])
        listed = ", ".join(f"{tool} ({count})" for tool, count in tools.most_common(5))
        yield (
            f"The candidate leaves out recorded calls of {listed}. "
            "If it need not call a tool, name that with --ignore."
        )
    if "cost_usd" not in report.amounts:
        yield "Cost is not compared, since no run has a price on both sides. See [prices]."
    if report.statuses["changed"] and not any(scorer.paid for scorer in scorers):
        yield (
            "No judge has read the changed answers, and the free scorers miss many wrong ones. "
            "To have them judged, add --scorer task_completion or --scorer hallucination."
        )
