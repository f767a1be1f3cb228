"""The user's words and the answer's text, out of whatever a function took and returned."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from goldspan_traces.assembly.messages import find_messages
from goldspan_traces.run import Document, Message
from goldspan_traces.values import first, is_cut_json, label, mapping, number, parsed, text

_QUESTION_KEYS = (
    *("question", "query", "user_message", "user_input", "user_query", "user_msg", "user_prompt"),
    *("message", "input", "inputs", "prompt", "query_str", "text", "request", "task", "content"),
)
_ANSWER_KEYS = (
    *("answer", "final_answer", "final_output", "output", "outputs", "response", "reply"),
    *("result", "output_text", "text", "content", "message", "generation", "completion", "raw"),
)
_BLANK_KEYS = (
    *("answer", "final_answer", "final_output", "output", "response", "reply", "result"),
    *("messages", "data", "parts", "content", "text"),
)
# What libraries record for None, and for an object that they can only print.
_NO_WORDS = re.compile(
    r"(null|\[object \w+\]|<\w(?!.*</).*>|[A-Z]\w+\(\)|)\Z"
    r"|\[?[A-Z]\w+[(\[{]\w+="  # A dataclass, or a Java record.
    r"|([a-z]\w*\.)+[A-Z][\w$]*@[0-9a-f]{5,8}\Z"  # A Java object.
    r"|[\w.]*[(\[{][^\n]{0,300}?(<[\w. ]+ at 0x[0-9a-f]+>|\b[A-Z]\w+\([a-z_]+=)"  # Held in a value.
    r"|namespace\(\w+=|#<[A-Z]|&\{|System(\.[A-Z]\w+){2}\S*\Z|[A-Z]\w+ \{ \w+: "  # Other languages.
    # A pydantic model, which prints as `name='value' other=None`.
    r"|[a-z_]\w*=('[^']*'|\"[^\"]*\"|[A-Z]\w*\([^)]*\)|\[[^\]]*\]+|None|True|False) [a-z_]\w*=\S"
    r"|[a-z_]\w*=([\d.]+ [a-z_]\w*=)+['\"\[{A-Z]|[a-z_]\w*=\[?[A-Z]\w+\(\w+="
)
_MAX_WRAPPINGS = 6  # Words are looked for this many envelopes deep.
_DOCUMENT_LISTS = ("documents", "docs", "results", "matches", "nodes", "hits", "chunks", "outputs")
_DOCUMENT_TEXTS = ("content", "text", "page_content", "pageContent", "chunk", "snippet", "body")


def _no_words(value: str) -> bool:
    return bool(_NO_WORDS.match(value)) or is_cut_json(value)


def last_user_index(messages: Sequence[Message]) -> int:
    """-1 if no message is the user's."""
    return next((i for i in reversed(range(len(messages))) if messages[i].role == "user"), -1)


def final_text(messages: Sequence[Message]) -> str | None:
    """The answer that these messages end with. Text beside a pending tool call is not one."""
    hosted = {call.call_id for message in messages for call in message.tool_calls if call.hosted}
    last = next(
        (m for m in reversed(messages) if m.role != "tool" or m.call_id not in hosted), None
    )
    if last is None or last.role != "assistant":
        return None
    return last.text if all(call.hosted for call in last.tool_calls) else None


def conversation_in(value: Any, prompt: str | None, depth: int = 0) -> list[Message]:
    """The messages in an agent's input. `prompt`, which the model got, helps to pick a string."""
    value = parsed(value)
    if isinstance(value, str):
        # What the model was sent word for word is the user's, whatever it looks like.
        return (
            []
            if _no_words(value) and not (value and value == prompt)
            else [Message(role="user", text=value)]
        )
    messages = find_messages(value, "user")
    if depth == _MAX_WRAPPINGS or (messages and not isinstance(value, dict)):
        return messages
    if isinstance(value, dict):
        named = _named_question(value, prompt, depth)
        if last_user_index(named) >= 0 and not (messages and messages[-1].role == "user"):
            # The messages beside a question are its history.
            return named if named[-1] in messages else messages + named
        if messages:
            return messages
    return _among_arguments(value, prompt, depth)


