"""Recording a call as production would, and replaying it."""

from contextlib import suppress

from goldspan.calls.capture import capture
from goldspan_replay import replay
from goldspan_traces.otlp.codec import encode_json, from_sdk
from support.golden import config

UNSCORED = {"grounding": {"enabled": False}}


def record(path, call, redactor=None):
    """Appends the trace of `call()` to the file, whether or not it raises."""
    with capture() as captured, suppress(Exception):
        call()
    records = from_sdk(captured.spans)
    records = map(redactor.record, records) if redactor else records
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in encode_json(records))
    return path


def replayed(path, agent, **options):
    """The one result, as `--json` prints it."""
    options.setdefault("config", config(scorers=UNSCORED))
    [result] = replay(path, agent, **options).to_json()["results"]
    return result
