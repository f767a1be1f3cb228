"""The attributes of a finished call, by the OpenTelemetry GenAI conventions."""

import re
from itertools import groupby
from json.encoder import encode_basestring
from typing import Any

from opentelemetry.sdk.trace import Event
from opentelemetry.trace import Status, StatusCode

from goldspan import attributes, messages
from goldspan.call_data import NO_RESULT, CallData
from goldspan.settings import SdkSettings, log
from goldspan.values import MARK, Export, dumps, valid_unicode

_LOST_ITEMS = re.compile(rf"{re.escape(MARK)}\d+ items]")
_TEXT_FIELDS = ("content", "page_content", "text", "document", "passage", "chunk", "body")
_TEXT_PART = '"parts":[{"type":"text","content":'


class _Content:
    """Attributes that hold content, and the names of those that were truncated."""

    def __init__(self, options: SdkSettings) -> None:
        self._redact = options.redact
        self.redacts = options.redact is not None
        self.attributes: dict[str, Any] = {}
        self.truncated: list[str] = []

    def export(self, snapshot: Any) -> Any:
        return None if snapshot is None else Export(self._redact).of(snapshot)

    def keep(self, name: str, snapshot: Any) -> Any:
        """Stores a snapshot as JSON, and gives its data for other attributes to draw on."""
        if not self.redacts:
            try:
                self.attributes[name] = valid_unicode(dumps(snapshot))
                return snapshot
            except TypeError:  # It holds a part that was cut or left out.
                pass
        export = Export(self._redact)
        data = export.of(snapshot)
        self.attributes[name] = dumps(data)
        if not export.complete:
            self.truncated.append(name)
        return data

    def add(self, name: str, data: Any, *, text: bool = False) -> None:
        if data is not None:
            self.attributes[name] = value = valid_unicode(data if text else dumps(data))
            if MARK in value:
                self.truncated.append(name)


def describe(
    call: CallData, labels: dict[str, str], options: SdkSettings, end_time: int | None = None
) -> tuple[dict[str, Any], tuple[Event, ...], Status | None]:
    """What a span gets beyond its site's metadata: attributes, events, and a status on failure."""
    # Numbers and ids come first, because a provider keeps only the first 128 attributes.
    described = call.metadata | labels
    if call.error_type:
        described["error.type"] = call.error_type
    if call.labels:
        described |= {key: value for key, (_, value) in list(call.labels.items())}
    if options.content and call.arguments is not None:
        described |= (not options.redact and _text_for_text(call)) or _content(call, options)
    if not call.error_type:
        return described, (), None
    message = described.get(attributes.EXCEPTION_MESSAGE)
    events: tuple[Event, ...] = ()
    if call.stack is not None:
        details = {"exception.type": call.error_type}
        if message is not None:
            stack = Export(options.redact).of(call.stack)
            details |= {"exception.message": message, "exception.stacktrace": stack}
        events = (Event("exception", details, end_time),)
    summary = f"{call.error_type}: {message[:1000]}" if message else call.error_type
    return described, events, Status(StatusCode.ERROR, summary)


def _text_for_text(call: CallData) -> dict[str, str] | None:
    """`_content` for an agent that takes one text and returns one, at a third of the cost."""
    site, answer = call.site, call.result
    if site.kind != "agent" or type(answer) is not str or len(call.arguments) != 1:
        return None
    ((name, question),) = call.arguments.items()
    if site.input or site.output or type(question) is not str or question.startswith("<"):
        return None
    if MARK in question or MARK in answer or not name.isidentifier():
        return None
    question = valid_unicode(encode_basestring(question))
    answer = valid_unicode(encode_basestring(answer))
    return {
        attributes.ARGUMENTS: f'{{"{name}":{question}}}',
        "gen_ai.input.messages": f'[{{"role":"user",{_TEXT_PART}{question}}}]}}]',
        attributes.RESULT: answer,
        "gen_ai.output.messages": f'[{{"role":"assistant",{_TEXT_PART}{answer}}}]}}]',
    }


