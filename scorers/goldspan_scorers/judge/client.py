"""Asks a model for a verdict that fits a schema, and pays for each distinct question once."""

import hashlib
import json
import re
import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import orjson

from goldspan_scorers.providers.chat import (
    IGNORES_SCHEMA,
    ChatReply,
    ChatRequest,
    ModelError,
    without_keywords,
)
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError, encodable
from goldspan_traces import Message

Verdict = dict[str, Any]

_REMEMBERED_VERDICTS = 10_000
_USUAL_OUTPUT_LIMIT = 16_384  # Many models reject a request for more tokens than this.
# The whole text must be the verdict, since an object found inside it could be a quotation. Open
# models put their thinking before it, and some put a code fence around it.
_WRAPPED = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?(.*)```\s*|(.*))", re.DOTALL)


@dataclass
class Spending:
    """The calls that were answered on the way to one score, and what they cost."""

    calls: int = 0
    cost_usd: float | None = None

    def add(self, reply: ChatReply) -> None:
        self.calls += 1
        if reply.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0.0) + reply.cost_usd


class Judge:
    """One model, with its cache of verdicts. Safe to share among threads."""

    def __init__(self, model: ModelClient) -> None:
        self.model = model
        self._lock = threading.Lock()
        self._verdicts: OrderedDict[bytes, Future[Verdict | Score]] = OrderedDict()

    def ask(self, request: ChatRequest, spending: Spending) -> Verdict:
        """Returns the verdict. Raises NoVerdictError for anything less than a whole one."""
        asked = [request.system, [message.text for message in request.messages], request.schema]
        key = hashlib.sha256(json.dumps(asked).encode()).digest()
        mine: Future[Verdict | Score] = Future()
        with self._lock:
            shared = self._verdicts.setdefault(key, mine)
            self._verdicts.move_to_end(key)
            if len(self._verdicts) > _REMEMBERED_VERDICTS:
                self._verdicts.popitem(last=False)
        if shared is mine:
            outcome: Verdict | Score = Score.error("the call was abandoned", cause="unavailable")
            try:
                outcome = self._request(request, spending)
            finally:
                if isinstance(outcome, Score):  # A failure is not remembered.
                    with self._lock:
                        self._verdicts.pop(key, None)
                mine.set_result(outcome)
        if isinstance(outcome := shared.result(), Score):
            raise NoVerdictError(outcome)
        return outcome

    def _request(self, request: ChatRequest, spending: Spending) -> Verdict | Score:
        try:
            spending.add(reply := self.model.chat(request))
        except ModelError as error:
            return Score.error(str(error), cause=error.cause)
        if reply.stop == "max_tokens" and self.model.filled_context(used := reply.usage):
            if (used.input_tokens or 0) > (used.output_tokens or 0):
                reason = f"the run leaves {self.model} no room for a verdict in its context window"
                return Score.error(reason, cause="too_long")
        elif reply.stop == "max_tokens":
            limit = request.max_tokens or self.model.config.max_tokens
            more = min(4 * limit, max(2 * limit, _USUAL_OUTPUT_LIMIT))
            try:
                spending.add(reply := self.model.chat(replace(request, max_tokens=more)))
            except ModelError as error:
                if error.cause == "unavailable":
                    return Score.error(str(error), cause=error.cause)
                # The model has no more to give, so the cut reply stands.
        return self._read(reply, request.schema)

    def _read(self, reply: ChatReply, schema: Any) -> Verdict | Score:
        import jsonschema

        if reply.stop == "refusal":
            reason = f"{self.model} refused to judge the run ({reply.stop_detail})"
            return Score.error(reason, cause="refusal")
        found = _WRAPPED.fullmatch(reply.message.text or "")
        text = ((found[1] or found[2] or "") if found else "").strip()
        is_prose = bool(text) and not text.startswith(("{", "```", "<think>"))
        if reply.stop == "max_tokens" and not is_prose:
            reason = (
                f"{self.model} ran out of tokens before it finished the verdict; raise "
                "judge.max_tokens, or the context length of a local server"
            )
            return Score.error(reason, cause="cut_reply")
        if reply.stop not in ("finished", "max_tokens"):
            reason = f"{self.model} stopped without a verdict ({reply.stop_detail})"
            return Score.error(reason, cause="malformed")
        # The limits on length only keep a model from rambling, and not every API enforces them.
        required = without_keywords(schema, ("maxItems", "maxLength"))
        try:
            verdict: Verdict = orjson.loads(text)
            jsonschema.Draft202012Validator(required).validate(verdict)
        except orjson.JSONDecodeError:
            fault = "is not JSON" if text else "is empty"
        except jsonschema.ValidationError as error:
            fault = f"does not fit the schema ({error.message[:200]})"
        else:
            return verdict
        return Score.error(
            f"the reply {fault}, so {self.model} {IGNORES_SCHEMA}", cause="malformed"
        )


def question(instructions: str, material: str, schema: Verdict, max_tokens: int) -> ChatRequest:
    return ChatRequest(
        system=encodable(instructions),
        messages=[Message(role="user", text=encodable(material))],
        schema=schema,
        max_tokens=max_tokens,
    )
