"""A promoted case under `eval`: the model is live, and the tools answer from the recording."""

from dataclasses import replace
from pathlib import Path

import goldspan
from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.grading import converse
from goldspan_replay.playback.arguments import Arguments, arguments_for
from goldspan_replay.playback.player import Player
from goldspan_replay.playback.recording import Recording, read_paths, traces_of
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.reply import Conversation, Reply
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError
from goldspan_traces.prices import Prices


def recording_of(case: Case, agent: str = "") -> Recording:
    try:
        traces = traces_of(read_paths([Path(case.recording or "")]))
    except InputError as error:
        raise InputError(f"the recording of case {case.id}: {error}") from error
    found = [each for trace in traces if (each := Recording.of(trace, Prices(), agent))]
    if len(found) != 1:
        raise InputError(f"{case.recording}: a case's recording holds one run, not {len(found)}")
    return found[0]


def recorded_call(target: FunctionTarget, case: Case) -> tuple[Recording, Arguments | None]:
    """No arguments where the input was edited, or the agent does not take the recorded ones."""
    recording = recording_of(case, getattr(target.function, "goldspan", ""))
    if case.turns or case.input.split() != (recording.run.input or "").split():
        return recording, None
    try:
        return recording, arguments_for(target.function, recording)
    except InputError:
        return recording, None


def converse_recorded(target: FunctionTarget, case: Case, config: EvalConfig) -> list[Reply]:
    recording, arguments = recorded_call(target, case)
    player = Player(recording.calls, ("llm", *config.replay.live), config.replay.ignore)
    with player.playing():
        if arguments is None:
            replies = converse(target, case)
        else:
            with goldspan.session(Conversation(case).id, user=recording.run.user_id):
                replies = [target.call(case, *arguments)]
    if player.miss:
        advice = "Under [replay], `live` lets a tool run and `ignore` passes over an argument"
        error = f"diverged: {replace(player.miss, advice=advice)}"
        replies[-1] = Reply(replace(replies[-1].run, output=None), error)
    return replies
