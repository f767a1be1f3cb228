"""Recognises a tool that reports its failure as its result, and leaves its span's status unset.

The rules look at the shape of the whole result, never for the word "error" inside it, so a
document or a record that mentions errors is not a failure.
"""

import re
from typing import Any

from goldspan_traces.assembly.failures import MAX_MESSAGE_CHARACTERS, error_message, error_type
from goldspan_traces.assembly.tool_results import is_marked_as_error, tool_result
from goldspan_traces.otlp.span import Span
from goldspan_traces.values import first, flag, mapping, python_literal, text

_DECORATION = r"[\s*_⚠️❌🚨⛔]{0,8}"
# Openings that only an error message has, however long the rest of it is.
_ERROR_OPENING = re.compile(
    _DECORATION + r"(?:(?:(?:tool|api|http|mcp|fatal|internal|unexpected|validation|server"
    r"|database|execution|connection|runtime) )?(?:error|exception)\**[:!]"
    r"|(?-i:(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::|\(['\"{]))"
    r"|an? (?:\w+ )?(?:error|exception) (?:has |was )?(?:occurr?ed|raised|encountered)"
    r"|(?:i )?encountered (?:an )?error(?::| (?:in|while) (?:trying to use the )?tool)"
    r"|error (?:when |while )?(?:executing|invoking|calling|running) (?:\w+ )?(?:tool|function)"
    r"|error (?:while|when|during|(?:fetch|process|retriev|connect|pars|read|send)ing)"
    r" [^:.\n]{1,80}:"
    r"|\d+ validation errors?(?: for \w|:)|(?:in|out)put validation error:"
    r"|unknown tool(?: name)?:|\S+ is not a valid tool\b|tool \S+ not found\b"
    r"|traceback \(most recent call last\)|<(?:tool_use_)?error>|mcp error -?\d"
    r"|(?:tool|function)(?: \S+)?(?: call| execution)? failed\b)",
    re.IGNORECASE,
)
# Openings that an article or a log file could have too. They count only in a one-line result.
_SHORT_ERROR_OPENING = re.compile(
    _DECORATION + r"(?:(?:error|failed|failure)\W{0,3}\Z|\[error\]|(?:failed|failure|fatal):"
    r"|failed to \w|error [-–—(\[]|(?:http )?error(?: code)?:? ?#?[A-Z]?-?\d+ ?(?:[:(\-–]|\Z)"
    r"|error (?:occurred|while|during|when|from)\b|error (?:in|on|at|with) [^:.]{1,60}:"
    r"|error (?!handling|logging|reporting|tracking|monitoring|correcting|budgeting)\w+ing\b"
    r"|http [45]\d\d(?::| (?-i:[A-Z]))|[45]\d\d (?:client|server|internal server) error"
    r"|(?:the )?(?:(?:api|http|database|upstream) )?(?:request|command|query|operation|call|lookup"
    r"|search|connection) (?:failed|timed out)\b(?! (?:to find|because no))"
    r"|(?:unable to|could ?not|couldn't|can ?not|can't) (?:connect|reach|fetch|authenticate)\b"
    r"|(?:erreur|fehler|erro|errore|ошибка|错误|エラー|오류) ?[:：]"
    r"|(?-i:E(?:CONN[A-Z]+|TIMEDOUT))\b"
    r"|\[errno -?\d+\]|something went wrong\W*(?:\Z|please|while)"
    # The whole result is the name of a failure, with at most a code before it and a cause after.
    r"|(?:[45]\d\d:? )?(?:(?:the )?(?:\w+ )?(?:service|server|database|api|backend|upstream)"
    r"(?: is)?(?: temporarily| currently)? (?:unavailable|unreachable)|internal (?:server )?error"
    r"|bad gateway|gateway time-?out|too many requests|unauthori[sz]ed|forbidden"
    r"|time-?out|timed out"
    r"|(?:permission|access) denied|connection (?:refused|reset(?: by peer)?)|invalid api key"
    r"|authentication failed|(?:rate limit|quota|deadline) exceeded)"
    r"(?: after [\d.]+ ?\w+| \(\w+\))?(?:\W?\Z|:|[.,;] (?:please |try |retry)))",
    re.IGNORECASE,
)
_NO_ERROR = re.compile(
    r"\W*(?:error|exception|failed|failure)\W+(?:none|null|nil|false|0|n/a|no errors?)"
    r"\s*(?:[,;\n]|\.?\Z)",
    re.IGNORECASE,
)
# What pydantic-ai appends to a retry request, and how MCP's and LangChain's results print.
_ERROR_ENDING = re.compile(
    r"(?:\n\nFix the errors and try again\.|[ (](?:isError|is_error)=True(?: \w+=\S+)*\)?"
    r"|tool_call_id='[^']*',? status='error'\)?)\Z"
)
_ONE_LINE = 500

_ERROR_KEYS = (
    *("error", "errors", "errormessage", "errormsg", "errmsg", "err", "exception"),
    *("errordetail", "errordetails"),
)
_MESSAGE_KEYS = ("message", "msg", "detail", "errordescription", "description", "reason")
_WRAPPER_KEYS = frozenset({"result", "output", "response", "content", "text", "value", "detail"})
_LABEL_KEYS = frozenset({"type", "jsonrpc", "id", "toolname", "rawinput", "rawoutput"})
# The keys that an error's envelope may have. Any others are data.
_ENVELOPE_KEYS = frozenset(
    (
        *(*_ERROR_KEYS, *_MESSAGE_KEYS, "details", "status", "statuscode", "code", "type", "ok"),
        *(
            "success",
            "successful",
            "errorcode",
            "errortype",
            "hint",
            "suggestion",
            "retryable",
            "retryafter",
        ),
        *("requestid", "traceid", "timestamp", "traceback", "stack", "stacktrace", "jsonrpc"),
        *("path", "url", "tool", "documentationurl", "body", "instance", "metadata"),
    )
)
_MAX_DATA_KEYS = 2  # A result with more data than this is a record that has an error field.
_EMPTY_WORDS = frozenset({"", "none", "null", "nil", "false", "0", "ok", "success", "no error"})