def _content(call: CallData, options: SdkSettings) -> dict[str, Any]:
    content = _Content(options)
    for add in (_add_arguments, _add_result):
        try:
            add(call, content)
        except Exception:  # Data that only looks like messages must not cost us the span.
            log.debug("goldspan could not find the text of a call", exc_info=True)
    if call.message is not None:
        content.add(attributes.EXCEPTION_MESSAGE, content.export(call.message), text=True)
        content.add(attributes.EXCEPTION_FIELDS, content.export(call.exception_fields) or None)
    if content.truncated:
        content.attributes[attributes.TRUNCATED] = tuple(dict.fromkeys(content.truncated))
    return content.attributes


def _add_arguments(call: CallData, content: _Content) -> None:
    kind = call.site.kind
    name = "gen_ai.tool.call.arguments" if kind == "tool" else attributes.ARGUMENTS
    arguments = content.keep(name, call.arguments)
    if kind in ("tool", "step"):
        return
    asked = content.export(call.input)
    if kind == "retriever":
        query = messages.text_of(arguments if asked is None else asked, messages.INPUT_NAMES)
        content.add("gen_ai.retrieval.query.text", query, text=True)
    elif kind in ("agent", "llm"):
        system = arguments.get("system") or arguments.get("instructions")
        if system and kind == "llm":
            content.add("gen_ai.system_instructions", messages.parts_of(system))
        content.add("gen_ai.input.messages", messages.conversation(arguments, asked) or None)
        if _LOST_ITEMS.search(content.attributes[name]):  # The history may be what lost them.
            content.truncated.append("gen_ai.input.messages")


def _add_result(call: CallData, content: _Content) -> None:
    if call.result is NO_RESULT:
        return
    kind, stream = call.site.kind, attributes.STREAM in call.metadata
    if kind == "tool" and not stream and call.output is None:
        content.keep("gen_ai.tool.call.result", call.result)
        return
    shown = content.keep(
        attributes.RESULT, _joined_for_redaction(call.result, content) if stream else call.result
    )
    if call.output is not None:
        shown = content.export(
            _joined_for_redaction(call.output, content) if stream else call.output
        )
    if kind == "retriever":
        content.add("gen_ai.retrieval.documents", _documents(shown))
    elif kind == "tool":
        joinable = stream and all(item is None or isinstance(item, str) for item in shown)
        content.add("gen_ai.tool.call.result", "".join(filter(None, shown)) if joinable else shown)
    elif call.reply is not None or call.site.function is None:
        content.add("gen_ai.output.messages", content.export(call.reply) or None)
    elif kind != "step":
        text = messages.joined(shown) if stream else messages.answer_of(shown)
        if text is not None:
            content.add("gen_ai.output.messages", [messages.message("assistant", text)])


def _joined_for_redaction(items: list[Any], content: _Content) -> list[Any]:
    """Joins neighbouring pieces of text if they will be redacted: a secret may span several."""
    if not content.redacts:
        return items
    joined: list[Any] = []
    for is_text, group in groupby(filter(lambda item: item is not None, items), _is_text):
        pieces = list(group)
        joined += ["".join(pieces)] if is_text else pieces
    return joined


def _is_text(item: Any) -> bool:
    return isinstance(item, str)


def _documents(found: Any) -> list[dict[str, Any]]:
    if isinstance(found, dict):
        lists = (found.get(key) for key in ("documents", "results", "matches", "hits"))
        found = next((value for value in lists if isinstance(value, list)), found)
    if not isinstance(found, list):
        found = [] if found is None else [found]
    return [_document(item, position) for position, item in enumerate(found)]


def _document(item: Any, position: int) -> dict[str, Any]:
    document: dict[str, Any] = {"id": str(position)}
    if isinstance(item, list) and len(item) == 2:  # A document and its score, in either order.
        found, score = item[::-1] if isinstance(item[0], float) else item
        if isinstance(score, int | float):
            item, document["score"] = found, score
    if isinstance(item, dict):
        if item.get("id") is not None:
            document["id"] = str(item["id"])
        if isinstance(item.get("score"), int | float):
            document["score"] = item["score"]
        item = next((item[key] for key in _TEXT_FIELDS if isinstance(item.get(key), str)), item)
    return document | {"content": item if isinstance(item, str) else dumps(item)}
