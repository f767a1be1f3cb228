"""Failures as the columns of a run's or a score's row."""

import json
from collections.abc import Sequence

from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import label
from goldspan_scorers.failures.failure import Failure


def failure_columns(assigned: Sequence[tuple[str, Failure]] = ()) -> Row:
    """Takes each failure with the id of its mode."""
    failures = dict(assigned)
    texts = [label(each.text) for each in failures.values()]
    return {
        "failure_ids": list(failures),
        "failure_kinds": [each.kind for each in failures.values()],
        "failure_tools": [label(each.tool or "") for each in failures.values()],
        "failure_labels": [label(each.label) for each in failures.values()],
        "failure_recovered": [each.recovered for each in failures.values()],
        "failure_texts": json.dumps(texts, ensure_ascii=False) if any(texts) else None,
    }


NO_FAILURES = failure_columns()
