"""The user's words and the answer's text, out of whatever a function took and returned."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from goldspan_traces.messages import find_messages
from goldspan_traces.run import Document, Message
from goldspan_traces.values import first, label, mapping, number, parsed, text

_QUESTION_KEYS = (
    *("question", "query", "user_message", "user_input", "user_query", "user_msg", "user_prompt"),
    *("message", "input", "inputs", "prompt", "query_str", "text", "request", "task", "content"),
)
_ANSWER_KEYS = (
    *("answer", "final_answer", "final_output", "output", "outputs", "response", "reply"),
    *("result", "output_text", "text", "content", "message", "generation", "completion", "raw"),
)
# What libraries record for None, and for an object such as a stream.
_NOTHING = re.compile(r"null|<[\w.]+( object [^>]*)?>|")
_DOCUMENT_LISTS = ("documents", "docs", "results", "matches", "nodes", "hits", "chunks", "outputs")
_DOCUMENT_TEXTS = ("content", "text", "page_content", "pageContent", "chunk", "snippet", "body")


def last_user_index(messages: Sequence[Message]) -> int:
    """-1 if no message is the user's."""
    return next((i for i in reversed(range(len(messages))) if messages[i].role == "user"), -1)


def final_text(messages: Sequence[Message]) -> str | None:
    """The answer that these messages end with. Text beside a tool call is no answer."""
    if messages and messages[-1].role == "assistant" and not messages[-1].tool_calls:
        return messages[-1].text
    return None


def conversation_in(value: Any, prompt: str | None) -> list[Message]:
    """The messages in an agent's input. `prompt`, which the model got, helps to pick a string."""
    value = parsed(value)
    if isinstance(value, str):
        return [] if _NOTHING.fullmatch(value) else [Message(role="user", text=value)]
    messages = find_messages(value, "user")
    if messages and not isinstance(value, dict):
        return messages
    if isinstance(value, dict):
        named = _named(value, _QUESTION_KEYS, prompt)
        if last_user_index(named) >= 0 and not (messages and messages[-1].role == "user"):
            # The messages beside a question are its history.
            return named if named[-1] in messages else messages + named
        if messages:
            return messages
    return _among_arguments(value, prompt)


def _named(value: dict[str, Any], keys: Sequence[str], prompt: str | None) -> list[Message]:
    for key in keys:
        if value.get(key) and (found := conversation_in(value[key], prompt)):
            return found
    return []


def _among_arguments(value: Any, prompt: str | None) -> list[Message]:
    strings = list(_strings(value))
    if prompt in strings:
        return [Message(role="user", text=prompt)]
    if isinstance(value, dict) and value.keys() & {"args", "kwargs"}:
        keywords = mapping(value.get("kwargs"))
        if found := find_messages(keywords, "user") or _named(keywords, _QUESTION_KEYS, prompt):
            return found
        value = value.get("args")
    for item in value if isinstance(value, list) else ():
        if isinstance(item, (dict, list)) and (found := conversation_in(item, prompt)):
            return found
    # An id has no spaces, and an object's repr is in angle brackets.
    sentences = [item for item in strings if " " in item and not item.startswith("<")]
    quoted = [item for item in sentences[:50] if prompt and item in prompt]
    chosen = quoted or (sentences or strings if prompt is None else sentences)
    return [Message(role="user", text=chosen[0])] if chosen else []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif value and isinstance(value, str):
        yield value


def answer_in(value: Any, reply: str | None) -> str | None:
    """The text in an agent's output. `reply`, the model's last words, helps to pick a string."""
    inner = parsed(value)
    if inner is None or (isinstance(inner, str) and _NOTHING.fullmatch(inner)):
        return None
    if isinstance(inner, str):
        return reply if reply and reply.strip() == inner.strip() else inner
    if reply is not None and parsed(reply) == inner:
        return _named_answer(inner, None) or reply  # A structured answer.
    if named := _named_answer(inner, reply):
        return named
    if messages := find_messages(inner, "assistant"):
        return final_text(messages)
    if isinstance(inner, list) and all(isinstance(chunk, str) for chunk in inner):
        return reply if reply in inner else "".join(inner) or None
    # Of an object's strings, the one with the model's words, or else the only sentence.
    sentences = [item for item in _strings(inner) if item.count(" ") >= 3]
    likely = [item for item in sentences if reply and item.startswith(reply)] or sentences
    if len(likely) == 1 and reply not in _strings(inner):
        return likely[0]
    return reply or (text(inner) if inner != {} else None)


def _named_answer(value: Any, reply: str | None) -> str | None:
    if isinstance(value, dict) and "role" not in value and "type" not in value:
        for key in _ANSWER_KEYS:
            if value.get(key) and isinstance(value[key], (str, dict, list)):
                return answer_in(value[key], reply)
    return None


def documents_in(value: Any) -> list[Document]:
    value = parsed(value)
    if isinstance(value, dict):
        value = parsed(first(value, *_DOCUMENT_LISTS)) or value
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0] if _score_of_pair(value[0]) is None else value  # A batch of one query.
    return [_document(item) for item in (value if isinstance(value, list) else [value]) if item]


def _score_of_pair(item: Any) -> float | None:
    paired = isinstance(item, list) and len(item) == 2 and not isinstance(item[1], str)
    return number(item[1]) if paired else None


def _document(item: Any) -> Document:
    if (score := _score_of_pair(item)) is not None:
        item = item[0]
    if not isinstance(item, dict):
        return Document(text=text(item), score=score)
    for key in ("document", "node", "kwargs", "payload"):
        if isinstance(item.get(key), dict):
            item = item | item[key]
    item = mapping(item.get("metadata")) | {k: v for k, v in item.items() if v is not None}
    content = first(item, *_DOCUMENT_TEXTS, "document", "passage")
    if content is None and item.keys() - {"id", "score", "metadata", "source"}:
        content = item  # A database row is evidence as it stands.
    return Document(
        text=text(content),
        id=label(first(item, "id", "id_", "doc_id")) or label(item.get("source")),
        score=number(first(item, "score", "relevance_score")) if score is None else score,
    )
