"""A store's redactor, whose placeholders are the same in every process, and for evaluations."""

import json
from typing import Any

from goldspan_collector.store import Store
from goldspan_collector.store.secret import shared_secret
from goldspan_traces.redaction.redactor import Redaction, Redactor

# In an evaluation: what a later one is matched by, and what has keys of the user's own choosing.
_KEPT = ("id", "fingerprint", "cases_version", "trace_id", "time", "status")
_FREE_FORM = ("arguments", "result", "details")


def redactor_of(store: Store, settings: Redaction) -> Redactor:
    return Redactor(settings, shared_secret(store, "redaction"))


def redact_evaluation(redactor: Redactor, value: Any, key: str = "") -> Any:
    """`json_keys` such as "name" must not take the document's own keys for the user's."""
    if key in _FREE_FORM and value is not None:
        return json.loads(redactor.text(json.dumps([value])))[0]
    if isinstance(value, dict):
        return {redactor.text(k): redact_evaluation(redactor, v, k) for k, v in value.items()}
    if isinstance(value, list):
        return [redact_evaluation(redactor, item) for item in value]
    return redactor.text(value) if isinstance(value, str) and key not in _KEPT else value
