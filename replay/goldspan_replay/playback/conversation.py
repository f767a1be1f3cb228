"""Plays the runs of one conversation in order, so that the agent has its earlier turns at each.

An agent that takes no history keeps its own memory. Where that lacks earlier turns, because the
trace is from the middle of a conversation or the last turn went differently, the agent is warmed
up: it is called with each of those turns, and its models and tools answer as they did then.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import goldspan
from goldspan_replay.adapters.registry import attach, unanswerable_calls
from goldspan_replay.playback.arguments import AgentArguments, arguments_for
from goldspan_replay.playback.history import earlier_turns, paired, turns_before_latest
from goldspan_replay.playback.player import Player, PlayOptions, ways_to_answer
from goldspan_replay.playback.recording import RecordedCall, Recording
from goldspan_replay.playback.request import CallMatcher
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError, Message, Run
from goldspan_traces.assembly.messages import call_messages
from goldspan_traces.run import ModelCall
from goldspan_traces.values import parsed


def conversations_of(recordings: Iterable[Recording]) -> list[list[Recording]]:
    """Groups runs by their session or, if they have none, by the turn that they continue."""
    sessions: dict[object, list[Recording]] = {}
    ends: dict[object, object] = {}  # A conversation, by its questions and by its last turn.
    for recording in sorted(recordings, key=lambda each: each.run.start_ns):
        run = recording.run
        key: object = run.session_id
        if key is None:
            turns = earlier_turns(run.history)
            asked = tuple(turn[0].text for turn in turns)
            if turns:
                key = ends.get((asked[-1], turns[-1][-1].text)) or ends.get(("all", asked))
            if key is None or sessions[key][-1].run.input != asked[-1]:
                key = (run.id,)
            ends[run.input, run.output] = ends["all", (*asked, run.input)] = key
        sessions.setdefault(key, []).append(recording)
    return list(sessions.values())


def refusal(recording: Recording, target: FunctionTarget, options: PlayOptions) -> str | None:
    """Why the agent must not start on this recording: it has a tool that would run for real."""
    calls = unanswerable_calls(recording, target.function, options.live)
    if not calls:
        return None
    names = list(dict.fromkeys(call.name for call in calls))
    kind = "tool" if any(call.kind == "tool" for call in calls) else "retriever"
    return (
        f"cannot replay: the recording calls {', '.join(names)}, which would run for real. "
        f"{ways_to_answer(','.join(names), kind)}."
    )


class ReplayedConversation:
    """It needs a target of its own, so that a factory's agent starts with no memory."""

    def __init__(self, target: FunctionTarget, options: PlayOptions) -> None:
        self._target, self._options = target, options
        self._session_id: str | None = None
        self._earlier: list[Recording] = []
        self._remembered = 0  # How many turns the agent has had in this session.
        self._as_recorded = True  # Whether they all went as the recording says.
        self._adds_history = False

    def play(self, recording: Recording, case: Case) -> tuple[Reply, Player]:
        player, run = Player(recording.calls, self._options), recording.run
        if self._session_id is None:
            # An agent may keep its memory in a real store, under the id that it is given.
            exact = recording.entry.from_sdk and run.session_id
            self._session_id = run.session_id if exact else _new_session_id(run)
        try:
            arguments = self._arguments(recording)
            if problem := refusal(recording, self._target, self._options):
                return Reply(Run(), problem), player
            if not arguments.has_history and (turns := earlier_turns(run.history)):
                self._restore_memory(recording, turns, arguments.has_session)
                player.adds_history = self._adds_history
            reply = self._call(recording, case, self._arguments(recording), player)
        except InputError as error:
            return Reply(Run(), f"cannot replay: {error}"), player
        finally:
            self._earlier.append(recording)
        self._remembered += 1
        went_live = any(call.source == "live" for call in player.played)
        skipped = any(call.kind == "llm" for call in player.unused)
        self._as_recorded &= not (player.miss or went_live or skipped)
        output = player.with_recorded_session(reply.run.output)
        return replace(reply, run=replace(reply.run, output=output)), player

    def _arguments(self, recording: Recording, message: str | None = None) -> AgentArguments:
        function = self._target.function
        return arguments_for(function, recording, session_id=self._session_id, message=message)

    def _call(
        self, recording: Recording, case: Case, arguments: AgentArguments, player: Player
    ) -> Reply:
        run = recording.run
        if self._session_id and run.session_id not in (None, self._session_id):
            player.session_alias = (self._session_id, str(run.session_id))
        attach(player, recording, self._target.function)
        with player.playing(), goldspan.session(run.session_id, user=run.user_id):
            return self._target.call(case, arguments.args, arguments.kwargs)

    def _restore_memory(
        self, recording: Recording, turns: Sequence[Sequence[Message]], has_session: bool
    ) -> None:
        """Warms the agent up. If that fails, its requests are given the history that they lack."""
        can_forget = has_session or self._target.factory is not None
        if can_forget and not self._as_recorded:
            self._forget(recording.run)
        elif has_session and not self._remembered:
            self._session_id = _new_session_id(recording.run)
        has_recordings = len(self._earlier) >= len(turns)
        while not self._adds_history and self._remembered < len(turns):
            if has_recordings:
                earlier = self._earlier[self._remembered - len(turns)]
                player = self._warm_up(earlier, earlier.calls, None)
            else:
                turn = turns[self._remembered]
                player = self._warm_up(recording, list(_calls_in(turn)), turn[0].text or "")
            if player and not player.miss and not any(c.kind == "llm" for c in player.unused):
                self._remembered += 1
                continue
            built_in = player.turns_in_request if player and not self._remembered else 0
            if can_forget:
                self._forget(recording.run)
            # An agent that starts with turns of its own has examples in its prompt.
            self._remembered = built_in or len(turns)
            self._adds_history = not built_in
            self._as_recorded &= bool(built_in)

    def _warm_up(
        self, recording: Recording, calls: Sequence[RecordedCall], message: str | None
    ) -> "_WarmUpPlayer | None":
        """Calls the agent with an earlier turn, in which nothing is live. None if it cannot."""
        options = PlayOptions(all_threads=self._options.all_threads)
        try:
            arguments = self._arguments(recording, message)
        except InputError:
            return None
        if refusal(recording, self._target, options):
            return None
        player = _WarmUpPlayer(calls, options)
        player.expects_no_history = message is not None and not self._remembered
        self._call(recording, Case(input=message or recording.run.input or ""), arguments, player)
        return player

    def _forget(self, run: Run) -> None:
        self._target, self._session_id = self._target.fresh(), _new_session_id(run)
        self._remembered, self._as_recorded, self._adds_history = 0, True, False