def returned_error(result: Any, arguments: Any = None) -> str | None:
    """Returns the error message if this result is an error. An error may echo its `arguments`."""
    message = _error_in(result, arguments if isinstance(arguments, dict) else {})
    return message.strip()[:MAX_MESSAGE_CHARACTERS] if message else None


def message_of(result: Any) -> str | None:
    """The message in a result that is already known to be an error."""
    return returned_error(result) or (text(result) or "").strip()[:MAX_MESSAGE_CHARACTERS] or None


def failure_message(span: Span, result: Any) -> str | None:
    """Where the status only repeats the type, as after `failed=`, the result has the cause."""
    message = error_message(span)
    if message and message != error_type(span):
        return message
    return message_of(result) or message


def _error_in(result: Any, arguments: dict[str, Any]) -> str | None:
    if isinstance(result, str) and result.startswith("{'"):
        result = python_literal(result) or result  # A dictionary that was passed to `str`.
    if isinstance(result, str):
        return result if _is_error_text(result) else None
    if isinstance(result, list) and len(result) == 1:
        # A list of one is more often a search's only hit, so it must hold nothing else.
        is_bare = isinstance(result[0], str) or mapping(result[0]).keys() == {"error"}
        return _error_in(result[0], {}) if is_bare else None
    return _error_in_object(result, arguments) if isinstance(result, dict) else None


def _is_error_text(result: str) -> bool:
    result = result.strip()
    if _NO_ERROR.match(result):
        return False
    if _ERROR_OPENING.match(result[:_ONE_LINE]) or _ERROR_ENDING.search(result[-200:]):
        return True
    one_line = len(result) <= _ONE_LINE and "\n" not in result
    return one_line and bool(_SHORT_ERROR_OPENING.match(result))


def _error_in_object(result: dict[str, Any], arguments: dict[str, Any]) -> str | None:
    fields = {_plain_key(key): value for key, value in result.items()}
    if is_marked_as_error(result):
        return _describe(tool_result(result.get("content")) or fields) or text(result)
    if len(held := fields.keys() - _LABEL_KEYS) == 1 and held <= _WRAPPER_KEYS:
        is_record = "id" in fields and "jsonrpc" not in fields
        inner = None if is_record else _error_in(tool_result(fields[held.pop()]), arguments)
        if inner or len(fields) == 1:
            return inner
    if "iserror" in fields and "content" in fields:  # MCP's flag is false unless the tool raised.
        return _error_in(tool_result(fields["content"]), arguments)
    status = str(fields.get("status")).lower()
    succeeded = flag(first(fields, "success", "ok", "successful"))
    if succeeded is True or status in ("ok", "success"):
        return None
    known = _ENVELOPE_KEYS.union(map(_plain_key, arguments))
    data_keys = sum(key not in known and _is_set(value) for key, value in fields.items())
    failed = data_keys <= _MAX_DATA_KEYS and (
        succeeded is False
        or any(_is_error_value(key, fields.get(key)) for key in _ERROR_KEYS)
        or status == "error"
    )
    # A record that has an error field does not begin with it.
    leads = next(iter(fields), None) == "error" and bool(_describe(fields["error"]))
    typed = str(fields.get("type")).endswith("_tool_result_error")  # Anthropic's server tools.
    if failed or leads or typed or _is_failure_notice(fields, data_keys):
        return _describe(fields) or text(result)
    return None


def _is_failure_notice(fields: dict[str, Any], data_keys: int) -> bool:
    """A failed status or an error code, with no record that it could be the status of."""
    explained = any(fields.get(key) for key in _MESSAGE_KEYS)
    code = first(fields, "statuscode", "status", *(["code"] if explained else []))
    if type(code) is int and 400 <= code < 600:
        return data_keys <= sum(_is_set(fields.get(key)) for key in ("title", "text"))
    status = str(fields.get("status")).lower()
    failed = status in ("failed", "failure", "fail") or fields.get("type") == "error"
    return explained and not data_keys and (failed or _is_set(fields.get("errorcode")))


def _plain_key(key: str) -> str:
    return key.lower().replace("_", "")


def _is_set(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_set, value.values()))
    if isinstance(value, list):
        return any(map(_is_set, value))
    return value.strip().lower() not in _EMPTY_WORDS if isinstance(value, str) else bool(value)


def _is_error_value(key: str, value: Any) -> bool:
    """A fraction under `error` is a measurement, and a number under `errors` is a count."""
    if isinstance(value, float) or (key == "errors" and isinstance(value, int)):
        return False
    return _is_set(value)


def _describe(value: Any) -> str | None:
    """The words in an error, whether it is a string, an object or a list of either."""
    if isinstance(value, list):
        return "; ".join(filter(None, map(_describe, value[:20]))) or None
    if isinstance(value, dict):
        fields = {_plain_key(key): item for key, item in value.items()}
        keys = (*_ERROR_KEYS, *_MESSAGE_KEYS, "errorcode")
        return next(filter(None, (_describe(fields.get(key)) for key in keys)), None)
    return value if isinstance(value, str) and _is_set(value) else None
