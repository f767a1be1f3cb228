"""A candidate with an agent: its models are live, and its tools answer from the recording."""

from collections.abc import Mapping
from dataclasses import replace

from goldspan.messages import Json
from goldspan_replay.backtest.candidate import Candidate, CandidateRun, outage_in, seconds_in
from goldspan_replay.backtest.tool_loop import ToolLoop, system_prompt_of
from goldspan_replay.playback import verdict
from goldspan_replay.playback.conversation import ReplayedConversation
from goldspan_replay.playback.joining import as_far_as_played
from goldspan_replay.playback.player import Player, PlayOptions, ReplayStopped
from goldspan_replay.playback.recording import Recording
from goldspan_replay.targets.function import FunctionTarget
from goldspan_replay.targets.reply import Reply
from goldspan_scorers.cases.case import Case
from goldspan_traces import InputError, Run
from goldspan_traces.assembly.messages import call_messages

_SYSTEM_ROLES = ("system", "developer")


class AgentPlayer:
    """Plays the runs of one conversation, in order."""

    def __init__(
        self,
        candidate: Candidate,
        target: FunctionTarget,
        options: PlayOptions,
        loops: Mapping[str, ToolLoop],
    ) -> None:
        self._candidate, self._options, self._loops = candidate, options, loops
        self._conversation = ReplayedConversation(target, replace(options, edit_request=self._edit))
        self._other_prompts: set[str | None] = set()
        self._edited = False

    def __call__(self, recording: Recording) -> CandidateRun:
        old, loop = recording.run, self._loops.get(recording.run.id)
        self._other_prompts, self._edited = set(), False
        if loop:
            own = {loop.system, *(system_prompt_of(call.input) for call in loop.calls)}
            self._other_prompts = {system_prompt_of(call.input) for call in loop.others} - own
        reply, player = self._conversation.play(recording, Case(id=old.id, input=old.input or ""))
        recording = as_far_as_played(recording, player)
        old = recording.run
        reply = replace(reply, run=_without_copies(reply.run))
        seen = sum(call.kind == "llm" for call in player.played)
        if reply.run.llm_calls > seen and not (player.miss or reply.error):
            raise InputError(
                "The agent asks a model without HTTP, so its replies cannot be checked for tool "
                "calls, and the backtest has stopped. Decorate that call with @goldspan.llm, or "
                "leave out --agent."
            )
        new = verdict.whole_run(reply.run, recording, player)
        playback = verdict.playback(
            recording, replace(reply, run=new), player, self._options.ignore
        )
        waited = seconds_in(old, [call.span_id for call in player.answered])
        # Scorers have to choose the same runs on both sides, and see no more of this one's context
        # than the trace shows of the other's: `grounding` takes a system prompt as evidence.
        new = replace(
            new,
            system_prompt=new.system_prompt if old.system_prompt else None,
            history=old.history,
            service=old.service,
            intent=new.intent or old.intent,
            attributes={**old.attributes, **new.attributes},
            dimensions={**old.dimensions, **new.dimensions},
            latency_ms=(new.latency_ms or 0.0) + 1000 * waited,
            error_message=reply.error or new.error_message,
        )
        if not player.miss and (outage := outage_in(new)):
            return CandidateRun(old, new, playback, f"no reply: {outage}", outage=True)
        return CandidateRun(old, new, playback, self._unknown(reply, player, bool(loop)))

    def _unknown(self, reply: Reply, player: Player, asked_a_model: bool) -> str | None:
        error = reply.error or ""
        if player.miss:
            return verdict.stop_message(player.miss)
        if error.startswith("cannot replay"):
            return error
        if error.startswith(ReplayStopped.__name__):
            return "cannot replay: the agent makes calls from threads of its own. Add --workers 1."
        if error.startswith("timeout:"):  # The recorded run had no such limit.
            return f"{error}. To wait longer, raise --timeout."
        wants_edit = self._candidate.model or self._candidate.system_prompt
        if wants_edit and asked_a_model and not (self._edited or error):
            return (
                "cannot replay: the agent sent no request through an OpenAI or Anthropic client, "
                "so the model or prompt was not tried."
            )
        return None

    def _edit(self, api: str, body: Json) -> Json:
        """A router, a guardrail or a sub-agent, known by its recorded prompt, stays as it is."""
        if system_prompt_of(call_messages(body, "user")) in self._other_prompts:
            return body
        self._edited = True
        if model := self._candidate.model_name:
            body = body | {"model": model}
        prompt = self._candidate.system_prompt
        return with_system_prompt(api, body, prompt) if prompt else body


def _without_copies(run: Run) -> Run:
    """Drops a framework's record of a call if it has lost the usage that would join the two."""
    steps = {step.span_id: step for step in run.steps}
    spans = [(call, steps.get(call.span_id or "")) for call in run.model_calls]
    counted = [step for call, step in spans if step and call.usage.output_tokens is not None]
    kept = [
        call
        for call, step in spans
        if step is None
        or step in counted
        or not any(step.start_ns <= x.start_ns and x.end_ns <= step.end_ns for x in counted)
    ]
    return replace(run, model_calls=tuple(kept))


def with_system_prompt(api: str, body: Json, prompt: str) -> Json:
    """Replaces the instructions that a request starts with. Later system messages stay."""
    if api == "anthropic.messages":
        blocks = body.get("system")
        marks = [b.get("cache_control") for b in blocks] if isinstance(blocks, list) else []
        if mark := next(filter(None, marks), None):  # The new prompt is cached as the old one was.
            return body | {"system": [{"type": "text", "text": prompt, "cache_control": mark}]}
        return body | {"system": prompt}
    key = "input" if api == "openai.responses" else "messages"
    given, role = body.get(key), "system"
    if given and not isinstance(given, str):
        given = list(given)
        while given and isinstance(given[0], Mapping) and given[0].get("role") in _SYSTEM_ROLES:
            role = given.pop(0)["role"]
        body = body | {key: given}
    if api == "openai.responses":
        return body | {"instructions": prompt}
    return body | {key: [{"role": role, "content": prompt}, *(given or ())]}
