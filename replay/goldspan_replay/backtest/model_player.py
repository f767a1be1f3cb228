"""A candidate with no agent: goldspan plays the recorded prompt, history and tools to a model.

None of the user's code is loaded, so there is no tool that could run.
"""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from goldspan.calls.intercept import Call
from goldspan.values import MARK
from goldspan_replay.backtest.candidate import Candidate, CandidateRun, seconds_in
from goldspan_replay.backtest.tool_definitions import rebuild_tools
from goldspan_replay.backtest.tool_loop import ToolLoop
from goldspan_replay.config import EvalConfig
from goldspan_replay.playback.matching import same
from goldspan_replay.playback.player import Player, PlayOptions, ReplayStopped, label_of
from goldspan_replay.playback.recording import RecordedCall, Recording
from goldspan_replay.results.played_calls import Playback, Played
from goldspan_scorers.providers.chat import ChatReply, ChatRequest, ModelError
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.providers.config import ModelConfig, is_http_url
from goldspan_traces import InputError, Message, Run
from goldspan_traces.assembly.input_output import final_text
from goldspan_traces.prices import Prices
from goldspan_traces.run import ModelCall, ToolCall
from goldspan_traces.values import parsed, text

_SERVE_CLAUDE = ("anthropic", "bedrock", "vertex")
_OPENAI_NAME = re.compile(r"(?:ft:)?(?:gpt-(?!oss)|chatgpt-|o\d)")
_USE_AGENT = "Give the agent with --agent, which brings its own"


class ModelPlayer:
    def __init__(
        self,
        candidate: Candidate,
        config: EvalConfig,
        recordings: Sequence[Recording],
        loops: Mapping[str, ToolLoop],
    ) -> None:
        if config.replay.live and set(config.replay.live) != {"llm"}:
            raise InputError("With no --agent there is no tool to run, so --live cannot name one.")
        if not any(loop.messages for loop in loops.values()):
            raise InputError(
                "No run here holds the messages that its model was sent, so there is nothing to "
                "play. Turn content on in the agent's instrumentation, or give --agent."
            )
        self.tools = rebuild_tools(recordings, loops)
        self._candidate, self._loops = candidate, self.tools.loops
        lacking = sum(loop.lacks_system_prompt for loop in self._loops.values())
        self.runs_without_prompt = 0 if candidate.system_prompt else lacking
        self._options = PlayOptions(ignore=config.replay.ignore)
        names = {candidate.model_name or loop.model for loop in loops.values()}
        self.clients = {name: _client(name, candidate, config) for name in names if name}

    def __call__(self, recording: Recording) -> CandidateRun:
        old, loop = recording.run, self._loops.get(recording.run.id)
        if loop is None and old.cache_hit:  # No model had a part in it.
            return CandidateRun(old, old, Playback(status="same", unpaid_usd=old.cost_usd or 0.0))
        if loop is None:
            return CandidateRun.unplayable(recording, "the trace has no model call.")
        if problem := self._problem(recording, loop):
            return CandidateRun.unplayable(recording, problem)
        if not (loop.calls[-1].error or loop.final_requests):
            # Whatever the agent's code made of the model's words, both sides go without it.
            old = _answered(old, final_text(loop.calls[-1].output) or old.output)
        player = Player(list(loop.tool_results(recording)), self._options)
        calls: list[ModelCall] = []
        started, failure = time.perf_counter(), None
        try:
            new = self._converse(old, loop, player, calls)
        except ReplayStopped:
            new = _answered(old, None)
        except ModelError as error:
            failure = error
            new = replace(
                old, output=None, error=True, error_type=error.cause, error_message=str(error)
            )
        waited = time.perf_counter() - started - seconds_in(old, [c.span_id for c in loop.calls])
        new = replace(
            new,
            system_prompt=old.system_prompt
            and (self._candidate.system_prompt or old.system_prompt),
            model_calls=(*loop.others, *calls),
            tool_calls=_tool_calls(old, player),
            latency_ms=old.latency_ms and max(old.latency_ms + 1000 * waited, 0.0),
        )
        playback = _playback(old, new, loop, player)
        if failure and failure.cause not in ("too_long", "refusal"):
            return CandidateRun(old, new, playback, f"no reply: {failure}", outage=True)
        unknown = f"diverged: {playback.miss}" if playback.miss else None
        return CandidateRun(old, new, playback, unknown)

    def _problem(self, recording: Recording, loop: ToolLoop) -> str | None:
        sent = [message.text or "" for message in loop.messages]
        sent.append("" if self._candidate.system_prompt else loop.system or "")
        if not loop.messages:
            return "the trace does not hold the messages that the model was sent."
        if loop.lost_attributes or (loop.requested and not loop.tools):
            return f"the trace has lost the model's system prompt or tools. {_USE_AGENT}."
        if loop.partial_input or any(MARK in each for each in sent):
            return "the messages that the model was sent are truncated in the trace."
        if any(call.hosted for call in recording.run.tool_calls):
            return "the model's provider ran a tool, whose result cannot be given to another model."
        if not (self._candidate.model or loop.model):
            return "the trace does not name its model. Name one with --model."
        return None

    def _converse(self, old: Run, loop: ToolLoop, player: Player, calls: list[ModelCall]) -> Run:
        """It ends, since each recorded result answers once. `calls` gets each request."""
        client = self.clients[self._candidate.model_name or loop.model or ""]
        system, messages = self._candidate.system_prompt or loop.system, list(loop.messages)
        while True:
            request = ChatRequest(system=system, messages=tuple(messages), tools=loop.tools)
            reply = client.chat(request)
            name = client.config.model
            player.played.append(Played(kind="llm", name=name, call=name, source="live"))
            calls.append(_model_call(client, request, reply))
            asked = reply.message.tool_calls
            output = _structured_output(old, loop, asked) if asked else reply.message.text or ""
            if output is not None:
                player.unused = [each for each in player.unused if each.text is not None]
                return _answered(old, output)
            results = [_answer(call, player) for call in asked]
            if any(result.text is None for result in results):
                return old  # The recorded run ended with this same call.
            messages.append(reply.message)
            messages += (
                Message(role="tool", text=result.text, call_id=call.call_id, error=result.failed)
                for call, result in zip(asked, results, strict=True)
            )


