"""A run's id: the id of its root span, a hyphen and the id of its trace.

A run whose root span is also the trace's root span has the trace id alone.
"""

import re

PATTERN = r"(?:[0-9a-fA-F]{16}-)?[0-9a-fA-F]{32}"
FORM = "A trace id is 32 hexadecimal digits. A run id may have 16 more and a hyphen before them."


def is_run_id(text: str) -> bool:
    """Whether the text has the form of a run id, as every trace id does."""
    return bool(re.fullmatch(PATTERN, text))


def run_id_of(trace_id: str, root_id: str) -> str:
    return f"{root_id}-{trace_id}" if root_id else trace_id


def trace_id_of(run_id: str) -> str:
    return run_id.rpartition("-")[2]


def root_id_of(run_id: str) -> str:
    """The span that the id names. It is empty for a run whose id is its trace id."""
    return run_id.rpartition("-")[0]
