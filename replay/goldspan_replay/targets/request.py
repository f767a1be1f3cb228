"""The request to an endpoint, from the templates of `[target]`."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from goldspan_files.config import unknown
from goldspan_replay.config import TargetConfig
from goldspan_replay.targets.reply import Conversation
from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import as_text
from goldspan_traces import InputError

_PLACEHOLDERS = ["input", "context", "history", "messages", "session_id", "id"]
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}|\{(\w+)\}")


def check_template(target: TargetConfig, cases: Sequence[Case]) -> None:
    """Refuses a request template that has an unknown placeholder, or no input."""
    if target.request is None:
        return
    used = {a or b for a, b in _PLACEHOLDER.findall(json.dumps(target.request, default=str))}
    for name in used.difference(_PLACEHOLDERS):
        raise InputError(f"target.request: {unknown('placeholder', name, _PLACEHOLDERS)}")
    if used.isdisjoint({"input", "messages"}) and not all(case.file for case in cases):
        raise InputError(
            'target.request never uses "{input}" or "{messages}", so the agent would not get '
            "the question."
        )


def content(target: TargetConfig, turn: Case, conversation: Conversation) -> dict[str, Any]:
    """The body, as keywords for the HTTP client."""
    case, history = conversation.case, conversation.history
    values = {
        "input": turn.input if turn.structured_input is None else turn.structured_input,
        "context": turn.context or case.context,
        "history": history,
        "messages": [*history, {"role": "user", "content": turn.input}],
        "session_id": conversation.id,
        "id": case.id,
    }
    usual = ["input", "context", *(["history", "session_id"] if case.turns else [])]
    template = target.request
    body = _fill({name: f"{{{name}}}" for name in usual} if template is None else template, values)
    if not turn.file:
        return {"json": body}
    file = Path(turn.file)
    fields = {name: as_text(value) for name, value in body.items()}
    return {"data": fields, "files": {target.file_field: (file.name, file.read_bytes())}}


def expand_headers(headers: Mapping[str, str]) -> dict[str, str]:
    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(f"target.headers: The environment variable {found[1]} is not set.")
        return os.environ[found[1]].strip()

    expanded = {
        name: re.sub(r"\$\{(\w+)\}", variable, text).strip() for name, text in headers.items()
    }
    for name, text in expanded.items():
        if not (text.isascii() and text.isprintable()):  # The client's own error would quote it.
            raise InputError(
                f"target.headers: {name} holds a character that no header can hold, such as a line "
                "break."
            )
    return expanded


def _fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A placeholder on its own keeps its value's type, and its key goes if there is no value."""
    if isinstance(template, dict):
        filled = {key: _fill(item, values) for key, item in template.items()}
        return {key: item for key, item in filled.items() if item is not None}
    if isinstance(template, list):
        return [_fill(item, values) for item in template]
    if not isinstance(template, str):
        return template if isinstance(template, int | float) else str(template)
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1] or whole[2]]
    return _PLACEHOLDER.sub(lambda found: as_text(values[found[1] or found[2]] or ""), template)