def _answered(run: Run, output: str | None) -> Run:
    return replace(run, output=output, error=False, error_type=None, error_message=None)


def _client(name: str, candidate: Candidate, config: EvalConfig) -> ModelClient:
    """The provider is the one named, else that of `[judge]` if it can serve such a model."""
    judge, provider = config.judge, candidate.provider
    # A server with a model of its own, as llama.cpp is, would answer under any name.
    if _is_hosted(name) and judge.provider == "openai" and not _is_hosted(judge.model):
        judge = judge.model_copy(update={"base_url": None, "api_key_env": None, "local": None})
    if provider is None and candidate.base_url:
        provider = "openai"
    elif provider is None and "claude" in name.lower():
        provider = (
            judge.provider if judge.base_url or judge.provider in _SERVE_CLAUDE else "anthropic"
        )
    elif provider is None:
        is_own_server = judge.base_url and not _OPENAI_NAME.match(name)
        provider = judge.provider if is_own_server or judge.provider == "azure" else "openai"
    if candidate.base_url and not is_http_url(candidate.base_url):
        raise InputError("--base-url must be a full address, such as http://127.0.0.1:8080/v1.")
    own = {"provider": provider, "model": name, "effort": None, "concurrency": config.eval.workers}
    own |= {"base_url": candidate.base_url} if candidate.base_url else {}
    client = ModelClient(
        judge.overridden_by(ModelConfig.model_validate(own)), Prices(config.prices)
    )
    if client.unavailable:
        raise InputError(
            f"{name} cannot be asked through {provider}: {client.unavailable}. For another "
            "provider or server, give --model PROVIDER:NAME or --base-url."
        )
    return client


def _is_hosted(name: str) -> bool:
    return "claude" in name.lower() or bool(_OPENAI_NAME.match(name))


def _model_call(client: ModelClient, request: ChatRequest, reply: ChatReply) -> ModelCall:
    system = [Message(role="system", text=request.system)] if request.system else []
    return ModelCall(
        model=reply.model or client.config.model,
        requested_model=client.config.model,
        provider=client.config.provider,
        usage=reply.usage,
        cost_usd=reply.cost_usd,
        input=(*system, *request.messages),
        output=(reply.message,),
        tools=tuple(request.tools),
        stop_reason="refusal" if reply.stop == "refusal" else reply.stop_detail,
    )


def _structured_output(old: Run, loop: ToolLoop, asked: Sequence[ToolCall]) -> str | None:
    """The answer, if the tool is only a format for it, as the recorded run's answer shows."""
    for final in loop.final_requests:
        if final.name == asked[0].name and parsed(old.output) == final.arguments:
            return text(asked[0].arguments)
    return None


def _answer(call: ToolCall, player: Player) -> RecordedCall:
    arguments = call.arguments or {}
    arguments = arguments if isinstance(arguments, dict) else {"": arguments}  # Not valid JSON.
    found = player.match(
        Call(
            kind="tool",
            name=call.name,
            function=None,
            arguments=arguments,
            recorded=arguments,
            redacted=arguments,
            stream=False,
            side_effects=False,
        )
    )
    assert found, "No tool is live, so each call is either answered or refused."
    return found


def _tool_calls(old: Run, player: Player) -> tuple[ToolCall, ...]:
    """The recorded run's calls, less those that the candidate did not make."""
    calls = list(old.tool_calls)
    for unused in player.unused:
        named = [call for call in calls if call.name == unused.name]
        by_id = [call for call in calls if unused.call_id and call.call_id == unused.call_id]
        by_arguments = [call for call in named if call.arguments == unused.arguments]
        if found := by_id or by_arguments or named:
            calls.remove(found[-1])
    return tuple(calls)


def _playback(old: Run, new: Run, loop: ToolLoop, player: Player) -> Playback:
    changes = [f"{label_of(call)} is no longer called" for call in player.unused]
    if not same(parsed((old.output or "").strip()), parsed((new.output or "").strip())):
        changes.insert(0, "the output differs")
    if old.error and not new.error:
        changes.insert(0, "it no longer raises")
    playback = Playback(
        status="changed" if changes else "same",
        calls=tuple(player.played),
        unpaid_usd=sum(call.cost_usd or 0.0 for call in loop.others),
    )
    if miss := player.miss:
        advice = "To let such a call run, give --agent and --live"
        if miss.reason == "different":
            advice = "If the argument does not matter, name it with --ignore"
        return replace(playback, status="diverged", miss=replace(miss, advice=advice))
    if new.error and new.error_message != old.error_message:
        return replace(playback, status="error")
    return replace(playback, changes=tuple(changes))