class _WarmUpPlayer(Player):
    """Answers calls in their recorded order, since the prompt may have changed since then."""

    expects_no_history = False
    turns_in_request = 0

    def _find(self, matcher: CallMatcher) -> RecordedCall | None:
        if matcher.call.kind == "llm" and self.expects_no_history:
            messages = call_messages(matcher.call.recorded, "user")
            self.turns_in_request = len(turns_before_latest(messages))
            if self.turns_in_request:
                return None
        in_order = next(filter(matcher.is_same_function, self.unused), None)
        return in_order if matcher.call.kind == "llm" else super()._find(matcher) or in_order


def _calls_in(turn: Sequence[Message]) -> Iterator[RecordedCall]:
    """The model and tool calls of a turn that only a later run's history shows."""
    messages = paired(turn[1:])
    results = {message.call_id: message for message in messages if message.role == "tool"}
    for message in (each for each in messages if each.role == "assistant"):
        reply = ModelCall(model="recorded", output=(message,))
        yield RecordedCall(kind="llm", name="", arguments=None, from_sdk=False, model_call=reply)
        for call in message.tool_calls:
            text = results[call.call_id].text or ""
            yield RecordedCall(
                kind="tool",
                name=call.name,
                arguments=call.arguments,
                result=parsed(text),
                text=text,
                from_sdk=False,
            )


def _new_session_id(run: Run) -> str:
    """A UUID stays one, since the agent may parse it."""
    try:
        uuid.UUID(run.session_id or run.trace_id)
    except ValueError:
        return f"{run.session_id}-replay-{uuid.uuid4().hex[:8]}"
    return str(uuid.uuid4())
