"""A promoted case under `eval`: the model is live, and the tools answer from the recording."""

from dataclasses import replace
from pathlib import Path

from goldspan_replay.adapters.registry import attach
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.grading import converse
from goldspan_replay.playback.arguments import arguments_for
from goldspan_replay.playback.conversation import ReplayedConversation, refusal
from goldspan_replay.playback.player import Player, PlayOptions
from goldspan_replay.playback.recording import Recording, read_paths, recordings_of, traces_of
from goldspan_replay.playback.verdict import stop_message, whole_run
from goldspan_replay.targets.endpoint import EndpointTarget
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError, Run
from goldspan_traces.prices import Prices


def recording_of(case: Case, agent: str = "") -> Recording:
    try:
        traces = traces_of(read_paths([Path(case.recording or "")]))
    except InputError as error:
        raise InputError(f"the recording of case {case.id}: {error}") from error
    found = [each for trace in traces for each in recordings_of(trace, Prices(), agent)]
    if len(found) != 1:
        raise InputError(f"{case.recording}: a case's recording holds one run, not {len(found)}")
    return found[0]


def takes_recorded_arguments(target: FunctionTarget, case: Case) -> bool:
    """False where the case's input was edited, or the agent does not take those arguments."""
    return _fits(target, case, recording_of(case, getattr(target.function, "goldspan", "")))


def _fits(target: FunctionTarget, case: Case, recording: Recording) -> bool:
    if case.turns or case.input.split() != (recording.run.input or "").split():
        return False
    try:
        arguments_for(target.function, recording)
    except InputError:
        return False
    return True


def converse_recorded(
    target: FunctionTarget | EndpointTarget, case: Case, config: EvalConfig
) -> list[Reply]:
    options = PlayOptions(
        live=("llm", *config.replay.live), ignore=config.replay.ignore, outages=True
    )
    if isinstance(target, EndpointTarget):
        return _converse_with_endpoint(target, case, options)
    recording = recording_of(case, getattr(target.function, "goldspan", ""))
    if _fits(target, case, recording):
        reply, player = ReplayedConversation(target.fresh(), options).play(recording, case)
        replies = [replace(reply, run=whole_run(reply.run, recording, player))]
    elif problem := refusal(recording, target, options):
        return [Reply(Run(), problem)]
    else:
        player = Player(recording.calls, options)
        attach(player, recording, target.function)
        with player.playing():
            replies = converse(target, case)
    if player.miss:
        advice = player.miss.advice.replace("with --ignore", "in `ignore` under [replay]")
        error = stop_message(replace(player.miss, advice=advice))
        replies[-1] = Reply(replace(replies[-1].run, output=None), error)
    return replies


def _converse_with_endpoint(
    target: EndpointTarget, case: Case, options: PlayOptions
) -> list[Reply]:
    tools = [call.name for call in recording_of(case).calls if call.kind == "tool"]
    if names := [name for name in dict.fromkeys(tools) if name not in options.live]:
        problem = (
            f"cannot replay: the recording calls {', '.join(names)}, which an endpoint would run "
            "for real, so it was not asked. Give the agent as module:function or, if that is "
            f"safe, add --live {','.join(names)}."
        )
        return [Reply(Run(), problem)]
    return converse(target, case)