def _named_question(value: dict[str, Any], prompt: str | None, depth: int) -> list[Message]:
    for key in _QUESTION_KEYS:
        if value.get(key) and (found := conversation_in(value[key], prompt, depth + 1)):
            return found
    return []


def _among_arguments(value: Any, prompt: str | None, depth: int) -> list[Message]:
    strings = list(_strings(value))
    if prompt in strings:
        return [Message(role="user", text=prompt)]
    if isinstance(value, dict) and value.keys() & {"args", "kwargs"}:
        keywords = mapping(value.get("kwargs"))
        if found := find_messages(keywords, "user") or _named_question(keywords, prompt, depth):
            return found
        value = value.get("args")
    for item in value if isinstance(value, list) else ():
        if isinstance(item, (dict, list)) and (found := conversation_in(item, prompt, depth + 1)):
            return found
    sentences = [item for item in strings if " " in item]  # An id has no spaces.
    quoted = [item for item in sentences[:50] if prompt and item in prompt]
    # What the model never saw counts only if it was passed directly, not as part of some state.
    direct = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    passed = [item for item in sentences[:50] if item in direct]
    chosen = quoted or (sentences or strings if prompt is None else passed)
    return [Message(role="user", text=chosen[0])] if chosen else []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str) and not _no_words(value):
        yield value


def answer_in(value: Any, reply: str | None, depth: int = 0) -> str | None:
    """The text in an agent's output. `reply`, the model's last words, helps to pick a string."""
    inner = parsed(value)
    if inner is None or (isinstance(inner, str) and _no_words(inner)):
        return None
    if isinstance(inner, str):
        return inner
    if reply and parsed(reply) == inner:
        return _named_answer(inner, None, depth) or reply  # A structured answer.
    messages = find_messages(inner, "assistant")
    is_message = bool(messages) and isinstance(inner, dict) and "type" in inner
    if not is_message and (named := _named_answer(inner, reply, depth)):
        return named
    if messages or _is_wordless_message(inner):
        return final_text(messages)
    if isinstance(inner, list) and all(isinstance(chunk, str) for chunk in inner):
        return reply if reply and reply in inner else "".join(inner) or None
    # Of an object's strings, the one with the model's words, or else the only sentence.
    sentences = [item for item in _strings(inner) if item.count(" ") >= 3]
    likely = [item for item in sentences if reply and item.startswith(reply)] or sentences
    if len(likely) == 1 and reply not in list(_strings(inner)):
        return likely[0]
    return reply or (text(inner) if inner != {} else None)


def is_blank(value: Any, depth: int = 0) -> bool:
    """Whether an output was recorded as an empty answer, which differs from recording none."""
    inner = parsed(value)
    if isinstance(inner, str):
        return not inner.strip()
    if depth == _MAX_WRAPPINGS or not inner or not isinstance(inner, (dict, list)):
        return False
    if isinstance(inner, list):
        is_history = all("role" in mapping(item) or "data" in mapping(item) for item in inner)
        return all(is_blank(item, depth + 1) for item in (inner[-1:] if is_history else inner))
    if inner.get("tool_calls") or inner.get("role", "assistant") not in ("assistant", "model"):
        return False
    if inner.get("parts") == [] and not str(inner.get("finish_reason")).startswith("tool"):
        return True
    held = [inner[key] for key in _BLANK_KEYS if inner.get(key) is not None]
    return bool(held) and all(is_blank(each, depth + 1) for each in held)


def _is_wordless_message(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and "parts" in mapping(value[0])


def _named_answer(value: Any, reply: str | None, depth: int) -> str | None:
    if depth < _MAX_WRAPPINGS and isinstance(value, dict) and "role" not in value:
        for key in _ANSWER_KEYS:
            if value.get(key) and isinstance(value[key], (str, dict, list)):
                return answer_in(value[key], reply, depth + 1)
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
